"""Arrays in one file, compressed a block at a time.

A block's bytes are grouped by their place in a value. The high bytes of counts and offsets are then long runs.
"""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from mboe.packs.layout import BLOCK_BYTES, PackedArray
from mboe_core.mapped import Array
from mboe_core.walking import in_threads

_ZSTD = "zstd", 9


def _packed(block: Array) -> bytes:
    by_place = np.ascontiguousarray(block.view(np.uint8).reshape(len(block), -1).T)
    return bytes(pa.Codec(*_ZSTD).compress(by_place.ravel(), asbytes=True))


def write_array(archive: BinaryIO, array: Array, workers: int, advance: Callable[[float], None]) -> PackedArray:
    values, step, offset, sizes = array.reshape(-1), BLOCK_BYTES // array.itemsize, archive.tell(), list[int]()
    for block in in_threads(_packed, (values[at : at + step] for at in range(0, len(values), step)), workers):
        advance(min(BLOCK_BYTES, values.nbytes - BLOCK_BYTES * len(sizes)))
        sizes.append(archive.write(block))
    return PackedArray(array.dtype.str, list(array.shape), offset, sizes)


def size_of(array: PackedArray) -> int:
    return math.prod(array.shape) * np.dtype(array.dtype).itemsize


def read_blocks(archive: Path, array: PackedArray) -> Iterator[Array]:
    """Each is unpacked into a buffer of its stated size, so none can be larger. Any other raises ValueError."""
    dtype, total = np.dtype(array.dtype), size_of(array)
    if len(array.blocks) != -(-total // BLOCK_BYTES):
        raise ValueError("an array has the wrong number of blocks")
    with archive.open("rb") as file:
        file.seek(array.offset)
        for number, packed in enumerate(array.blocks):
            try:
                block = pa.Codec(_ZSTD[0]).decompress(file.read(packed), min(BLOCK_BYTES, total - number * BLOCK_BYTES))
            except OSError as error:
                raise ValueError("an array does not unpack to the size that is stated") from error
            yield np.ascontiguousarray(np.frombuffer(block, np.uint8).reshape(dtype.itemsize, -1).T).view(dtype)
