"""Count the words beside the links to each entity, for a wiki with too many such pairs for a hash table.

The counts are one sorted array of uint64. Each entry has the top 40 bits of a (word, side, entity) hash, and then a
24-bit count.
"""

from pathlib import Path

import numpy as np

from mboe_core import arrays
from mboe_core.native.jit import Array, kernel
from mboe_core.native.random_access import clipped_searchsorted

_COUNT = np.uint64((1 << 24) - 1)


@kernel
def _count_runs(hashes: Array) -> int:
    """Run-length encode the sorted hashes in place, and return the number of entries now at the array's start.

    A count stops rising at its maximum.
    """
    total = 0
    for at in range(len(hashes)):
        pair = hashes[at] & ~_COUNT
        if not total or pair != hashes[total - 1] & ~_COUNT:
            hashes[total] = pair
            total += 1
        hashes[total - 1] += np.uint64(hashes[total - 1] & _COUNT < _COUNT)
    return total


def count_pairs(path: Path) -> None:
    """Turn a file of hashes into the sorted array of counts, in place.

    A sentinel with a count of 0 ends the array, so that it is never empty.
    """
    hashes = arrays.mapped(path, np.uint64)
    hashes.sort()
    total = _count_runs(hashes)
    del hashes
    with path.open("r+b") as file:
        file.seek(file.truncate(8 * total))
        file.write((~_COUNT).tobytes())


def counts_of(pairs: Array, hashes: Array) -> Array:
    """Return the count of each hash in the array `pairs`, or 0 for one that is not there."""
    found = pairs[clipped_searchsorted(pairs, hashes & ~_COUNT)]
    # The XOR fits in the count's bits only if the top 40 bits match.
    return np.asarray((found & _COUNT) * (found ^ hashes <= _COUNT))


def add(pairs: Array, hashes: Array, times: int) -> None:
    """Add `times` to the count of each hash. Every one must already have an entry in `pairs`."""
    np.add.at(pairs.view(np.int64), clipped_searchsorted(pairs, hashes & ~_COUNT), times)
