"""Finding the repeats within each of many short runs of numbers."""

import numpy as np

from mboe_core.native.hashing import MULTIPLIER
from mboe_core.native.jit import Array, kernel
from mboe_core.native.strings import readonly

_SLOTS_PER_VALUE = 4


@kernel
def _first_places(values: Array, bounds: Array, table: Array, out: Array) -> None:
    for run in range(len(bounds) - 1):
        start, stop = bounds[run], bounds[run + 1]
        # A short run keeps to the head of the table, which stays in the cache. Earlier runs' entries count as free.
        slots = np.uint64(_SLOTS_PER_VALUE * (stop - start))
        for at in range(start, stop):
            slot = (np.uint64(values[at]) * MULTIPLIER >> np.uint64(32)) * slots >> np.uint64(32)
            while table[slot] >= start and values[table[slot]] != values[at]:
                slot += np.uint64(1)
            out[at] = table[slot] = table[slot] if table[slot] >= start else at


def first_places(values: Array, bounds: Array) -> Array:
    """For each value, where it first comes in its run. Run `r` is from `bounds[r]` to `bounds[r + 1]`."""
    table = np.full((_SLOTS_PER_VALUE + 1) * np.maximum.reduce(bounds[1:] - bounds[:-1], initial=0), -1, np.int32)
    out = np.empty(len(values), np.int32)
    _first_places(readonly(values), readonly(bounds), table, out)
    return out
