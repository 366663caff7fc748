"""Large arrays of counts or scores, with an entry for each phrase or entity of a wiki, written at random indexes."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import numpy.typing as npt

from mboe_core.arrays import mapped_zeros
from mboe_core.native.jit import Array, kernel
from mboe_core.native.random_access import prefetch
from mboe_core.native.strings import readonly

_INDEXES_AHEAD = 32  # how far ahead the counts are prefetched
_spare = threading.local()  # `zeros` is the array that `borrowed_zeros` keeps for the thread


@kernel
def _add_at(counts: Array, indexes: Array, amount: int) -> None:
    for at, index in enumerate(indexes):
        prefetch(counts, indexes[min(at + _INDEXES_AHEAD, len(indexes) - 1)])
        counts[index] += amount


def add_at(counts: Array, indexes: Array, amount: int = 1) -> None:
    """Add `amount` to `counts` at each index, once for each repeat. This is `np.add.at`, faster and without the GIL."""
    _add_at(counts, readonly(indexes), amount)  # always read-only, so that numba compiles fewer variants


@contextmanager
def counting_into(folder: Path, sizes: dict[str, int], memory: int) -> Iterator[dict[str, Array]]:
    """Yield zeroed int32 arrays with these names and sizes, which end up as raw files of those names in `folder`.

    If together they fit in `memory` bytes, they are kept in RAM and written at the end, because the system would write
    a mapped file's pages out again and again during the counting. Otherwise they are memory-mapped.
    """
    needed_bytes = np.dtype(np.int32).itemsize * sum(sizes.values())
    if needed_bytes > memory:
        yield {name: mapped_zeros(folder / name, size, np.int32) for name, size in sizes.items()}
        return
    arrays = {name: np.zeros(size, np.int32) for name, size in sizes.items()}
    yield arrays
    for name, array in arrays.items():
        (folder / name).write_bytes(array.data)


@contextmanager
def borrowed_zeros(size: int, dtype: npt.DTypeLike) -> Iterator[Array]:
    """Lend a scratch array of `size` zeros, of an 8-byte `dtype`. The caller must set it back to zeros.

    Each thread reuses one array, so that a short text does not pay for zeroing an array of the wiki's size.
    """
    # The array is taken out while it is lent, so that a nested call gets another.
    zeros = vars(_spare).pop("zeros", None)
    if zeros is None or len(zeros) < size:
        zeros = np.zeros(size, np.uint64)
    yield zeros[:size].view(dtype)
    # This line is skipped if the caller raised an error, since the array may then hold more than zeros.
    _spare.zeros = zeros
