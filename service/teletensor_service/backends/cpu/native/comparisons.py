"""Comparing vectors in kernels, and making a function of vectors from a formula over `Lanes`."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .lanes import Lanes, select

_INDEX = ir.IntType(64)


def vector_function(formula: Callable[..., Lanes]) -> Any:
    """The formula as a function for kernels. It takes a tuple of equal vectors, and gives one."""

    def typed(typing: Any, vectors: Any) -> Any:
        def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
            values = (builder.extract_value(args[0], number) for number in range(len(vectors)))
            is_signed = getattr(vectors[0].loaded, "signed", True)
            return formula(*(Lanes(builder, each, is_signed=is_signed) for each in values)).value

        return vectors[0](vectors), emit

    return intrinsic(typed)


smaller = vector_function(lambda a, b: select(b < a, b, a))
# Called with (counts, a, b). It adds one to the lanes of `counts` where `a` is less than `b`.
count_less = vector_function(lambda counts, a, b: counts - select(a < b, a.like(-1), 0))


@intrinsic
def lanes_between(typing: Any, vector: Any, low: Any, high: Any) -> Any:
    """A bit for each lane of signed integers that lies from `low` to `high`, both included."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        values, least, most = (Lanes(builder, each) for each in args)
        is_inside = (values >= least) & (values <= most)
        return builder.zext(builder.bitcast(is_inside.value, ir.IntType(vector.lanes)), _INDEX)

    return types.int64(vector, low, high), emit


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The number of the lowest bit that is set."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit
