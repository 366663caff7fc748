"""Asking for memory before it is needed."""

from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mboe_core.native.jit import Array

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
