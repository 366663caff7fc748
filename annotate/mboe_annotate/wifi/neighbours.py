"""How often each word stands beside a link to each entity, for a wiki with too many such pairs to hash.

A pair is one number in a sorted array: 40 bits of its hash, and then its count.
"""

from pathlib import Path

import numpy as np

from mboe_core import arrays
from mboe_core.native.jit import Array, kernel
from mboe_core.native.random_access import nearest_places

_COUNT = np.uint64((1 << 24) - 1)


@kernel
def _count_runs(hashes: Array) -> int:
    """Write the pairs over the head of their sorted hashes, and return how many there are."""
    total = 0
    for at in range(len(hashes)):
        pair = hashes[at] & ~_COUNT
        if not total or pair != hashes[total - 1] & ~_COUNT:
            hashes[total] = pair
            total += 1
        hashes[total - 1] += np.uint64(hashes[total - 1] & _COUNT < _COUNT)
    return total


def count_pairs(path: Path) -> None:
    """Turn a file of hashes into one of pairs. It ends with a pair that counts nothing, so it is never empty."""
    hashes = arrays.mapped(path, np.uint64)
    hashes.sort()
    total = _count_runs(hashes)
    del hashes
    with path.open("r+b") as file:
        file.seek(file.truncate(8 * total))
        file.write((~_COUNT).tobytes())


def counts_of(pairs: Array, hashes: Array) -> Array:
    found = pairs[nearest_places(pairs, hashes & ~_COUNT)]
    return np.asarray((found & _COUNT) * (found ^ hashes <= _COUNT))


def add(pairs: Array, hashes: Array, times: int) -> None:
    """Change the counts of pairs that are there."""
    np.add.at(pairs.view(np.int64), nearest_places(pairs, hashes & ~_COUNT), times)
