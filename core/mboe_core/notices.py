"""Handing the warnings of one piece of work to whoever asked for it, such as the sender of a request."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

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
