"""Checking that saved files are still what was written.

An *artifact* is a saved folder with a *manifest*, the JSON file that describes it. Its `checksums.json` has an `Entry`
for each file: the length, the CRC-32, and a *stamp* of the file's inode, size and modification time.

A file whose stamp is unchanged is taken to be intact. A file with another stamp, as after a copy, is read in full. If
it is intact and large, an empty marker file in the user's cache records that, so that it is read only once.

The manifest is not in `checksums.json`. It holds its own checksum, so that one rename replaces both together.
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
from mboe_core.saving.files import file_record, fingerprint, is_scratch, replacing

CHECKSUMS = "checksums.json"
MANIFEST_CHECKSUM = "manifest_checksum"
# These files may be written again after an artifact is saved, so they have no entry.
_REWRITTEN_FILES = (CHECKSUMS, MANIFEST, "README.md")
_READ_BYTES = 1 << 22
# Up to this many bytes, reading a file again is faster than finding its marker in the cache.
SMALL_FILE_BYTES = 1 << 22


class Entry(NamedTuple):
    """What `checksums.json` records of one file."""

    length: int  # in bytes; a file that is appended to may have grown since
    crc: int  # of the first `length` bytes
    stamp: str


def manifest_checksum(manifest: Mapping[str, Any]) -> str:
    """Return the checksum of a manifest's other fields. Their order and the file's white space do not count."""
    fields = {key: value for key, value in manifest.items() if key != MANIFEST_CHECKSUM}
    # The round trip through JSON turns numeric keys into strings, so the hash is of the fields as a reader sees them.
    # `fingerprint` hashes any JSON values, with their keys sorted.
    return fingerprint(json.loads(json.dumps(fields)))


def is_edited(manifest: Mapping[str, Any]) -> bool:
    """Return whether a manifest states a checksum that does not match its fields. Without one, return False."""
    return MANIFEST_CHECKSUM in manifest and manifest[MANIFEST_CHECKSUM] != manifest_checksum(manifest)


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}"


def _crc(path: Path, start: int, stop: int, crc: int = 0) -> int:
    """Return the CRC-32 of a file's bytes `start:stop`, continuing from `crc`, the CRC of the bytes before them."""
    with path.open("rb") as file:
        file.seek(start)
        for position in range(start, stop, _READ_BYTES):
            crc = isal_zlib.crc32(file.read(min(_READ_BYTES, stop - position)), crc)
    return crc


def _read_entries(folder: Path) -> dict[str, Entry]:
    """Return the entries in an artifact's `checksums.json`, by each file's relative path."""
    try:
        return {name: Entry(*entry) for name, entry in json.loads((folder / CHECKSUMS).read_bytes()).items()}
    except (FileNotFoundError, ValueError, TypeError, AttributeError) as error:
        raise MboeError(f"{folder / CHECKSUMS} is missing or damaged. Copy it again.") from error


def _write_entries(folder: Path, entries: dict[str, Entry]) -> None:
    """Write or replace an artifact's `checksums.json`, atomically."""
    with replacing(folder / CHECKSUMS) as draft:
        draft.write_text(json.dumps(entries), "utf-8")


def _own_files(folder: Path) -> Iterator[Path]:
    """Yield the files under `folder` that need an entry, in sorted order.

    Hidden files are left out. So is a subfolder that has a manifest, since it is an artifact with its own checksums.
    """
    for path in sorted(folder.glob("[!.]*")):
        if path.is_dir() and not (path / MANIFEST).exists():
            yield from _own_files(path)
        elif path.is_file() and path.name not in _REWRITTEN_FILES:
            yield path


def record_checksums(folder: Path, earlier: Path | None = None) -> dict[str, int]:
    """Write an artifact's `checksums.json`, and return each file's size by its relative path.

    A file that is a hard link to one in the `earlier` artifact has the same stamp, so its entry is reused unread.
    """
    earlier_entries = _read_entries(earlier).values() if earlier and has_checksums(earlier) else ()
    earlier_by_stamp = {entry.stamp: entry for entry in earlier_entries}
    entries = {}
    for path in _own_files(folder):
        size = path.stat().st_size
        stamp = _stamp(path.stat())
        name = path.relative_to(folder).as_posix()
        entries[name] = earlier_by_stamp.get(stamp) or Entry(size, _crc(path, start=0, stop=size), stamp)
    _write_entries(folder, entries)
    return {name: entry.length for name, entry in entries.items()}


