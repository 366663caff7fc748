"""The cores and memory that this process may use, and how much of them a heavy job takes.

A container, a service manager or a job scheduler sets its limits through Linux's cgroups, in version 1 or 2. They are
read from the cgroup files. The heavy jobs are a *build*, which turns a Wikipedia dump into tables, and a *fit*, which
trains an annotator on those tables.
"""

import math
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

from mboe_core.errors import MboeError

MEMBERSHIP = Path("/proc/self/cgroup")  # each line is `id:controllers:path`, with no controllers in version 2
MOUNT = Path("/sys/fs/cgroup")


def _text_or_empty(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """Yield the folder of this process's cgroup for `controller` ("cpu" or "memory"), and those of its ancestors.

    A limit on any of them applies. Some may not exist: a container may be told its path on the host, while its own
    cgroup is mounted as the root.
    """
    for line in _text_or_empty(MEMBERSHIP).splitlines():
        _, _, after_id = line.partition(":")
        controllers, _, path = after_id.partition(":")
        is_version_2 = not controllers
        if is_version_2 or controller in controllers.split(","):
            root = MOUNT if is_version_2 else MOUNT / controller
            group = PurePosixPath(path.lstrip("/"))
            yield from (root / ancestor for ancestor in (group, *group.parents))


def _numbers_in(*files: Path) -> list[int]:
    """Return the whole numbers in those of the files that exist. `max` and -1, which mean no limit, are left out."""
    return [int(word) for file in files for word in _text_or_empty(file).split() if word.isdecimal()]


def memory_limits() -> Iterator[int]:
    """Yield each cgroup limit on this process's memory, in bytes."""
    for group in _cgroup_folders("memory"):
        yield from _numbers_in(group / "memory.max", group / "memory.limit_in_bytes")


def core_limits() -> Iterator[int]:
    """Yield each cgroup quota on this process's CPU time, as a number of cores, rounded up."""
    for group in _cgroup_folders("cpu"):
        # Version 2 has the quota and its period in the first file. Version 1 has a file for each.
        match _numbers_in(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"):
            case [quota, period] if quota and period:
                yield math.ceil(quota / period)


POLARS_PROBE_SECONDS = 2


def _visible_cores() -> int:
    """Return the number of cores that this process may be scheduled on, regardless of any quota."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_allowed_cores: ContextVar[int | None] = ContextVar("allowed_cores", default=None)


@contextmanager
def limited_to_cores(count: int | None) -> Iterator[None]:
    """Have the work that this thread starts in the block use `count` cores. None leaves the default."""
    token = _allowed_cores.set(None if count is None else worker_count(count))
    try:
        yield
    finally:
        _allowed_cores.reset(token)


def allowed_cores() -> int | None:
    """Return the number of cores that `limited_to_cores` has set for this thread, if any."""
    return _allowed_cores.get()


def worker_count(asked: int | None) -> int:
    """Return the value of `--workers`, or by default the number of cores that this process may use."""
    if asked is not None and asked < 1:
        raise MboeError(f"--workers is {asked}. Give 1 or more.")
    return asked or allowed_cores() or min([_visible_cores(), *core_limits()])


def thread_limit() -> int | None:
    """Return the number of threads that a CPU quota allows, if that is fewer than the visible cores.

    OpenMP, BLAS, Arrow and torch need to be told this, since they count the host's cores and ignore the quota.
    Return None if there is no such quota, or if the user has set OMP_NUM_THREADS.
    """
    cores = worker_count(asked=None)
    return cores if cores < _visible_cores() and "OMP_NUM_THREADS" not in os.environ else None


def is_main_process() -> bool:
    """Return True, except in the processes of rank above 0 that `accelerate launch` or torchrun starts."""
    return "LOCAL_RANK" not in os.environ or os.environ.get("RANK", "0") == "0"


_was_forked = False


def _note_fork() -> None:
    """Record that this process is a fork. Python calls this in the child, just after each fork."""
    global _was_forked
    _was_forked = True


os.register_at_fork(after_in_child=_note_fork)


@cache
def _has_working_threads(_pid: int) -> bool:
    """Return whether polars finishes a small query in time. `_pid` only keys the cache, so each process tests once.

    A forked process inherits polars' thread pool but not the threads in it, so its queries can hang.
    """

    def probe() -> None:
        """Run operations that need polars' thread pool."""
        frame = sys.modules["polars"].DataFrame({"key": [2, 1]})
        frame.join(frame, "key").group_by("key").len().sort("key")

    thread = threading.Thread(target=probe, daemon=True)
    thread.start()
    thread.join(POLARS_PROBE_SECONDS)
    return not thread.is_alive()


def refuse_if_forked() -> None:
    """Raise an error if this process is a fork in which polars would hang."""
    if _was_forked and "polars" in sys.modules and not _has_working_threads(os.getpid()):
        raise MboeError(
            "This process was forked from one that has used polars, as mboe does, and would hang. "
            'Use threads, or start processes with multiprocessing.get_context("spawn").'
        )


def physical_memory() -> int:
    """Return the bytes of memory in the machine, or the cgroup limit on this process if that is lower."""
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *memory_limits()])


GB = 10**9
MIN_MEMORY = GB
# The memory that a worker needs to scan or count one batch, and that a DuckDB thread needs in order to spill to disk.
BYTES_PER_WORKER = 250 * 10**6


@dataclass(frozen=True)
class Resources:
    """The share of the machine that one build or fit may use."""

    workers: int
    memory: int  # in bytes
    scheduler: str | None = None  # the address of a Dask scheduler, if the work is distributed

    @classmethod
    def of(cls, workers: int | None, memory: str | None, scheduler: str | None = None) -> "Resources":
        """Make the resources from the flags `--workers`, `--memory` and `--scheduler`.

        The default is every core, and a gigabyte for each worker, but 2 GB or more. That is capped at half of the
        machine's memory, though never below MIN_MEMORY. Workers are limited to those that fit in half of the
        chosen memory.
        """
        workers = worker_count(workers)
        default_limit = max(min(max(workers, 2) * GB, physical_memory() // 2), MIN_MEMORY)
        limit = _parse_memory(memory) if memory else default_limit
        workers_that_fit = limit // 2 // BYTES_PER_WORKER
        return cls(min(workers, workers_that_fit), limit, scheduler)

    @property
    def database_memory(self) -> int:
        """DuckDB's limit, in bytes. The rest is for the workers, the libraries, and what DuckDB does not count."""
        return self.memory * 2 // 5


def _parse_memory(memory: str) -> int:
    """Return the bytes in a size such as 8GB, 1.5G or 512GiB. Refuse a malformed size, or one under MIN_MEMORY."""
    found = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([MGT])(I?)B?\s*", str(memory).upper())
    size = 0
    if found:
        number, prefix, binary_mark = found.groups()
        base = 1024 if binary_mark else 1000
        exponent = {"M": 2, "G": 3, "T": 4}[prefix]
        size = int(float(number) * base**exponent)
    if size < MIN_MEMORY:
        raise MboeError(f"--memory is {memory!r}. Give a size of 1GB or more, with its unit, such as 8GB.")
    return size
