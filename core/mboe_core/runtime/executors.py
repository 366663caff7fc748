"""Where shards run: on threads, in processes, or on a Dask cluster. Each is a `concurrent.futures.Executor`.

A *shard* is a piece of a long job whose output appears whole or not at all, such as one byte range of a dump or one
file of a corpus. So a shard may safely run twice, and a job that was interrupted need only run those that are missing.
"""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from mboe_core.errors import MboeError, needs_extra
from mboe_core.runtime.parallel import temporary_processes
from mboe_core.runtime.progress import inform


@contextmanager
def thread_pool(count: int) -> Iterator[Executor]:
    """Yield a thread pool that is not waited for on exit, so that an error or Ctrl-C is reported at once."""
    pool = ThreadPoolExecutor(count)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def _dask_executor(address: str) -> Iterator[Executor]:
    """Connect to the Dask scheduler at `address`, and yield an executor that runs tasks on its workers."""
    with needs_extra("dask"):
        from distributed import Client
    try:
        client = Client(address, timeout="10s", set_as_default=False)
    except (OSError, ValueError) as error:
        raise MboeError(f"No Dask scheduler answers at {address}. Start one with `dask scheduler`.") from error
    with client:
        # `nthreads` has an entry for each worker.
        if not client.nthreads():
            inform(f"The scheduler has no workers yet. Start some with `dask worker {address}`.")
        # Tasks write files, so Dask must not reuse the result of an earlier one with the same arguments.
        yield client.get_executor(pure=False)


def shard_executor(scheduler: str | None, workers: int, in_processes: bool) -> AbstractContextManager[Executor]:
    """Return the executor of the Dask `scheduler` if there is one, and otherwise a pool on this machine."""
    if scheduler:
        return _dask_executor(scheduler)
    return temporary_processes(workers) if in_processes else thread_pool(workers)


def check_visible(*paths: Path) -> None:
    """Raise an error if this worker, which may be on another machine, cannot see one of a shard's paths."""
    for path in paths:
        if not path.exists():
            raise MboeError(
                f"A worker cannot see {path}. "
                "Every machine needs the input, the output and the data folder at the same paths."
            )
