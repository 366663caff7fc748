"""The cores, processes and memory that there are to work with."""

import os
import sys
import threading
from functools import cache

from mboe_core import cgroups
from mboe_core.errors import MboeError

SECONDS_TO_ANSWER = 2


def _visible_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def worker_count(asked: int | None) -> int:
    """What --workers says, else every core that this process may use."""
    if asked is not None and asked < 1:
        raise MboeError(f"--workers is {asked}. Give 1 or more.")
    return asked or min([_visible_cores(), *cgroups.core_limits()])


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
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *cgroups.memory_limits()])
