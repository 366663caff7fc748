"""Work on a stream of batches with every core, in the stream's order and in bounded memory."""

import multiprocessing
import os
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from mboe_core.runtime.machine import BYTES_PER_WORKER, physical_memory, worker_count


class HasText(Protocol):
    """A document, of which this module needs only the length of the text."""

    @property
    def text(self) -> str: ...


Text = TypeVar("Text", bound=HasText)
Job = TypeVar("Job")
Result = TypeVar("Result")

# Reading pauses while there is this much unanswered text for each worker, so that huge documents go one at a time.
CHARACTERS_PER_WORKER = 4 << 20
SECONDS_TO_STOP = 0.5
IDLE_SECONDS = 10


def stream_workers() -> int:
    """Every core that half the memory has room for. A process of a pool, such as Dask's, leaves the rest to it."""
    if multiprocessing.parent_process() is not None:
        return 1
    return max(min(worker_count(None), physical_memory() // 2 // BYTES_PER_WORKER), 1)


class _Backlog:
    """The batches that have been read and not yet handed on."""

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._changed = threading.Condition()
        self._batches = self._characters = 0
        self._is_closed = False

    def change(self, batches: int, characters: int) -> None:
        with self._changed:
            self._batches += batches
            self._characters += characters
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()

    def _has_room(self) -> bool:
        return self._batches <= 2 * self._workers and self._characters < self._workers * CHARACTERS_PER_WORKER

    def wait_for_room(self) -> bool:
        """False once no more is wanted."""
        with self._changed:
            self._changed.wait_for(lambda: self._is_closed or self._has_room())
            return not self._is_closed


def map_batches(
    answer: Callable[[list[Text]], Result], batches: Iterable[list[Text]], workers: int | None = None
) -> Iterator[tuple[list[Text], Result]]:
    """Each batch with its answer. An error, in reading or in answering, comes after the batches before it.

    Reading has a thread of its own, so an answer never waits for the next line of a feed.
    """
    workers = workers or stream_workers()
    pool = ThreadPoolExecutor(workers)
    backlog = _Backlog(workers)
    started: queue.SimpleQueue[tuple[list[Text], Future[Result]] | BaseException | None] = queue.SimpleQueue()

    def read() -> None:
        try:
            for batch in batches:
                backlog.change(1, _characters(batch))
                started.put((batch, pool.submit(answer, batch)))
                if not backlog.wait_for_room():
                    return
            started.put(None)
        except BaseException as error:
            started.put(error)

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    try:
        while (entry := started.get()) is not None:
            if isinstance(entry, BaseException):
                raise entry
            batch, future = entry
            yield batch, future.result()
            del entry, future  # They hold the answer.
            backlog.change(-1, -_characters(batch))
    finally:
        backlog.close()
        pool.shutdown(cancel_futures=True)
        # It may be waiting for a line that never comes.
        reader.join(SECONDS_TO_STOP)


def _characters(batch: list[Text]) -> int:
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
    with temporary_processes(1) as pool:
        return pool.submit(function, *arguments).result()


def in_processes(function: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
    """Map a function over jobs in one process pool that all threads and calls share."""
    import loky

    pool = loky.get_reusable_executor(stream_workers(), timeout=IDLE_SECONDS, **_worker_setup())
    return list(pool.map(function, jobs))


def _worker_setup() -> dict[str, Any]:
    """Return loky's arguments that tie each worker's life to this process."""
    return {"initializer": _follow, "initargs": (os.getpid(),)}


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it does. A process that stayed would keep the parent's output open."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(SECONDS_TO_STOP)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
