"""Parallel work: mapping over a stream of batches in threads, in order and in bounded memory, and process pools."""

import multiprocessing
import os
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any, Protocol, TypeVar

from mboe_core.runtime.machine import BYTES_PER_WORKER, allowed_cores, physical_memory, worker_count


class HasText(Protocol):
    """A document, of which this module needs only the length of the text."""

    @property
    def text(self) -> str: ...


Doc = TypeVar("Doc", bound=HasText)
Job = TypeVar("Job")
Result = TypeVar("Result")

# Reading pauses while there is this much unprocessed text for each worker, so that huge documents go one at a time.
CHARACTERS_PER_WORKER = 4 << 20
SECONDS_TO_STOP = 0.5  # how long to wait for a reader thread to end, and how often a worker checks for its parent
IDLE_SECONDS = 10  # a worker process that has had no work for this long ends


def stream_workers() -> int:
    """Return the default number of workers: one for each core, as far as they fit in half of the memory.

    Inside a worker process of some pool, such as Dask's, return 1, because that pool already uses the other cores.
    `limited_to_cores` overrides both.
    """
    if allowed := allowed_cores():
        return allowed
    if multiprocessing.parent_process() is not None:
        return 1
    usable_cores = worker_count(asked=None)
    workers_that_fit = physical_memory() // 2 // BYTES_PER_WORKER
    return max(min(usable_cores, workers_that_fit), 1)


class _Backlog:
    """Backpressure for the reader thread: a count of the batches that have been read, but not yet consumed."""

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._changed = threading.Condition()
        self._batches = self._characters = 0
        self._is_closed = False

    def change(self, batches: int, characters: int) -> None:
        """Add to the counts, or with negative numbers subtract from them, and wake the reader."""
        with self._changed:
            self._batches += batches
            self._characters += characters
            self._changed.notify()

    def close(self) -> None:
        """Tell the reader that the consumer wants no more batches."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()

    def _is_under_limits(self) -> bool:
        """Return whether the backlog has at most two batches for each worker, and not too much text."""
        return self._batches <= 2 * self._workers and self._characters < self._workers * CHARACTERS_PER_WORKER

    def wait_for_room(self) -> bool:
        """Block until another batch may be read, and return True. Return False if the backlog has been closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._is_closed or self._is_under_limits())
            return not self._is_closed


def map_batches(
    function: Callable[[list[Doc]], Result], batches: Iterable[list[Doc]], workers: int | None = None
) -> Iterator[tuple[list[Doc], Result]]:
    """Yield `(batch, function(batch))` for each batch, in order, computing the results in a pool of threads.

    An error, in reading or in `function`, is raised after the batches before it have been yielded. Reading has a thread
    of its own, so a finished result never waits for the next line of a live stream.
    """
    workers = workers or stream_workers()
    pool = ThreadPoolExecutor(workers)
    backlog = _Backlog(workers)
    # The reader puts in each batch with its future, and at the end either None or the error that stopped it.
    submitted: queue.SimpleQueue[tuple[list[Doc], Future[Result]] | BaseException | None] = queue.SimpleQueue()

    def read() -> None:
        """Submit each batch to the pool, pausing while the backlog is full."""
        try:
            for batch in batches:
                backlog.change(batches=1, characters=_character_count(batch))
                submitted.put((batch, pool.submit(copy_context().run, function, batch)))
                if not backlog.wait_for_room():
                    return
            submitted.put(None)
        except BaseException as error:
            submitted.put(error)

    # The threads get this one's context, which says where their messages go.
    reader = threading.Thread(target=copy_context().run, args=(read,), daemon=True)
    reader.start()
    try:
        while (entry := submitted.get()) is not None:
            if isinstance(entry, BaseException):
                raise entry
            batch, future = entry
            yield batch, future.result()
            del entry, future  # Free the result before waiting for the next one.
            backlog.change(batches=-1, characters=-_character_count(batch))
    finally:
        backlog.close()
        pool.shutdown(cancel_futures=True)
        # The wait is bounded, because the reader may be blocked on input that never comes.
        reader.join(SECONDS_TO_STOP)


def _character_count(batch: list[Doc]) -> int:
    return sum(len(document.text) for document in batch)


def process_pool(workers: int, idle_seconds: float) -> Executor:
    """Start a pool of fresh interpreters, for work that holds the GIL. The caller shuts the pool down.

    Unlike multiprocessing, loky neither forks a threaded process nor runs the user's script again. A worker that has
    had no work for `idle_seconds` ends, and is started again when it is needed.
    """
    import loky

    pool: Executor = loky.ProcessPoolExecutor(workers, timeout=idle_seconds, **_worker_setup())
    return pool


@contextmanager
def temporary_processes(workers: int) -> Iterator[Executor]:
    """Yield a process pool whose workers are killed on the way out, so that an error or Ctrl-C is reported at once."""
    pool = process_pool(workers, IDLE_SECONDS)
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)  # type: ignore[call-arg]


def in_another_process(function: Callable[..., Result], *arguments: object) -> Result:
    """Call a function in a fresh interpreter, which has loaded none of this one's libraries."""
    with temporary_processes(workers=1) as pool:
        return pool.submit(function, *arguments).result()


def in_processes(function: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
    """Map a function over jobs in one process pool that all threads and calls share."""
    import loky

    pool = loky.get_reusable_executor(stream_workers(), timeout=IDLE_SECONDS, **_worker_setup())
    return list(pool.map(function, jobs))


def _worker_setup() -> dict[str, Any]:
    """Return loky's arguments that tie each worker's life to this process."""
    return {"initializer": _tie_to_parent, "initargs": (os.getpid(),)}


def _tie_to_parent(parent_pid: int) -> None:
    """Set up a worker process to ignore Ctrl-C, which its parent handles, and to exit when the parent does.

    An orphaned worker would keep the parent's standard output open.
    """

    def exit_when_orphaned() -> None:
        """Poll until this process has another parent, which means that the first has died, and then exit at once."""
        while os.getppid() == parent_pid:
            time.sleep(SECONDS_TO_STOP)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_when_orphaned, daemon=True).start()
