"""The process-wide cache of what has been opened from disk, such as dictionary stores and fitted annotators.

An entry lasts until one of its files is replaced, as happens when a language is built or fitted again.
"""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

Opened = TypeVar("Opened")
FileVersion = tuple[int, int, int] | None  # the inode, size and modification time, or None for a missing file


class _CacheEntry(NamedTuple):
    versions: list[FileVersion]  # of the object's files, just before it was opened
    opened: Any


_cache: dict[tuple[Path, ...], _CacheEntry] = {}  # by the paths of the files that the object depends on
_lock = threading.RLock()


def file_version(path: Path) -> FileVersion:
    """Return a value that changes when the file is replaced, changed or removed."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def through_link(link: Path, open_it: Callable[[Path], Opened], failure: type[Exception]) -> Opened:
    """Return `open_it(target)` for the target of a symbolic link, retrying if the link moves meanwhile.

    A rebuild may switch the link, and remove the old target, just after the link is resolved. So an error of the type
    `failure` is raised only if the link still leads to the same target.
    """
    while True:
        target = link.resolve()
        try:
            return open_it(target)
        except failure:
            if link.resolve() == target:
                raise


def _versions(paths: tuple[Path, ...]) -> list[FileVersion]:
    return [file_version(path) for path in paths]


def _drop_stale_entries() -> None:
    """Forget every cached object whose files have changed, so that its memory and disk space can be freed."""
    stale = [paths for paths, entry in _cache.items() if entry.versions != _versions(paths)]
    for paths in stale:
        del _cache[paths]


def kept_open(open_it: Callable[[], Opened], *paths: Path) -> Opened:
    """Return the result of `open_it()`, cached under `paths` until one of those files changes.

    The object is then opened again. A caller that still holds the earlier one may go on using it.
    """
    with _lock:
        versions = _versions(paths)
        if paths not in _cache or _cache[paths].versions != versions:
            _drop_stale_entries()
            _cache[paths] = _CacheEntry(versions, open_it())
        opened: Opened = _cache[paths].opened
        return opened
