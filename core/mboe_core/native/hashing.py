"""A 64-bit polynomial hash of code points. It is unsigned throughout, because signed overflow is undefined in numba."""

import numpy as np

from mboe_core.native.jit import routine

MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
INVERSE = np.uint64(pow(int(MULTIPLIER), -1, 1 << 64))


@routine
def extend(state: np.uint64, point: int) -> np.uint64:
    return state * MULTIPLIER + np.uint64(point + 1)


@routine
def retract(state: np.uint64, point: int) -> np.uint64:
    """The state before `point` extended it."""
    return (state - np.uint64(point + 1)) * INVERSE


@routine
def scramble(state: np.uint64) -> np.uint64:
    """A one-to-one mixing, after which any of the bits can serve as an index."""
    state = (state ^ (state >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    state = (state ^ (state >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return state ^ (state >> np.uint64(32))


@routine
def signed(value: np.integer) -> int:
    """Numba makes a float of a sum of signed and unsigned numbers, so indexes are made signed first."""
    return np.int64(value)  # type: ignore[return-value]
