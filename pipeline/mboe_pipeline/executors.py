"""Running shards: on threads, which the kernels let work in parallel, in processes, or on a Dask cluster."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from mboe_core.arrays import reusing_buffers
from mboe_core.errors import MboeError, needs_extra
from mboe_core.runtime.machine import Resources
from mboe_core.runtime.parallel import temporary_processes
from mboe_core.runtime.progress import progress, say
from mboe_pipeline.dumps.files import Advance
from mboe_pipeline.shards import Shard
from mboe_pipeline.sources.http import MAX_CONNECTIONS
from mboe_pipeline.sources.mirror import DumpFile
from mboe_pipeline.summary import amount

Fetch = Callable[[DumpFile, Advance], Path]
Plan = Callable[[DumpFile, Path], Iterable[Shard]]


@contextmanager
def _threads(count: int) -> Iterator[Executor]:
    """A pool that is not waited for on the way out, so that an error or Ctrl-C is reported at once."""
    pool = ThreadPoolExecutor(count)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    with needs_extra("dask"):
        from distributed import Client
    try:
        client = Client(address, timeout="10s", set_as_default=False)
    except (OSError, ValueError) as error:
        raise MboeError(f"No Dask scheduler answers at {address}. Start one with `dask scheduler`.") from error
    with client:
        if not client.nthreads():
            say(f"The scheduler has no workers yet. Start some with `dask worker {address}`.")
        yield client.get_executor(pure=False)


def at_hand(path: Path, advance: Advance) -> Path:
    """Fetching, for a file that needs none."""
    advance(path.stat().st_size)
    return path


def _run_remotely(shard: Shard) -> None:
    if not (shard.part.path.exists() and shard.folder.parent.exists()):
        raise MboeError(
            f"A Dask worker cannot see {shard.part.path} or {shard.folder.parent}. "
            "Every machine needs the dump and the data folder at the same path."
        )
    shard.run()


def fetch_and_scan(
    label: str, wanted: Sequence[DumpFile], fetch: Fetch, plan: Plan, resources: Resources, holds_gil: bool = False
) -> list[Shard]:
    """Scan each file as soon as it is here, while others are fetched. Return the shards in the files' order.

    Work that `holds_gil` gets processes in place of threads.
    """
    is_remote = bool(resources.scheduler) or (holds_gil and resources.workers > 1)
    local = temporary_processes if is_remote else _threads
    stopped = threading.Event()
    shards: dict[DumpFile, list[Shard]] = {}
    total = sum(file.size for file in wanted)
    reused = 0
    with reusing_buffers(), ExitStack() as stack:
        fetched = stack.enter_context(progress(f"{label}: fetching and verifying", total, "B"))
        scanned = stack.enter_context(progress(f"{label}: scanning", total, "B"))
        workers = stack.enter_context(
            _cluster(resources.scheduler) if resources.scheduler else local(resources.workers)
        )
        fetchers = stack.enter_context(_threads(MAX_CONNECTIONS))
        stack.callback(stopped.set)

        def advance(size: float) -> None:
            if stopped.is_set():
                raise InterruptedError
            scanned(size)

        running: dict[Future[Any], DumpFile | Shard] = {fetchers.submit(fetch, file, fetched): file for file in wanted}
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                task = running.pop(future)
                result = future.result()
                if isinstance(task, Shard):
                    scanned(task.part.stop - task.part.start if is_remote else 0)
                    continue
                shards[task] = list(plan(task, result))
                for shard in shards[task]:
                    if shard.is_done():
                        reused += 1
                        scanned(shard.part.stop - shard.part.start)
                    elif is_remote:
                        running[workers.submit(_run_remotely, shard)] = shard
                    else:
                        running[workers.submit(shard.run, advance)] = shard
    ordered = [shard for file in wanted for shard in shards[file]]
    if reused:
        say(f"{label}: reused {reused} of {amount(len(ordered), 'shards')} from an earlier run.")
    return ordered


def scan_again(label: str, shards: Sequence[Shard], resources: Resources) -> list[Shard]:
    """Run shards whose files have been fetched."""
    paths = dict.fromkeys(shard.part.path for shard in shards)
    wanted = [DumpFile("", str(path), path.stat().st_size, "", "") for path in paths]
    return fetch_and_scan(
        label,
        wanted,
        lambda file, advance: at_hand(Path(file.location), advance),
        lambda _, path: (shard for shard in shards if shard.part.path == path),
        resources,
    )
