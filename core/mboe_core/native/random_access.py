"""Hiding memory latency in arrays larger than the processor's cache: prefetching, and batched binary search."""

from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mboe_core.native.jit import Array, kernel
from mboe_core.native.strings import readonly

if TYPE_CHECKING:

    def prefetch(array: Array, index: Any) -> None: ...

else:

    @intrinsic
    def prefetch(_: Any, array: types.Array, index: types.Integer) -> Any:
        """Start loading `array[index]` into the processor's cache. It is only a hint, so any index is safe.

        The array must be contiguous. This is a numba intrinsic: it receives the arguments' types, and returns the
        signature and the function that generates the code.
        """

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            """Emit the LLVM instructions that compute the element's address and call `llvm.prefetch` on it."""
            data = context.make_array(array)(context, builder, arguments[0]).data
            address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
            function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
            llvm_prefetch = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], function_type)
            # These are the values of its three options: read or write, cache locality, and data or instruction.
            for_reading, in_every_cache, as_data = map(cgutils.int32_t, (0, 3, 1))
            builder.call(llvm_prefetch, [address, for_reading, in_every_cache, as_data])

        return types.void(array, types.int64), generate


_SEARCHES_PER_BLOCK = 256


@kernel
def _bisect(ordered: Array, wanted: Array, out: Array) -> None:
    """Binary-search `ordered` for each of `wanted`, and write the positions to `out`, which must start as zeros.

    A block of searches takes each halving step together, so that their cache misses overlap. The answer of search
    `i` always lies in `lows[i]:lows[i] + remaining`, and `lows` is a view of `out`.
    """
    for start in range(0, len(wanted), _SEARCHES_PER_BLOCK):
        values = wanted[start : start + _SEARCHES_PER_BLOCK]
        lows = out[start : start + _SEARCHES_PER_BLOCK]
        remaining = len(ordered)
        while remaining > 1:
            half = remaining // 2
            for index in range(len(values)):
                # Multiplying by the comparison moves to the upper half without a branch.
                # The unsigned index spares numba its test for a negative one.
                lows[index] += half * (ordered[np.uint64(lows[index] + half - 1)] < values[index])
            remaining -= half


def clipped_searchsorted(ordered: Array, wanted: Array) -> Array:
    """Return `np.searchsorted(ordered, wanted)`, except that a value past the end gets the last position.

    So, unless `ordered` is empty, every result is a valid index into it.
    """
    out = np.zeros(len(wanted), np.int64)
    # Inputs are always passed read-only, so that numba compiles the kernel for that case alone.
    _bisect(readonly(ordered), readonly(np.ascontiguousarray(wanted, ordered.dtype)), out)
    return out
