"""Helpers for large NumPy arrays.

- Memory-mapped arrays, which the system pages in and out, so that memory use does not grow with their size.
- `expand_ranges`, a vectorised `range` over many ranges at once.
- Scratch buffers for the output of numba kernels, which can be reused from one batch to the next.
"""

import mmap
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Array = npt.NDArray[Any]

WRITE_BLOCK_BYTES = 1 << 24


def mapped(path: Path, dtype: npt.DTypeLike, writable: bool = True) -> Array:
    """Memory-map a headerless file as a flat array. If it is `writable`, changes to the array go to the file."""
    if writable:
        if not path.stat().st_size:  # An empty file cannot be mapped.
            return np.empty(0, dtype)
        return np.asarray(np.memmap(path, dtype, "r+"))
    # Arrow maps the file because Python's mmap keeps a file descriptor open for each array, and there may be hundreds.
    with pa.memory_map(str(path)) as file:
        return np.frombuffer(file.read_buffer(), dtype)


def mapped_zeros(path: Path, count: int, dtype: npt.DTypeLike) -> Array:
    """Create a file of `count` zeros, and return it as a writable memory-mapped array."""
    size = count * np.dtype(dtype).itemsize
    # Writing the zeros claims the space now. In a sparse file, a full disk would kill the process later.
    with path.open("wb") as file:
        for written in range(0, size, WRITE_BLOCK_BYTES):
            file.write(bytes(min(WRITE_BLOCK_BYTES, size - written)))
    return mapped(path, dtype)


def spill(folder: Path, batches: Iterable[Any], dtypes: Mapping[str, npt.DTypeLike]) -> dict[str, Array]:
    """Concatenate the batches on disk, in one file for each column in `dtypes`, and return the mapped columns.

    Each batch gives its values as `batch[name]`. Files of those names in `folder` are overwritten.
    """
    for name in dtypes:
        (folder / name).write_bytes(b"")
    for batch in batches:
        for name, dtype in dtypes.items():
            with (folder / name).open("ab") as file:
                file.write(np.ascontiguousarray(batch[name], dtype).data)
    return {name: mapped(folder / name, dtype) for name, dtype in dtypes.items()}


def running_total(path: Path, sizes: Array, dtype: npt.DTypeLike) -> Array:
    """Return the offsets [n + 1] of consecutive pieces with these `sizes` [n], mapped from a new file at `path`.

    Piece `i` lies in `offsets[i]:offsets[i + 1]`, as in a CSR matrix.
    """
    offsets = mapped_zeros(path, len(sizes) + 1, dtype)
    offsets[1:] = sizes
    return np.cumsum(offsets, out=offsets, dtype=dtype)


def expand_ranges(first: Array, last: Array) -> tuple[Array, Array]:
    """Enumerate the half-open ranges `first[i]:last[i]`. Return each position's range number `i`, and the positions.

    For `first=[2, 7]` and `last=[4, 10]`, the result is `[0, 0, 1, 1, 1]` and `[2, 3, 7, 8, 9]`.
    """
    sizes = last - first
    range_numbers = np.arange(len(sizes)).repeat(sizes)
    starts_in_output = sizes.cumsum() - sizes
    shifts = first - starts_in_output
    return range_numbers, np.arange(len(range_numbers)) + shifts[range_numbers]


def equal_pairs(ordered: Array, wanted: Array) -> tuple[Array, Array]:
    """Join values to a sorted array. Return the index in `wanted`, and that in `ordered`, of each pair of equal ones.

    For `ordered=[4, 4, 7]` and `wanted=[7, 5, 4]`, the result is `[0, 2, 2]` and `[2, 0, 1]`.
    """
    return expand_ranges(ordered.searchsorted(wanted), ordered.searchsorted(wanted, "right"))


MIN_POOLED_BYTES = 1 << 20
# A stack with one pool for each open `reusing_buffers` block. A pool lists the idle buffers by their size in bytes.
_pools: list[defaultdict[int, list[mmap.mmap]]] = []


def scratch_array(count: int, dtype: npt.DTypeLike) -> Array:
    """Return an uninitialised array, like `np.empty`. Inside `reusing_buffers`, a large one comes from a pool.

    A kernel's output buffer is sized for the worst case, and most of it is never touched. NumPy would ask for huge
    pages, and the system would then clear megabytes of each such buffer for every batch.
    """
    size = int(count) * np.dtype(dtype).itemsize
    # This is a list of one pool or none. Unlike an index, a slice cannot fail if another thread closes the last pool.
    newest_pool = _pools[-1:]
    if size < MIN_POOLED_BYTES or not newest_pool:
        return np.empty(count, dtype)
    size = 1 << size.bit_length()  # The next power of two, so that requests of similar sizes share buffers.
    idle = newest_pool[0][size]
    try:
        memory = idle.pop()
    except IndexError:
        memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)  # -1 asks for memory that no file backs
    array = np.frombuffer(memory, dtype, count)
    # When the array is garbage-collected, its buffer goes back to the pool.
    weakref.finalize(array, idle.append, memory)
    return array


@contextmanager
def reusing_buffers() -> Iterator[None]:
    """Pool the large scratch arrays of all threads during the block. A buffer is reused once nothing refers to it."""
    _pools.append(defaultdict(list))
    try:
        yield
    finally:
        _pools.pop()
