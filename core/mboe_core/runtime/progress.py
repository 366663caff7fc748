"""Messages, warnings and progress bars, all on standard error.

`quiet` silences them. A thread can also collect its warnings instead of printing them, so that they reach whoever asked
for the work, such as the sender of a web request.
"""

import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from functools import cache
from typing import NamedTuple

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from mboe_core.runtime.machine import is_main_process, refuse_if_forked

_collected_messages: ContextVar[list[str] | None] = ContextVar("collecting", default=None)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Yield a list that receives this thread's warnings during the block, each once. They are not printed."""
    messages: list[str] = []
    token = _collected_messages.set(messages)
    try:
        yield messages
    finally:
        _collected_messages.reset(token)


class Message(NamedTuple):
    """A message or a warning that is held back, to be shown by another process."""

    text: str
    is_warning: bool

    def show(self, prefix: str) -> None:
        (warn if self.is_warning else inform)(prefix + self.text)


_held_messages: ContextVar[list[Message] | None] = ContextVar("held", default=None)


@contextmanager
def held_messages() -> Iterator[list[Message]]:
    """Yield a list that receives all of this thread's messages during the block. No progress is shown meanwhile.

    A worker returns these with its result, since its own standard error may be on another machine.
    """
    messages: list[Message] = []
    token = _held_messages.set(messages)
    try:
        yield messages
    finally:
        _held_messages.reset(token)


def _try_to_hold(message: Message) -> bool:
    """Add a message to those that this thread holds back. Return False if the thread is not holding any."""
    messages = _held_messages.get()
    if messages is None:
        return False
    if message not in messages:
        messages.append(message)
    return True


def _try_to_collect(message: str) -> bool:
    """Add a warning to the list that this thread is collecting. Return False if the thread is not collecting any."""
    messages = _collected_messages.get()
    if messages is None:
        return _try_to_hold(Message(message, is_warning=True))
    if message not in messages:
        messages.append(message)
    return True


# The seconds between two reports of progress, in a log and on a terminal.
LOG_INTERVAL = 15.0
TERMINAL_INTERVAL = 0.25

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True, quiet=not is_main_process())
_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    TextColumn("{task.fields[pace]}", markup=False),
    console=_console,
    transient=True,
    redirect_stdout=False,
)
_lock = threading.Lock()
_open_quiet_blocks = 0  # counted over all threads


@contextmanager
def quiet() -> Iterator[None]:
    """Silence mboe's messages and progress bars for the duration of a `with` block.

    Warnings go to Python's `warnings` module instead, where they can be filtered or caught. The block applies to every
    thread of the process, and blocks may be nested. It takes no arguments.

    Returns:
        A context manager, which yields nothing.

    Example:
        >>> with mboe.quiet():
        ...     mboe.build("ja")
    """
    global _open_quiet_blocks
    with _lock:
        _open_quiet_blocks += 1
    try:
        yield
    finally:
        with _lock:
            _open_quiet_blocks -= 1


def inform(message: str) -> None:
    """Print a message on standard error, unless a `quiet` block is open."""
    if not _try_to_hold(Message(message, is_warning=False)) and not _open_quiet_blocks:
        _console.print(message)


def warn(message: str) -> None:
    """Give a warning to this thread's collector if any, else to `warnings` inside `quiet`, else to the console."""
    if _try_to_collect(message):
        return
    if _open_quiet_blocks:
        warnings.warn(message, stacklevel=2)
    else:
        _console.print(f"Warning: {message}", style="yellow")


_warn_if_new = cache(warn)  # The cache makes a repeated call with the same message do nothing.


def warn_once(message: str) -> None:
    """Give a warning at most once in this process, where each call or batch would otherwise repeat it.

    A thread that is collecting warnings always gets it, even if it has been given before.
    """
    if not _try_to_collect(message):
        _warn_if_new(message)


def pace(done: float, total: float | None, seconds: float, unit: str) -> str:
    """Format a step's progress, rate and time left, as in "30/120 MB, 3.0 MB/s, 0:00:30 left".

    `done` and `total` count `unit`s, and `seconds` is the time so far. Bytes (unit "B") are shown in megabytes.
    """
    scale: float = 1
    if unit == "B":
        scale = 1e6
        unit = "MB"
    rate = done / max(seconds, 1e-9)
    amount = f"{done / scale:,.0f}"
    if total:
        amount += f"/{total / scale:,.0f}"
    time_left = ""
    if total and rate:
        seconds_left = round(max(total - done, 0) / rate)
        time_left = f", {timedelta(seconds=seconds_left)} left"
    return f"{amount} {unit}, {rate / scale:,.1f} {unit}/s{time_left}"


def unreported(amount: float) -> None:
    """Stand in for the `advance` of `progress`, in work that shows none."""


@contextmanager
def progress(
    step: str, total: float | None, unit: str, poll: Callable[[], float] | None = None
) -> Iterator[Callable[[float], None]]:
    """Show the progress of a step: as a bar on a terminal, or as an occasional line in a log.

    This yields `advance(amount)`, which any thread may call to report `amount` more `unit`s of work. Work that cannot
    report, such as an SQL query, passes `poll` instead, which returns the amount done so far. `total` is None if
    unknown.
    """
    # All long work passes through here, so this is the place to catch a forked process before it hangs.
    refuse_if_forked()
    if _open_quiet_blocks or _held_messages.get() is not None:
        yield unreported
        return
    done = 0.0
    began = time.monotonic()
    finished = threading.Event()

    def advance(amount: float) -> None:
        nonlocal done
        with _lock:
            done += amount

    def report_until_finished() -> None:
        """Update the bar, or print a line in a log, at intervals until the block ends."""
        while not finished.wait(TERMINAL_INTERVAL if _console.is_terminal else LOG_INTERVAL):
            reached = poll() if poll else done
            text = pace(reached, total, time.monotonic() - began, unit)
            is_unfinished = not total or reached < total
            if _console.is_terminal:
                _bars.update(bar, completed=reached, pace=text, visible=is_unfinished)
            elif is_unfinished:
                inform(f"{step}: {text}")

    with _lock:
        # The bar is hidden until the first report, so a quick step shows nothing.
        bar = _bars.add_task(step, total=total, pace="", visible=False)
        if _console.is_terminal:
            _bars.start()
    reporter = threading.Thread(target=report_until_finished, daemon=True)
    reporter.start()
    try:
        yield advance
    finally:
        finished.set()
        reporter.join()
        with _lock:
            _bars.remove_task(bar)
            if _console.is_terminal and not _bars.tasks:
                _bars.stop()
