"""The pages that each article links to most."""

import numpy as np

from mboe_core.native.hashing import scramble, signed
from mboe_core.native.jit import Array, kernel, routine
from mboe_core.native.strings import readonly

KEPT = 12


@routine
def count_targets(source: int, targets: Array, slots: Array, counts: Array) -> None:
    """Give the first link to each target the number of links to it, and the later ones 0."""
    slots[:] = -1
    for at, target in enumerate(targets):
        if target >= 0 and target != source:
            slot = signed((scramble(np.uint64(target)) >> np.uint64(32)) * np.uint64(len(slots)) >> np.uint64(32))
            while slots[slot] >= 0 and targets[slots[slot]] != target:
                slot = slot + 1 if slot + 1 < len(slots) else 0
            slots[slot] = at if slots[slot] < 0 else slots[slot]
            counts[slots[slot]] += 1


@kernel
def _choose(sources: Array, targets: Array, slots: Array, counts: Array, out: Array) -> int:
    first = total = 0
    while first < len(sources):
        last = first + 1
        while last < len(sources) and sources[last] == sources[first]:
            last += 1
        count_targets(sources[first], targets[first:last], slots[: 2 * (last - first)], counts[first:last])
        for _ in range(KEPT):
            best = first
            for at in range(first, last):
                best = at if counts[at] > counts[best] else best
            if not counts[best]:
                break
            out[total], total, counts[best] = best, total + 1, 0
        first = last
    return total


def most_linked(sources: Array, targets: Array) -> Array:
    """The positions of up to KEPT links of each source: its most frequent targets, and among equals the earliest.

    A source's links are together, and a missing target is -1.
    """
    slots, counts, out = np.empty(2 * len(sources), np.int32), np.zeros(len(sources), np.int32), np.empty_like(sources)
    return out[: _choose(readonly(sources), readonly(targets), slots, counts, out)]
