"""Reading the bytes of a dump file, plain or compressed, whole or by range.

A *range* is the part of a file that one worker reads, in bytes on disk. A plain or bzip2 file can be read from any
offset. A gzip file can be read only from the start of a *member*, which is a complete gzip stream that decompresses by
itself. Many gzip files are a single member, but Wikidata's dump has thousands.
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

CHUNK_BYTES = 1 << 20
# Ranges depend on the file alone, so that a build can resume with any number of workers.
MIN_RANGE_BYTES = 2 << 20
MAX_RANGE_BYTES = 32 << 20
RANGES_PER_FILE = 32
PLAIN_RANGE_FACTOR = 4  # the ranges of a file that is not compressed are this many times as long

# A member begins with gzip's two magic bytes, the number of the deflate method, and a byte of flags.
_GZIP_HEADER = re.compile(rb"\x1f\x8b\x08[\x00-\x1f]")
_GZIP_WBITS = 31  # tells zlib to expect a gzip header
_SEARCH_BYTES = 4 << 20
_TRIAL_BYTES = 256 << 10

# A callback for progress, which is told how many more bytes of the file on disk have been read.
Advance = Callable[[float], None]


def ignore(_: float) -> None:
    """Do nothing. This is the `Advance` of a caller that shows no progress."""


def _is_member_start(file: BinaryIO, offset: int) -> bool:
    """Return whether a gzip member starts at an offset, by trying to decompress its beginning.

    Compressed data can hold a header's bytes by chance, but what follows them then fails to decompress.
    """
    file.seek(offset)
    decompressor = isal_zlib.decompressobj(_GZIP_WBITS)
    try:
        size = len(decompressor.decompress(file.read(_TRIAL_BYTES), max_length=_TRIAL_BYTES))
    except isal_zlib.error:  # type: ignore[misc]
        return False
    # A real member either ends within the trial, or gives as many bytes as were asked for.
    return bool(decompressor.eof) or size == _TRIAL_BYTES


def member_starts(path: Path, step: int) -> Iterator[int]:
    """Yield offsets at which gzip members start, at least `step` bytes from each other and from the file's start."""
    with path.open("rb") as file:
        offset = step
        size = path.stat().st_size
        while offset < size - step // 2:  # a search any nearer the end would leave a very short last range
            file.seek(offset)
            candidates = (offset + match.start() for match in _GZIP_HEADER.finditer(file.read(_SEARCH_BYTES)))
            member_start = next((candidate for candidate in candidates if _is_member_start(file, candidate)), None)
            if member_start is None:
                offset += _SEARCH_BYTES
            else:
                yield member_start
                offset = member_start + step


class _BoundedReader(io.RawIOBase):
    """A view of an open file that reads from the file's current position, and ends at the offset `stop`."""

    def __init__(self, file: BinaryIO, stop: int) -> None:
        self._file = file
        self._stop = stop

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        """Read into `buffer`, but not past `stop`, and return the number of bytes read."""
        bytes_left = self._stop - self._file.tell()
        return self._file.readinto(memoryview(buffer)[:bytes_left])  # type: ignore[attr-defined,no-any-return]


