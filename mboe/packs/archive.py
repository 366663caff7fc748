"""A pack's *archive*: numpy arrays, compressed block by block into one stream that is cut into files of bounded size.

A pack is a language's dictionary and entity linker, for others to download. Its manifest has a `PackedArray` for each
array: the type and shape, the array's offset in the stream, and the compressed size of each block. A *block* is
BLOCK_BYTES of the array, or what is left at its end, and may span several files.

Each block is *byte-shuffled* before zstd compresses it: the first bytes of all its values come first, then the second
bytes, and so on. The high bytes of counts and offsets then form long runs, which compress well.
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

_CODEC = "zstd"
_COMPRESSION_LEVEL = 9
# The Hugging Face Hub's client keeps only whole files, so a download that is cut off loses at most this much.
MAX_FILE_BYTES = 64 << 20


def _compress_block(values: Array) -> bytes:
    """Byte-shuffle and compress a one-dimensional array."""
    value_bytes = values.view(np.uint8).reshape(len(values), -1)  # [values, bytes of a value]
    shuffled = np.ascontiguousarray(value_bytes.T).ravel()
    return bytes(pa.Codec(_CODEC, _COMPRESSION_LEVEL).compress(shuffled, asbytes=True))


class ArchiveWriter:
    """A writer of arrays to numbered files in a folder. `names` lists the files that it has made, in order."""

    def __init__(self, folder: Path) -> None:
        self.names: list[str] = []
        self._folder = folder
        self._stream_bytes = 0  # the length of the stream so far, over all the files

    def write_array(self, array: Array, workers: int, advance: Callable[[float], None]) -> PackedArray:
        """Compress an array on `workers` threads and append it. Return what a reader needs to find it.

        `advance` is called with each block's uncompressed size, for a progress bar.
        """
        values = array.reshape(-1)
        values_per_block = BLOCK_BYTES // array.itemsize
        blocks = (values[start : start + values_per_block] for start in range(0, len(values), values_per_block))
        packed = PackedArray(array.dtype.str, list(array.shape), offset=self._stream_bytes, blocks=[])
        # The results come in the order of the blocks.
        for compressed in in_threads(_compress_block, blocks, workers):
            self._append(compressed)
            remaining_bytes = values.nbytes - BLOCK_BYTES * len(packed.blocks)
            advance(min(BLOCK_BYTES, remaining_bytes))
            packed.blocks.append(len(compressed))
        return packed

    def _append(self, data: bytes) -> None:
        """Add bytes to the end of the stream, starting a new file whenever the last one is full."""
        rest = memoryview(data)
        while rest:
            file_number, bytes_in_file = divmod(self._stream_bytes, MAX_FILE_BYTES)
            if file_number == len(self.names):
                self.names.append(f"language-{file_number:05}.bin")
            with (self._folder / self.names[file_number]).open("ab") as file:
                written = file.write(rest[: MAX_FILE_BYTES - bytes_in_file])
            self._stream_bytes += written
            rest = rest[written:]


def unpacked_size(array: PackedArray) -> int:
    """Return the size in bytes that an array has once it is decompressed."""
    return math.prod(array.shape) * np.dtype(array.dtype).itemsize


class ArchiveReader:
    """A reader of the arrays in an archive's files, which are given in order."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        # The offset in the stream at which each file starts, and then that of the stream's end.
        self._file_starts = list(accumulate((path.stat().st_size for path in paths), initial=0))

    def read_blocks(self, array: PackedArray) -> Iterator[Array]:
        """Yield an array's values, a block at a time, each with the shape [values, 1].

        A pack is untrusted. So each block is decompressed into a buffer of the size that it should have, and can take
        no more memory than that. A block of any other size raises ValueError.
        """
        dtype = np.dtype(array.dtype)
        total_bytes = unpacked_size(array)
        block_count = (total_bytes + BLOCK_BYTES - 1) // BLOCK_BYTES
        if len(array.blocks) != block_count:
            raise ValueError("an array has the wrong number of blocks")
        offset = array.offset
        for number, compressed_size in enumerate(array.blocks):
            compressed = self._read(offset, compressed_size)
            offset += compressed_size
            block_bytes = min(BLOCK_BYTES, total_bytes - number * BLOCK_BYTES)
            try:
                block = pa.Codec(_CODEC).decompress(compressed, block_bytes)
            except OSError as error:
                raise ValueError("an array does not unpack to the size that is stated") from error
            shuffled = np.frombuffer(block, np.uint8).reshape(dtype.itemsize, -1)  # [bytes of a value, values]
            yield np.ascontiguousarray(shuffled.T).view(dtype)

    def _read(self, offset: int, length: int) -> bytearray:
        """Return `length` bytes of the stream from `offset` on, reading from as many files as they span."""
        data = bytearray()
        first_file = bisect_right(self._file_starts, offset) - 1
        for number in range(first_file, len(self._paths)):
            with self._paths[number].open("rb") as file:
                # Any file after the first is read from its start.
                file.seek(max(offset - self._file_starts[number], 0))
                data += file.read(length - len(data))
            if len(data) == length:
                return data
        raise ValueError("an array lies beyond the end of its archive")
