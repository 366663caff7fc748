"""Finding the repeats within each of many short runs of numbers.

Rows as plain arrays, with grouping. A step of polars costs more than a whole sentence should.
"""

import numpy as np

from mboe_core.arrays import Array
from mboe_core.native.hashing import MULTIPLIER
from mboe_core.native.jit import kernel
from mboe_core.native.strings import readonly

_SLOTS_PER_VALUE = 4


@kernel
def _first_places(values: Array, bounds: Array, table: Array, out: Array) -> None:
    for run in range(len(bounds) - 1):
        start = bounds[run]
        stop = bounds[run + 1]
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


_MIXER = np.int64(0x1E3779B97F4A7C15)


class Columns(dict[str, Array]):
    """Arrays of one length, by name."""

    @property
    def size(self) -> int:
        return len(next(iter(self.values())))

    def take(self, rows: Array) -> "Columns":
        """By their numbers, or by a mask."""
        rows = rows.nonzero()[0] if rows.dtype == np.bool_ else rows
        return Columns({name: column[rows] for name, column in self.items()})

    @classmethod
    def joined(cls, parts: "list[Columns]") -> "Columns":
        if len(parts) == 1:
            return parts[0]
        return cls({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def paired(first: Array, second: Array) -> Array:
    """A hash of each pair of whole numbers."""
    return np.asarray(first.astype(np.int64) * _MIXER + second.astype(np.int64, copy=False))


def groups_of(values: Array) -> Array:
    """Each row's group, which is the number of the first row that has its value."""
    return first_places(values.astype(np.int64, copy=False), np.array([0, len(values)]))


def heads(groups: Array) -> Array:
    """The first row of each group."""
    return np.asarray((groups == np.arange(len(groups))).nonzero()[0])


def places_in(known: Array, wanted: Array) -> Array:
    """Where each wanted value first is among the known ones. For one that is not, it is their number."""
    return np.asarray(np.minimum(groups_of(np.concatenate([known, wanted]))[len(known) :], len(known)))


def looked_up(known: Array, values: Array, wanted: Array) -> Array:
    """The value of each wanted one, or 0."""
    return np.asarray(np.concatenate([values, np.zeros(1, values.dtype)])[places_in(known, wanted)])


def sum_over(groups: Array, values: Array) -> Array:
    return np.asarray(np.bincount(groups, values)[groups])


def max_over(groups: Array, values: Array) -> Array:
    greatest = values.copy()
    np.maximum.at(greatest, groups, values)
    return np.asarray(greatest[groups])
