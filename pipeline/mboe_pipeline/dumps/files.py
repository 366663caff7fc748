"""Reading a dump file's bytes, plain or compressed, whole or by range.

Finding where the members of a gzip file begin. Each decompresses by itself, and Wikidata's dump has thousands.
"""

import io
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

from isal import igzip, isal_zlib

from mboe_core.errors import MboeError
from mboe_pipeline.dumps import bzip2

_HEADER = re.compile(rb"\x1f\x8b\x08[\x00-\x1f]")
_WINDOW = 4 << 20
_TRIAL = 1 << 16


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
        offset = step
        size = path.stat().st_size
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
        self._file = file
        self._stop = stop

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        return self._file.readinto(memoryview(buffer)[: self._stop - self._file.tell()])  # type: ignore[attr-defined,no-any-return]


CHUNK_BYTES = 1 << 20
# Ranges depend on the file alone, so that a build resumes with any number of workers.
MIN_RANGE_BYTES = 2 << 20
MAX_RANGE_BYTES = 32 << 20
RANGES_PER_FILE = 32
Advance = Callable[[float], None]


def ignore(_: float) -> None:
    """For callers that show no progress."""


def compression(path: Path) -> str | None:
    with path.open("rb") as file:
        magic = file.read(3)
    return "bz2" if magic == b"BZh" else "gz" if magic[:2] == b"\x1f\x8b" else None


@dataclass(frozen=True)
class Range:
    """The part of a file that one worker reads, in bytes on disk."""

    path: Path
    start: int
    stop: int

    @classmethod
    def whole(cls, path: Path) -> "Range":
        return cls(path, 0, path.stat().st_size)


def split(path: Path) -> list[Range]:
    """Ranges of about equal size. gzip can be split only where a member begins, so it may well make just one."""
    size = path.stat().st_size
    kind = compression(path)
    step = min(max(size // RANGES_PER_FILE, MIN_RANGE_BYTES), MAX_RANGE_BYTES) * (1 if kind else 4)
    count = max(size // step, 1)
    inner = member_starts(path, step) if kind == "gz" else (size * n // count for n in range(1, count))
    return [Range(path, start, stop) for start, stop in pairwise((0, *inner, size))]


def encoding_of(start: bytes) -> str:
    """XML's own rule: UTF-16 begins with a byte-order mark, or with a "<" of two bytes."""
    marks = {b"\xff\xfe": "utf-16", b"\xfe\xff": "utf-16", b"<\0": "utf-16-le", b"\0<": "utf-16-be"}
    return marks.get(start[:2], "utf-8-sig")


def cut_off(path: Path) -> MboeError:
    return MboeError(f"{path} is cut off: it ends in the middle of its data. Download or copy it again.")


def damaged(path: Path, cause: object) -> MboeError:
    return MboeError(f"{path} is damaged: {cause}. Download or copy it again.")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise cut_off(path) from None
    except (OSError, isal_zlib.error) as error:  # type: ignore[misc]
        if getattr(error, "errno", None):
            raise
        raise damaged(path, error) from error


def read_range(part: Range, advance: Advance = ignore) -> Generator[bytes | None, None, None]:
    """The decompressed bytes from the start of the range to the end of the file, with a None where the range ends.

    The reader of a record that begins inside the range reads on past the None to finish it.
    """
    position = part.start
    inside = True

    def reached(offset: int) -> bool:
        nonlocal position, inside
        advance(min(offset, part.stop) - position)
        position = min(offset, part.stop)
        leaving = inside and offset >= part.stop
        inside = offset < part.stop
        return leaving

    kind = compression(part.path)
    with _explained(part.path), part.path.open("rb") as file:
        if kind == "bz2":
            yield from bzip2.blocks(file, part.start, reached)
        elif kind == "gz":
            for start, stop in pairwise((part.start, part.stop, part.path.stat().st_size)):
                file.seek(start)
                with igzip.IGzipFile(fileobj=Window(file, stop)) as stream:
                    while chunk := stream.read(CHUNK_BYTES):
                        reached(min(file.tell(), stop - 1) if inside else stop)
                        yield chunk
                if reached(stop):
                    yield None
        else:
            file.seek(part.start)
            while chunk := file.read(min(CHUNK_BYTES, part.stop - position) if inside else CHUNK_BYTES):
                yield chunk
                if reached(file.tell()):
                    yield None
    if reached(part.stop):
        yield None


def read_whole(path: Path, advance: Advance = ignore) -> Iterator[bytes]:
    return (chunk for chunk in read_range(Range.whole(path), advance) if chunk)


def head(path: Path, size: int = 1 << 16) -> bytes:
    start = bytearray()
    with closing(read_range(Range.whole(path))) as chunks:
        while len(start) < size and (chunk := next(chunks)):
            start += chunk
    return bytes(start)


def tail(path: Path, size: int = 64) -> bytes:
    """At least the last `size` decompressed bytes of a file that can be read by range."""
    stop = path.stat().st_size
    back = 1 << 12
    while True:
        end = b"".join(chunk for chunk in read_range(Range(path, max(stop - back, 0), stop)) if chunk)
        if len(end) >= size or back >= min(stop, 4 * bzip2.MAX_BLOCK_BYTES):
            return end
        back *= 4
