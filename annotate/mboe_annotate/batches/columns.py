"""Group and look up the values of plain numpy columns.

The linkers use these in place of polars, in which one operation costs more than linking a whole sentence should.
Everything rests on `first_indexes`, which finds equal values with a hash table and so needs no sort.

A *group* is a set of rows with equal values. Its id is the index of its first row, so `[7, 3, 7]` has the groups
`[0, 1, 0]`.
"""

import numpy as np

from mboe_core.arrays import Array
from mboe_core.native.hashing import MULTIPLIER
from mboe_core.native.jit import kernel
from mboe_core.native.strings import readonly

_SLOTS_PER_VALUE = 4


@kernel
def _fill_first_indexes(values: Array, bounds: Array, table: Array, out: Array) -> None:
    """Write the result of `first_indexes` to `out`.

    `table` is a hash table with linear probing. It holds indexes into `values`, and starts filled with -1. It is not
    cleared between runs: an index below the run's start is an earlier run's, and counts as a free slot.
    """
    for run in range(len(bounds) - 1):
        start = bounds[run]
        stop = bounds[run + 1]
        # A short run uses only the head of the table, which stays in the cache.
        slot_count = np.uint64(_SLOTS_PER_VALUE * (stop - start))
        for i in range(start, stop):
            hash32 = np.uint64(values[i]) * MULTIPLIER >> np.uint64(32)  # Fibonacci hashing
            slot = hash32 * slot_count >> np.uint64(32)  # scales the hash to the slots, without a division
            while table[slot] >= start and values[table[slot]] != values[i]:
                slot += np.uint64(1)
            first = table[slot] if table[slot] >= start else i
            out[i] = first
            table[slot] = first


def first_indexes(values: Array, bounds: Array) -> Array:
    """Return, for each value, the index in `values` of the first equal value in the same run.

    Run `r` is `values[bounds[r]:bounds[r + 1]]`.
    """
    longest_run = np.maximum.reduce(bounds[1:] - bounds[:-1], initial=0)
    # Probing does not wrap round, so the table has one more slot for each value to overflow into.
    table = np.full((_SLOTS_PER_VALUE + 1) * longest_run, -1, np.int32)
    out = np.empty(len(values), np.int32)
    # Inputs are always passed read-only, so that numba compiles the kernel only once for each type.
    _fill_first_indexes(readonly(values), readonly(bounds), table, out)
    return out


# A large odd number. The product wraps round in 64 bits, so different pairs are very unlikely to share a hash.
_PAIR_MULTIPLIER = np.int64(0x1E3779B97F4A7C15)


def hash_pairs(first: Array, second: Array) -> Array:
    """Return one int64 hash for each pair of integers `(first[i], second[i])`, to group or look up by both."""
    return np.asarray(first.astype(np.int64) * _PAIR_MULTIPLIER + second.astype(np.int64, copy=False))


def groups_of(values: Array) -> Array:
    """Return each row's group id, which is the index of the first row that has its value."""
    return first_indexes(values.astype(np.int64, copy=False), np.array([0, len(values)]))


def indexes_in(known: Array, wanted: Array) -> Array:
    """Return the first index of each `wanted` value in `known`, or `len(known)` if it is missing."""
    groups = groups_of(np.concatenate([known, wanted]))
    # A value that `known` lacks first occurs among `wanted`, so its group id is at least `len(known)`.
    return np.asarray(np.minimum(groups[len(known) :], len(known)))


def within_spans(odds: Array, span: Array) -> Array:
    """Turn odds into probabilities within each numbered span, which also has the choice of no link, with odds of 1."""
    return np.asarray(odds / (1 + np.bincount(span, odds))[span])
