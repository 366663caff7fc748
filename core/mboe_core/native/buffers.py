"""Room for what a kernel writes, which is sized for the worst case and then mostly left untouched.

NumPy would ask for huge pages, and the system would clear megabytes of each such buffer for every batch.
"""

import mmap
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import numpy.typing as npt

from mboe_core.mapped import Array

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
