"""Arrays that are files, so that the system pages them in and out and memory does not grow with them.

Many ranges of numbers at once.

Room for what a kernel writes, which is sized for the worst case and then mostly left untouched.

NumPy would ask for huge pages, and the system would clear megabytes of each such buffer for every batch.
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


def mapped(path: Path, dtype: npt.DTypeLike, writable: bool = True) -> Array:
    if writable:
        return np.asarray(np.memmap(path, dtype, "r+")) if path.stat().st_size else np.empty(0, dtype)
    # Python's own mmap keeps a file descriptor for each array, and a process may have hundreds of arrays.
    with pa.memory_map(str(path)) as file:
        return np.frombuffer(file.read_buffer(), dtype)


def mapped_zeros(path: Path, count: int, dtype: npt.DTypeLike) -> Array:
    size = count * np.dtype(dtype).itemsize
    # Writing the zeros claims the space now. In a sparse file, a full disk would kill the process later.
    with path.open("wb") as file:
        for done in range(0, size, 1 << 24):
            file.write(bytes(min(1 << 24, size - done)))
    return mapped(path, dtype)


def spill(folder: Path, batches: Iterable[Any], dtypes: Mapping[str, npt.DTypeLike]) -> dict[str, Array]:
    """Join each of the batches' columns into a file of its name."""
    for name in dtypes:
        (folder / name).write_bytes(b"")
    for batch in batches:
        for name, dtype in dtypes.items():
            with (folder / name).open("ab") as file:
                file.write(np.ascontiguousarray(batch[name], dtype).data)
    return {name: mapped(folder / name, dtype) for name, dtype in dtypes.items()}


def running_total(path: Path, sizes: Array, dtype: npt.DTypeLike) -> Array:
    """Where each of a row of things starts, given their sizes, and where the last one ends."""
    starts = mapped_zeros(path, len(sizes) + 1, dtype)
    starts[1:] = sizes
    return np.cumsum(starts, out=starts, dtype=dtype)


def expand_ranges(first: Array, last: Array) -> tuple[Array, Array]:
    """For every place in some ranges: the number of its range, and the place itself."""
    sizes = last - first
    ranges = np.arange(len(sizes)).repeat(sizes)
    return ranges, np.arange(len(ranges)) + (first - (sizes.cumsum() - sizes))[ranges]


LARGE_BYTES = 1 << 20
# For each open `reusing_buffers`, the idle buffers by their size.
_pools: list[defaultdict[int, list[mmap.mmap]]] = []


def room_for(count: int, dtype: npt.DTypeLike) -> Array:
    """Like `np.empty`."""
    size = int(count) * np.dtype(dtype).itemsize
    if size < LARGE_BYTES or not (newest := _pools[-1:]):
        return np.empty(count, dtype)
    size = 1 << size.bit_length()
    idle = newest[0][size]
    try:
        memory = idle.pop()
    except IndexError:
        memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    array = np.frombuffer(memory, dtype, count)
    weakref.finalize(array, idle.append, memory)
    return array


@contextmanager
def reusing_buffers() -> Iterator[None]:
    """Within the block, in any thread, a buffer is handed out again once nothing refers to it."""
    _pools.append(defaultdict(list))
    try:
        yield
    finally:
        _pools.pop()
