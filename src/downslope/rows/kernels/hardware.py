"""What Python has no spelling for: aligned arrays, and two instructions."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from downslope.arrays import Floats

# The numbers in a cache line.
LINE = 8


def aligned_zeros(*shape: int) -> Floats:
    """An array that starts on a cache line. Vector loads that straddle two cost a third more."""
    size = math.prod(shape)
    memory = np.zeros(size + LINE)
    start = -memory.ctypes.data // memory.itemsize % LINE
    return memory[start : start + size].reshape(shape)


def _prefetch(_context: Any, array: Any, offset: Any) -> Any:
    """Start loading the cache line `offset` bytes into `array`. Any address is harmless."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.gep(builder.bitcast(data, cgutils.voidptr_t), [arguments[1]])
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep_close, is_data = word(0), word(3), word(1)
        builder.call(function, [address, for_reading, keep_close, is_data])

    return types.void(array, types.intp), generate


def _fused_multiply_add(_context: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, rounded once."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return types.float64(types.float64, types.float64, types.float64), generate


prefetch = intrinsic(_prefetch)
fused_multiply_add = intrinsic(_fused_multiply_add)
