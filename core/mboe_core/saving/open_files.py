"""The process's one cache of what it has opened: stores and fits."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

Opened = TypeVar("Opened")
FileVersion = tuple[int, int, int] | None

_held: dict[tuple[Path, ...], tuple[object, Any]] = {}
_lock = threading.RLock()


def file_version(path: Path) -> FileVersion:
    """Return a value that changes when the file is replaced, changed or removed."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def through_link(link: Path, open_it: Callable[[Path], Opened], failure: type[Exception]) -> Opened:
    """Open what a link leads to. A rebuild may remove that after the link is followed, and then it is tried again."""
    while True:
        target = link.resolve()
        try:
            return open_it(target)
        except failure:
            if link.resolve() == target:
                raise


def kept_open(open_it: Callable[[], Opened], *paths: Path) -> Opened:
    """What `open_it` gave, until one of the files is replaced. Whoever holds the earlier one may go on with it."""
    with _lock:
        version = list(map(file_version, paths))
        if paths not in _held or _held[paths][0] != version:
            for replaced in [key for key, (held, _) in _held.items() if held != list(map(file_version, key))]:
                del _held[replaced]
            _held[paths] = version, open_it()
        opened: Opened = _held[paths][1]
        return opened
