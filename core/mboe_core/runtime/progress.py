"""Handing the warnings of one piece of work to whoever asked for it, such as the sender of a request.

Messages and progress, all on standard error.
"""

import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from functools import cache

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from mboe_core.runtime.machine import is_main_process, refuse_if_forked

_collecting: ContextVar[list[str] | None] = ContextVar("collecting", default=None)


@contextmanager
def collected() -> Iterator[list[str]]:
    """The warnings that this thread gives inside the block, each once. They are not printed."""
    messages: list[str] = []
    token = _collecting.set(messages)
    try:
        yield messages
    finally:
        _collecting.reset(token)


def collect(message: str) -> bool:
    """Whether anyone took the warning."""
    messages = _collecting.get()
    if messages is not None and message not in messages:
        messages.append(message)
    return messages is not None


LOG_INTERVAL = 15.0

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
_quiet_blocks: list[None] = []


@contextmanager
def quiet() -> Iterator[None]:
    """Inside this block, in every thread, mboe prints nothing. Its warnings go to Python's `warnings` instead."""
    with _lock:
        _quiet_blocks.append(None)
    try:
        yield
    finally:
        with _lock:
            _quiet_blocks.pop()


def say(message: str) -> None:
    if not _quiet_blocks:
        _console.print(message)


def warn(message: str) -> None:
    if collect(message):
        return
    if _quiet_blocks:
        warnings.warn(message, stacklevel=2)
    else:
        _console.print(f"Warning: {message}", style="yellow")


_warn_if_new = cache(warn)


def warn_once(message: str) -> None:
    """For what a process would otherwise repeat with each call or batch. Each collector hears of it anew."""
    if not collect(message):
        _warn_if_new(message)


def pace(done: float, total: float | None, seconds: float, unit: str) -> str:
    """How far a step is, its rate, and the time left. Bytes (unit `B`) are shown in megabytes."""
    scale, unit = (1e6, "MB") if unit == "B" else (1, unit)
    rate = done / max(seconds, 1e-9)
    amount = f"{done / scale:,.0f}" + (f"/{total / scale:,.0f}" if total else "")
    left = f", {timedelta(seconds=round(max(total - done, 0) / rate))} left" if total and rate else ""
    return f"{amount} {unit}, {rate / scale:,.1f} {unit}/s{left}"


@contextmanager
def progress(
    step: str, total: float | None, unit: str, poll: Callable[[], float] | None = None
) -> Iterator[Callable[[float], None]]:
    """Show a step as a bar on a terminal, and as an occasional line in a log.

    Any thread may report work through the function that this yields. Work that cannot report is asked with `poll`.
    """
    # All long work passes through here.
    refuse_if_forked()
    if _quiet_blocks:
        yield lambda _: None
        return
    done = 0.0
    began = time.monotonic()
    finished = threading.Event()

    def advance(amount: float) -> None:
        nonlocal done
        with _lock:
            done += amount

    def watch() -> None:
        while not finished.wait(0.25 if _console.is_terminal else LOG_INTERVAL):
            reached = poll() if poll else done
            text = pace(reached, total, time.monotonic() - began, unit)
            under_way = not total or reached < total
            if _console.is_terminal:
                _bars.update(bar, completed=reached, pace=text, visible=under_way)
            elif under_way:
                say(f"{step}: {text}")

    with _lock:
        bar = _bars.add_task(step, total=total, pace="", visible=False)
        if _console.is_terminal:
            _bars.start()
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield advance
    finally:
        finished.set()
        watcher.join()
        with _lock:
            _bars.remove_task(bar)
            if _console.is_terminal and not _bars.tasks:
                _bars.stop()
