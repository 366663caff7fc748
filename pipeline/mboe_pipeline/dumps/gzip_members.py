"""Finding where the members of a gzip file begin. Each decompresses by itself, and Wikidata's dump has thousands."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from isal import isal_zlib

_HEADER = re.compile(rb"\x1f\x8b\x08[\x00-\x1f]")
_WINDOW, _TRIAL = 4 << 20, 1 << 16


def _is_member(file: BinaryIO, offset: int) -> bool:
    """Compressed data holds a header's bytes by chance, but what follows them then fails to inflate."""
    file.seek(offset)
    inflater = isal_zlib.decompressobj(31)
    try:
        size = len(inflater.decompress(file.read(4 * _TRIAL), 4 * _TRIAL))
    except isal_zlib.error:  # type: ignore[misc]
        return False
    return bool(inflater.eof) or size == 4 * _TRIAL


def member_starts(path: Path, step: int) -> Iterator[int]:
    """Offsets of members, after the first, that are at least `step` bytes apart."""
    with path.open("rb") as file:
        offset, size = step, path.stat().st_size
        while offset < size - step // 2:
            file.seek(offset)
            hits = (offset + match.start() for match in _HEADER.finditer(file.read(_WINDOW)))
            found = next((hit for hit in hits if _is_member(file, hit)), None)
            if found is not None:
                yield found
            offset = offset + _WINDOW if found is None else found + step


class Window(io.RawIOBase):
    """A file from where it stands up to an offset."""

    def __init__(self, file: BinaryIO, stop: int) -> None:
        self._file, self._stop = file, stop

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        return self._file.readinto(memoryview(buffer)[: self._stop - self._file.tell()])  # type: ignore[attr-defined,no-any-return]