def compression(path: Path) -> str | None:
    """Return "bz2", "gz" or None, by a file's first bytes and whatever its name."""
    with path.open("rb") as file:
        magic = file.read(3)
    if magic == b"BZh":  # bzip2's magic bytes. Those of gzip are 1F 8B.
        return "bz2"
    return "gz" if magic.startswith(b"\x1f\x8b") else None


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
    """Cut a file into ranges of about equal size. A gzip file of one member makes just one range."""
    size = path.stat().st_size
    kind = compression(path)
    step = min(max(size // RANGES_PER_FILE, MIN_RANGE_BYTES), MAX_RANGE_BYTES)
    if kind is None:
        step *= PLAIN_RANGE_FACTOR
    count = max(size // step, 1)
    # A gzip file can be cut only where a member starts. Any other file is cut evenly.
    cuts = member_starts(path, step) if kind == "gz" else (size * n // count for n in range(1, count))
    return [Range(path, start, stop) for start, stop in pairwise((0, *cuts, size))]


def encoding_of(start: bytes) -> str:
    """Return a file's encoding, given its first bytes.

    This is XML's own rule: UTF-16 begins with a byte-order mark or with a "<" of two bytes, and all else is UTF-8.
    """
    encodings = {b"\xff\xfe": "utf-16", b"\xfe\xff": "utf-16", b"<\0": "utf-16-le", b"\0<": "utf-16-be"}
    return encodings.get(start[:2], "utf-8-sig")


def cut_off(path: Path) -> MboeError:
    """Return the error to raise for a truncated file."""
    return MboeError(f"{path} is cut off: it ends in the middle of its data. Download or copy it again.")


def damaged(path: Path, cause: object) -> MboeError:
    """Return the error to raise for a corrupt file."""
    return MboeError(f"{path} is damaged: {cause}. Download or copy it again.")


@contextmanager
def _explaining_errors(path: Path) -> Iterator[None]:
    """Turn a decompressor's errors into messages that say that the file is cut off or damaged."""
    try:
        yield
    except EOFError:
        raise cut_off(path) from None
    except (OSError, isal_zlib.error) as error:  # type: ignore[misc]
        # An error with a number comes from the operating system, and says nothing of the file's contents.
        if getattr(error, "errno", None):
            raise
        raise damaged(path, error) from error


def read_range(part: Range, advance: Advance = ignore) -> Generator[bytes | None, None, None]:
    """Yield decompressed chunks from the start of a range to the end of the file, with one None where the range ends.

    A caller reads on past the None only to finish a record that began inside the range.
    """
    position = part.start  # the progress that has been reported, which never passes the end of the range
    is_in_range = True

    def reached(offset: int) -> bool:
        """Report that reading has come to an offset, and return whether it has just left the range.

        This updates `position` and `is_in_range`.
        """
        nonlocal position, is_in_range
        advance(min(offset, part.stop) - position)
        position = min(offset, part.stop)
        is_leaving = is_in_range and offset >= part.stop
        is_in_range = offset < part.stop
        return is_leaving

    kind = compression(part.path)
    with _explaining_errors(part.path), part.path.open("rb") as file:
        if kind == "bz2":
            # This calls `reached` with each block's offset, and yields the None when that returns True.
            yield from bzip2.blocks(file, part.start, reached)
        elif kind == "gz":
            # The range and the rest of the file are decompressed separately, so that the None falls between members.
            for start, stop in pairwise((part.start, part.stop, part.path.stat().st_size)):
                file.seek(start)
                with igzip.IGzipFile(fileobj=_BoundedReader(file, stop)) as stream:
                    while chunk := stream.read(CHUNK_BYTES):
                        # The decompressor reads ahead, so stay short of the range's end until all its chunks are out.
                        reached(min(file.tell(), stop - 1) if is_in_range else stop)
                        yield chunk
                if reached(stop):
                    yield None
        else:
            file.seek(part.start)
            while chunk := file.read(min(CHUNK_BYTES, part.stop - position) if is_in_range else CHUNK_BYTES):
                yield chunk
                if reached(file.tell()):
                    yield None
    # If the None has not come yet, as when no bzip2 block starts after the range, it comes last.
    if reached(part.stop):
        yield None


def read_whole(path: Path, advance: Advance = ignore) -> Iterator[bytes]:
    """Yield a whole file's decompressed bytes, in chunks."""
    return (chunk for chunk in read_range(Range.whole(path), advance) if chunk)


def head(path: Path, size: int = 1 << 16) -> bytes:
    """Return at least the first `size` decompressed bytes of a file, or all of them if it has fewer."""
    start = bytearray()
    with closing(read_range(Range.whole(path))) as chunks:
        while len(start) < size:
            chunk = next(chunks)
            if not chunk:  # the None at the end of the file
                break
            start += chunk
    return bytes(start)


def tail(path: Path, size: int = 64) -> bytes:
    """Return at least the last `size` decompressed bytes of a plain or bzip2 file, if it has so many.

    Where the last bzip2 block starts is not known, so reading starts further and further back until it finds enough.
    """
    file_size = path.stat().st_size
    # Give up once the whole file has been read, or enough of its end to hold four bzip2 blocks.
    max_distance = min(file_size, 4 * bzip2.MAX_BLOCK_BYTES)
    distance = 1 << 12
    while True:
        last_range = Range(path, max(file_size - distance, 0), file_size)
        ending = b"".join(chunk for chunk in read_range(last_range) if chunk)
        if len(ending) >= size or distance >= max_distance:
            return ending
        distance *= 4
