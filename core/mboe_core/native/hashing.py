"""A 64-bit polynomial rolling hash of Unicode code points, for numba kernels.

The *state* is the hash of the code points so far. All arithmetic is unsigned and wraps modulo 2**64, because signed
overflow is undefined in numba.
"""

import numpy as np

from mboe_core.native.jit import routine

MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 divided by the golden ratio
INVERSE = np.uint64(pow(int(MULTIPLIER), -1, 1 << 64))  # multiplying by this undoes a multiplication by MULTIPLIER


@routine
def extend(state: np.uint64, point: int) -> np.uint64:
    """Return the state after one more code point. Adding 1 lets U+0000 change a state of 0 too."""
    return state * MULTIPLIER + np.uint64(point + 1)


@routine
def retract(state: np.uint64, point: int) -> np.uint64:
    """Undo `extend`: return the state as it was before its last code point, `point`, was added."""
    return (state - np.uint64(point + 1)) * INVERSE


@routine
def scramble(state: np.uint64) -> np.uint64:
    """Finalise a state with a one-to-one xorshift-multiply mix, so that any of its bits can index a table."""
    state = (state ^ (state >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    state = (state ^ (state >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return state ^ (state >> np.uint64(32))


@routine
def signed(value: np.integer) -> int:
    """Cast to int64. Numba makes a float of the sum of a signed and an unsigned integer, so indexes are cast first."""
    return np.int64(value)  # type: ignore[return-value]