def record_growth(folder: Path, names: Iterable[str]) -> None:
    """Update the entries of the named files after they have been appended to. Only the new bytes are read."""
    entries = _read_entries(folder)
    for name in names:
        before = entries.get(name, Entry(length=0, crc=0, stamp=""))
        status = (folder / name).stat()
        crc = _crc(folder / name, before.length, status.st_size, before.crc)
        entries[name] = Entry(status.st_size, crc, _stamp(status))
    _write_entries(folder, entries)


def _is_intact(path: Path, entry: Entry, may_grow: bool, trusts_stamps: bool) -> bool:
    """Return whether a file matches its entry. If it `may_grow`, only its first `entry.length` bytes must match.

    With `trusts_stamps`, the file is not read if its stamp is unchanged, or if the cache has a marker for that stamp.
    A large file that is read and found intact gets such a marker.
    """
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    if trusts_stamps and _stamp(status) == entry.stamp:
        return True
    marker = user_cache() / "verified" / fingerprint(status.st_dev, _stamp(status), entry.crc)
    if trusts_stamps and os.path.exists(marker):  # noqa: PTH110 (Path's raises where the cache is unreadable)
        return True
    has_wrong_size = status.st_size < entry.length or (status.st_size > entry.length and not may_grow)
    if has_wrong_size or _crc(path, start=0, stop=entry.length) != entry.crc:
        return False
    if entry.length > SMALL_FILE_BYTES:
        with suppress(OSError):
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()
    return True


def has_checksums(folder: Path) -> bool:
    return (folder / CHECKSUMS).exists()


def artifacts_inside(folder: Path) -> list[Path]:
    """Return the artifacts that lie inside another, at any depth. Those that are still being written are left out."""
    inner = (path.parent for path in sorted(folder.glob(f"*/**/{CHECKSUMS}")))
    # `is_scratch` recognises the hidden temporary folder of an unfinished write.
    return [path for path in inner if not is_scratch(path.relative_to(folder))]


def contents_fingerprint(folder: Path) -> str:
    """Return a hash that changes with the contents of a saved folder, without reading its large files.

    An artifact's is the same for a copy. Any other folder is known by its files' sizes and modification times.
    """
    if not has_checksums(folder):
        return fingerprint([file_record(path) for path in _own_files(folder)])
    contents: list[object] = []
    for artifact in (folder, *artifacts_inside(folder)):
        contents.append((artifact / MANIFEST).read_bytes().hex())
        contents.append({name: (entry.length, entry.crc) for name, entry in _read_entries(artifact).items()})
    return fingerprint(contents)


def unlisted_files(folder: Path) -> list[Path]:
    """Return the files in an artifact that mboe did not write, and that replacing the artifact would delete."""
    listed: set[Path] = set()
    for artifact in (folder, *artifacts_inside(folder)):
        listed.update(artifact / name for name in (*_read_entries(artifact), *_REWRITTEN_FILES))
    # Locks and unfinished writes, which `is_scratch` recognises, are mboe's own too.
    files = (path for path in sorted(folder.rglob("*")) if path.is_symlink() or not path.is_dir())
    return [path for path in files if path not in listed and not is_scratch(path.relative_to(folder))]


def _is_manifest_intact(folder: Path) -> bool:
    """Return whether the manifest can be read and matches its own checksum. An older one with no checksum passes."""
    try:
        return not is_edited(json.loads((folder / MANIFEST).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return False


def changed_files(folder: Path, growing: Container[str] = (), trusts_stamps: bool = True) -> list[Path]:
    """Return the files of an artifact that are missing, or are not what was written. The manifest is checked too.

    `growing` names the files that may have been appended to. With `trusts_stamps=False`, every file is read in full.
    """
    changed = [
        folder / name
        for name, entry in _read_entries(folder).items()
        if not _is_intact(folder / name, entry, name in growing, trusts_stamps)
    ]
    if not _is_manifest_intact(folder):
        changed.append(folder / MANIFEST)
    return changed
