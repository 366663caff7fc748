"""Telling whether saved files are still what was written.

An artifact's `checksums.json` has the length and the CRC-32 of each of its files, and a stamp of its inode and time.
A file is read through when it is opened with another stamp, as after a copy.
That verdict is kept in the user's cache.

A manifest holds its own checksum, so that one rename changes both.
"""

import json
import os
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from isal import isal_zlib

from mboe_core.errors import MboeError
from mboe_core.folder import MANIFEST, user_cache
from mboe_core.saving.files import fingerprint, is_scratch, replacing

CHECKSUMS = "checksums.json"
MANIFEST_CHECKSUM = "manifest_checksum"
# These are written again in the life of an artifact.
_CHANGING = (CHECKSUMS, MANIFEST, "README.md")
_BLOCK = 1 << 22
# A smaller file is read sooner than its verdict would be found.
SMALL = 1 << 22


class Entry(NamedTuple):
    length: int  # a file that is appended to may have grown since
    crc: int
    stamp: str


def manifest_checksum(manifest: Mapping[str, Any]) -> str:
    """Return the checksum of a manifest's other fields. Their order and the file's white space do not count."""
    fields = {key: value for key, value in manifest.items() if key != MANIFEST_CHECKSUM}
    # The fields are hashed as a reader will see them, with a string for each key that was a number.
    return fingerprint(json.loads(json.dumps(fields)))


def is_edited(manifest: Mapping[str, Any]) -> bool:
    """Return whether a manifest that was read from a file states a checksum that its fields do not have."""
    return MANIFEST_CHECKSUM in manifest and manifest[MANIFEST_CHECKSUM] != manifest_checksum(manifest)


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}"


def _crc(path: Path, start: int, stop: int, crc: int = 0) -> int:
    with path.open("rb") as file:
        file.seek(start)
        for at in range(start, stop, _BLOCK):
            crc = isal_zlib.crc32(file.read(min(_BLOCK, stop - at)), crc)
    return crc


def _entries(folder: Path) -> dict[str, Entry]:
    try:
        return {name: Entry(*entry) for name, entry in json.loads((folder / CHECKSUMS).read_bytes()).items()}
    except (FileNotFoundError, ValueError, TypeError, AttributeError) as error:
        raise MboeError(f"{folder / CHECKSUMS} is missing or damaged. Copy it again.") from error


def _write(folder: Path, entries: dict[str, Entry]) -> None:
    with replacing(folder / CHECKSUMS) as draft:
        draft.write_text(json.dumps(entries), "utf-8")


def _own_files(folder: Path) -> Iterator[Path]:
    """A folder that has a manifest is an artifact of its own, with its own checksums."""
    for path in sorted(folder.glob("[!.]*")):
        if path.is_dir() and not (path / MANIFEST).exists():
            yield from _own_files(path)
        elif path.is_file() and path.name not in _CHANGING:
            yield path


def record_checksums(folder: Path, earlier: Path | None = None) -> dict[str, int]:
    """Return the files' sizes. One that the `earlier` artifact shares with this one is not read again."""
    known = _entries(earlier).values() if earlier and has_checksums(earlier) else ()
    shared = {entry.stamp: entry for entry in known}
    entries = {}
    for path in _own_files(folder):
        size = path.stat().st_size
        stamp = _stamp(path.stat())
        entries[path.relative_to(folder).as_posix()] = shared.get(stamp) or Entry(size, _crc(path, 0, size), stamp)
    _write(folder, entries)
    return {name: entry.length for name, entry in entries.items()}


def record_growth(folder: Path, names: Iterable[str]) -> None:
    """For files that have been appended to. Only their new ends are read."""
    entries = _entries(folder)
    for name in names:
        (length, crc, _) = entries.get(name, Entry(0, 0, ""))
        status = (folder / name).stat()
        entries[name] = Entry(status.st_size, _crc(folder / name, length, status.st_size, crc), _stamp(status))
    _write(folder, entries)


def _is_intact(path: Path, entry: Entry, may_grow: bool, trusts_stamps: bool) -> bool:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    if trusts_stamps and _stamp(status) == entry.stamp:
        return True
    verdict = user_cache() / "verified" / fingerprint(status.st_dev, _stamp(status), entry.crc)
    if trusts_stamps and os.path.exists(verdict):  # noqa: PTH110 (Path's raises where the cache is unreadable)
        return True
    is_other_size = status.st_size < entry.length or (status.st_size > entry.length and not may_grow)
    if is_other_size or _crc(path, 0, entry.length) != entry.crc:
        return False
    if entry.length > SMALL:
        with suppress(OSError):
            verdict.parent.mkdir(parents=True, exist_ok=True)
            verdict.touch()
    return True


def has_checksums(folder: Path) -> bool:
    return (folder / CHECKSUMS).exists()


def artifacts_inside(folder: Path) -> list[Path]:
    """Return the artifacts that lie inside another, at any depth. Drafts are left out."""
    inner = (path.parent for path in sorted(folder.glob(f"*/**/{CHECKSUMS}")))
    return [path for path in inner if not is_scratch(path.relative_to(folder))]


def unlisted_files(folder: Path) -> list[Path]:
    """Return the files in an artifact that mboe did not write, and that replacing the artifact would delete."""
    listed: set[Path] = set()
    for artifact in (folder, *artifacts_inside(folder)):
        listed.update(artifact / name for name in (*_entries(artifact), *_CHANGING))
    files = (path for path in sorted(folder.rglob("*")) if path.is_symlink() or not path.is_dir())
    return [path for path in files if path not in listed and not is_scratch(path.relative_to(folder))]


def _is_manifest_intact(folder: Path) -> bool:
    try:
        return not is_edited(json.loads((folder / MANIFEST).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return False


def changed_files(folder: Path, growing: Container[str] = (), trusts_stamps: bool = True) -> list[Path]:
    """Return the files of an artifact that are missing, or are not what was written. The manifest is among them."""
    changed = [
        folder / name
        for name, entry in _entries(folder).items()
        if not _is_intact(folder / name, entry, name in growing, trusts_stamps)
    ]
    if not _is_manifest_intact(folder):
        changed.append(folder / MANIFEST)
    return changed
