"""Rows as plain arrays, with grouping. A step of polars costs more than a whole sentence should."""

import numpy as np

from mboe_annotate.distinct import first_places
from mboe_core.mapped import Array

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
