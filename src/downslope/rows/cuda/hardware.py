"""Two things that Python has no spelling for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.cuda.extending import intrinsic


def _prefetch(_context: Any, array: Any, offset: Any) -> Any:
    """Start loading the memory `offset` bytes into `array` into the card's L2 cache."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        word = ir.IntType(64)
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.add(builder.ptrtoint(data, word), arguments[1])
        kind = ir.FunctionType(ir.VoidType(), [word])
        builder.asm(kind, "prefetch.L2 [$0];", "l", [address], side_effect=True)

    return types.void(array, types.int64), generate


def _opaque(_context: Any, _value: Any) -> Any:
    """The same integer, hidden from the optimiser.

    A loop that tests it is not unrolled. Unrolling loops of unknown length, with their remainders,
    takes more registers than a thread has.
    """

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(64), [ir.IntType(64)])
        return builder.asm(kind, "mov.b64 $0, $1;", "=l,l", arguments, side_effect=True)

    return types.int64(types.int64), generate


opaque = intrinsic(_opaque)
prefetch = intrinsic(_prefetch)
