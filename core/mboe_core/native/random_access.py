"""Asking for memory before it is needed.

Looking up many numbers in a sorted array that is larger than the processor's cache.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mboe_core.native.jit import Array, kernel
from mboe_core.native.strings import readonly

if TYPE_CHECKING:

    def prefetch(array: Array, at: Any) -> None: ...

else:

    @intrinsic
    def prefetch(_: Any, array: types.Array, at: types.Integer) -> Any:
        """Start loading item `at` of a contiguous array into the cache. It is only a hint, so any `at` is safe."""

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            data = context.make_array(array)(context, builder, arguments[0]).data
            address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
            form = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
            hint = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], form)
            for_reading, in_every_cache, as_data = map(cgutils.int32_t, (0, 3, 1))
            builder.call(hint, [address, for_reading, in_every_cache, as_data])

        return types.void(array, types.int64), generate


_BLOCK = 256


@kernel
def _bisect(ordered: Array, wanted: Array, out: Array) -> None:
    """A block of searches takes each step together, so that their waits for memory overlap."""
    for start in range(0, len(wanted), _BLOCK):
        values = wanted[start : start + _BLOCK]
        places = out[start : start + _BLOCK]
        span = len(ordered)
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
