"""The limits that a container, a service manager or a job scheduler puts on this process, in cgroups v1 or v2.

The cores, processes and memory that there are to work with.

How much of the machine a build or a fit uses.
"""

import math
import os
import re
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PurePosixPath

from mboe_core.errors import MboeError

MEMBERSHIP = Path("/proc/self/cgroup")
MOUNT = Path("/sys/fs/cgroup")


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of those above it, since a limit on any of them holds.

    A container may be told its path on the host while its own group is mounted as the top, so some do not exist.
    """
    for line in _text(MEMBERSHIP).splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        is_version_2 = not controllers
        if is_version_2 or controller in controllers.split(","):
            top = MOUNT if is_version_2 else MOUNT / controller
            group = PurePosixPath(path.lstrip("/"))
            yield from (top / above for above in (group, *group.parents))


def _numbers(*files: Path) -> list[int]:
    """The numbers in these files. `max` and -1, which mean no limit, are left out."""
    return [int(word) for file in files for word in _text(file).split() if word.isdecimal()]


def memory_limits() -> Iterator[int]:
    for group in _groups("memory"):
        yield from _numbers(group / "memory.max", group / "memory.limit_in_bytes")


def core_limits() -> Iterator[int]:
    """Each quota of CPU time, as the cores that it takes to use it up."""
    for group in _groups("cpu"):
        match _numbers(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"):
            case [quota, period] if quota and period:
                yield math.ceil(quota / period)


SECONDS_TO_ANSWER = 2


def _visible_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def worker_count(asked: int | None) -> int:
    """What --workers says, else every core that this process may use."""
    if asked is not None and asked < 1:
        raise MboeError(f"--workers is {asked}. Give 1 or more.")
    return asked or min([_visible_cores(), *core_limits()])


def thread_limit() -> int | None:
    """What a CPU quota leaves to OpenMP, BLAS, Arrow and torch, which count the host's cores, unless the user chose."""
    cores = worker_count(None)
    return cores if cores < _visible_cores() and "OMP_NUM_THREADS" not in os.environ else None


def is_main_process() -> bool:
    """False in all but one of the processes that `accelerate launch` or torchrun starts."""
    return "LOCAL_RANK" not in os.environ or os.environ.get("RANK", "0") == "0"


_forks: list[None] = []
os.register_at_fork(after_in_child=lambda: _forks.append(None))


@cache
def _has_working_threads(_: int) -> bool:
    """Whether polars answers in this process. A forked one inherits its pool of threads, but not the threads."""

    def probe() -> None:
        frame = sys.modules["polars"].DataFrame({"key": [2, 1]})
        frame.join(frame, "key").group_by("key").len().sort("key")

    thread = threading.Thread(target=probe, daemon=True)
    thread.start()
    thread.join(SECONDS_TO_ANSWER)
    return not thread.is_alive()


def refuse_if_forked() -> None:
    if _forks and "polars" in sys.modules and not _has_working_threads(os.getpid()):
        raise MboeError(
            "This process was forked from one that has used polars, as mboe does, and would hang. "
            'Use threads, or start processes with multiprocessing.get_context("spawn").'
        )


def physical_memory() -> int:
    """The machine's memory, or as much of it as this process's container may use."""
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *memory_limits()])


GB = 10**9
MIN_MEMORY = GB
# What a worker holds while it scans or counts a batch, and what a DuckDB thread needs in order to spill.
BYTES_PER_WORKER = 250 * 10**6
# DuckDB cannot spill all of a join. English's 19 million pages fail in 2 GB, and are built in this much for each.
BYTES_PER_PAGE = 400


@dataclass(frozen=True)
class Resources:
    workers: int
    memory: int
    scheduler: str | None = None
    most_memory: int = 0  # what a default may grow to

    @classmethod
    def of(cls, workers: int | None, memory: str | None, scheduler: str | None = None) -> "Resources":
        """By default every core, and a gigabyte for each: at least two, and at most half of the machine's."""
        workers = worker_count(workers)
        physical = physical_memory()
        limit = _bytes(memory) if memory else max(min(max(workers, 2) * GB, physical // 2), MIN_MEMORY)
        return cls(min(workers, limit // 2 // BYTES_PER_WORKER), limit, scheduler, 0 if memory else physical // 2)

    def for_wiki(self, pages: int) -> "Resources":
        """The largest wikis need more than the default. What the user has set stays."""
        return replace(self, memory=max(self.memory, min(BYTES_PER_PAGE * pages, self.most_memory)))

    @property
    def database_memory(self) -> int:
        """DuckDB's share. The rest is for the workers, the libraries, and what DuckDB does not count."""
        return self.memory * 2 // 5


def _bytes(memory: str) -> int:
    found = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([MGT])(I?)B?\s*", str(memory).upper())
    size = int(float(found[1]) * (1024 if found[3] else 1000) ** ("MGT".index(found[2]) + 2)) if found else 0
    if size < MIN_MEMORY:
        raise MboeError(f"--memory is {memory!r}. Give a size of 1GB or more, with its unit, such as 8GB.")
    return size
