"""Arrays that are compressed a block at a time, into one stream that is cut into files of bounded size.

A block's bytes are grouped by their place in a value. The high bytes of counts and offsets are then long runs.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa

from mboe.packs.layout import BLOCK_BYTES, PackedArray
from mboe_core.arrays import Array
from mboe_core.tables.row_groups import in_threads

_ZSTD = "zstd", 9
# The Hub's client keeps only whole files, so a download that is cut off loses at most this much.
MAX_FILE_BYTES = 64 << 20


def _packed(block: Array) -> bytes:
    by_place = np.ascontiguousarray(block.view(np.uint8).reshape(len(block), -1).T)
    return bytes(pa.Codec(*_ZSTD).compress(by_place.ravel(), asbytes=True))


class ArchiveWriter:
    """A writer of arrays to numbered files in a folder. `names` lists the files that it has made, in order."""

    def __init__(self, folder: Path) -> None:
        self.names: list[str] = []
        self._folder = folder
        self._size = 0

    def write_array(self, array: Array, workers: int, advance: Callable[[float], None]) -> PackedArray:
        """Compress and append an array, and return what a reader needs to find it."""
        values = array.reshape(-1)
        step = BLOCK_BYTES // array.itemsize
        packed = PackedArray(array.dtype.str, list(array.shape), self._size, [])
        for block in in_threads(_packed, (values[at : at + step] for at in range(0, len(values), step)), workers):
            self._append(block)
            advance(min(BLOCK_BYTES, values.nbytes - BLOCK_BYTES * len(packed.blocks)))
            packed.blocks.append(len(block))
        return packed

    def _append(self, block: bytes) -> None:
        rest = memoryview(block)
        while rest:
            number, used = divmod(self._size, MAX_FILE_BYTES)
            if number == len(self.names):
                self.names.append(f"language-{number:05}.bin")
            with (self._folder / self.names[number]).open("ab") as file:
                written = file.write(rest[: MAX_FILE_BYTES - used])
            self._size += written
            rest = rest[written:]


def size_of(array: PackedArray) -> int:
    return math.prod(array.shape) * np.dtype(array.dtype).itemsize


class ArchiveReader:
    """A reader of the arrays in an archive's files, which are given in order."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self._starts = list(accumulate((path.stat().st_size for path in paths), initial=0))

    def read_blocks(self, array: PackedArray) -> Iterator[Array]:
        """Yield an array's values, a block at a time. A block of any size but the stated one raises ValueError.

        Each is unpacked into a buffer of that size, so none can take more memory.
        """
        dtype = np.dtype(array.dtype)
        total = size_of(array)
        if len(array.blocks) != -(-total // BLOCK_BYTES):
            raise ValueError("an array has the wrong number of blocks")
        offset = array.offset
        for number, length in enumerate(array.blocks):
            packed = self._read(offset, length)
            offset += length
            try:
                block = pa.Codec(_ZSTD[0]).decompress(packed, min(BLOCK_BYTES, total - number * BLOCK_BYTES))
            except OSError as error:
                raise ValueError("an array does not unpack to the size that is stated") from error
            yield np.ascontiguousarray(np.frombuffer(block, np.uint8).reshape(dtype.itemsize, -1).T).view(dtype)

    def _read(self, offset: int, length: int) -> bytearray:
        data = bytearray()
        for number in range(bisect_right(self._starts, offset) - 1, len(self._paths)):
            with self._paths[number].open("rb") as file:
                file.seek(max(offset - self._starts[number], 0))
                data += file.read(length - len(data))
            if len(data) == length:
                return data
        raise ValueError("an array lies beyond the end of its archive")
