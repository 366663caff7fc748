"""Looking up many numbers in a sorted array that is larger than the processor's cache."""

import numpy as np

from mboe_core.native.jit import Array, kernel
from mboe_core.native.strings import readonly

_BLOCK = 256


@kernel
def _bisect(ordered: Array, wanted: Array, out: Array) -> None:
    """A block of searches takes each step together, so that their waits for memory overlap."""
    for start in range(0, len(wanted), _BLOCK):
        values, places, span = wanted[start : start + _BLOCK], out[start : start + _BLOCK], len(ordered)
        while span > 1:
            half = span // 2
            for at in range(len(values)):
                places[at] += half * (ordered[np.uint64(places[at] + half - 1)] < values[at])
            span -= half


def nearest_places(ordered: Array, wanted: Array) -> Array:
    """`np.searchsorted`, except that a value past the end gets the last place."""
    out = np.zeros(len(wanted), np.int64)
    _bisect(readonly(ordered), readonly(np.ascontiguousarray(wanted, ordered.dtype)), out)
    return out
