"""Fetching dump files and scanning them in parallel: on threads, in processes, or on a Dask cluster.

A *shard* is the work of scanning one byte range of one dump file (see `shards.py`). It writes Parquet files to a folder
of its own, so a shard that an earlier run has finished is not run again. Threads are the default, because the compiled
code that does the scanning releases the GIL.

An `Advance` is a callback that moves a progress bar on by a number of bytes.
"""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from mboe_core.arrays import reusing_buffers
from mboe_core.runtime.executors import check_visible, shard_executor, thread_pool
from mboe_core.runtime.machine import Resources
from mboe_core.runtime.progress import inform, progress
from mboe_pipeline.dumps.files import Advance
from mboe_pipeline.shards import Shard
from mboe_pipeline.sources.http import MAX_CONNECTIONS
from mboe_pipeline.sources.mirror import DumpFile
from mboe_pipeline.summary import amount

# Brings a file to this machine, and returns its path.
Fetch = Callable[[DumpFile, Advance], Path]
# Cuts a file that has been fetched to a path into shards.
Plan = Callable[[DumpFile, Path], Iterable[Shard]]


def use_local_file(path: Path, advance: Advance) -> Path:
    """Stand in for a download of a file that is already here: report all its bytes as fetched, and return its path."""
    advance(path.stat().st_size)
    return path


def _run_remotely(shard: Shard) -> None:
    """Run a shard in another process, which may be on a machine that cannot see its input or output folder."""
    check_visible(shard.part.path, shard.folder.parent)
    shard.run()


def _input_bytes(shard: Shard) -> int:
    """Return the length of the range of the dump file that a shard scans."""
    return shard.part.stop - shard.part.start


def fetch_and_scan(
    label: str, wanted: Sequence[DumpFile], fetch: Fetch, plan: Plan, resources: Resources, holds_gil: bool = False
) -> list[Shard]:
    """Fetch the `wanted` files and run all their shards. Return the finished shards, in the order of the files.

    Each file is scanned as soon as it has arrived, while others are still being fetched. `label` starts each progress
    message. Set `holds_gil` if the shards spend their time in Python code, to get processes in place of threads.
    """
    # `resources.scheduler` is the address of a Dask scheduler, if the user has given one.
    in_other_processes = bool(resources.scheduler) or (holds_gil and resources.workers > 1)
    stopped = threading.Event()
    shards_by_file: dict[DumpFile, list[Shard]] = {}
    total_bytes = sum(file.size for file in wanted)
    reused_count = 0
    # `reusing_buffers` lets the scanning threads recycle their large scratch arrays.
    with reusing_buffers(), ExitStack() as stack:
        advance_fetched = stack.enter_context(progress(f"{label}: fetching and verifying", total_bytes, "B"))
        advance_scanned = stack.enter_context(progress(f"{label}: scanning", total_bytes, "B"))
        workers = stack.enter_context(shard_executor(resources.scheduler, resources.workers, in_other_processes))
        fetchers = stack.enter_context(thread_pool(MAX_CONNECTIONS))
        # On the way out, tell the threads that are still scanning to stop.
        stack.callback(stopped.set)

        def advance_or_stop(size: float) -> None:
            """Report a thread's progress. A thread cannot be killed, so after a failure this raises to stop it."""
            if stopped.is_set():
                raise InterruptedError
            advance_scanned(size)

        # Each future is either fetching a file or running a shard.
        running: dict[Future[Any], DumpFile | Shard] = {
            fetchers.submit(fetch, file, advance_fetched): file for file in wanted
        }
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                task = running.pop(future)
                result = future.result()
                if isinstance(task, Shard):
                    # A thread has reported its progress as it went. Another process cannot, so count its shard now.
                    advance_scanned(_input_bytes(task) if in_other_processes else 0)
                    continue
                # A file has arrived, and `result` is its path.
                shards_by_file[task] = list(plan(task, result))
                for shard in shards_by_file[task]:
                    if shard.is_done():
                        reused_count += 1
                        advance_scanned(_input_bytes(shard))
                    elif in_other_processes:
                        running[workers.submit(_run_remotely, shard)] = shard
                    else:
                        running[workers.submit(shard.run, advance_or_stop)] = shard
    ordered = [shard for file in wanted for shard in shards_by_file[file]]
    if reused_count:
        inform(f"{label}: reused {reused_count} of {amount(len(ordered), 'shards')} from an earlier run.")
    return ordered


def scan_again(label: str, shards: Sequence[Shard], resources: Resources) -> list[Shard]:
    """Run shards whose dump files are already on this machine, and return them."""
    distinct_paths = dict.fromkeys(shard.part.path for shard in shards)
    # Nothing is downloaded or verified, so only a file's location and size matter.
    files = [
        DumpFile(kind="", location=str(path), size=path.stat().st_size, algorithm="", checksum="")
        for path in distinct_paths
    ]

    def fetch(file: DumpFile, advance: Advance) -> Path:
        return use_local_file(Path(file.location), advance)

    def plan(_: DumpFile, path: Path) -> list[Shard]:
        return [shard for shard in shards if shard.part.path == path]

    return fetch_and_scan(label, files, fetch, plan, resources)
