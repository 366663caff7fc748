"""Arrays of a wiki's size that are written at random places."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import numpy.typing as npt

from mboe_core.arrays import mapped_zeros
from mboe_core.native.jit import Array, kernel
from mboe_core.native.strings import readonly

_spare = threading.local()


@kernel
def _add_at(counts: Array, places: Array, amount: int) -> None:
    for place in places:
        counts[place] += amount


def add_at(counts: Array, places: Array, amount: int = 1) -> None:
    """`np.add.at`, faster and without the GIL."""
    _add_at(counts, readonly(places), amount)


@contextmanager
def counting_into(folder: Path, sizes: dict[str, int], memory: int) -> Iterator[dict[str, Array]]:
    """Counters that end up as files of their names. They are in memory until then, if they fit in `memory`.

    The system would write a mapped file's pages out again and again while they are counted in.
    """
    if 4 * sum(sizes.values()) > memory:
        yield {name: mapped_zeros(folder / name, size, np.int32) for name, size in sizes.items()}
        return
    arrays = {name: np.zeros(size, np.int32) for name, size in sizes.items()}
    yield arrays
    for name, array in arrays.items():
        (folder / name).write_bytes(array.data)


@contextmanager
def borrowed_zeros(size: int, dtype: npt.DTypeLike) -> Iterator[Array]:
    """Zeros of 8 bytes each, which the block must leave as it found them. A thread gets the same ones every time."""
    zeros = vars(_spare).pop("zeros", None)
    if zeros is None or len(zeros) < size:
        zeros = np.zeros(size, np.uint64)
    yield zeros[:size].view(dtype)
    # A block that failed may have left something in them, so they are kept only now.
    _spare.zeros = zeros
