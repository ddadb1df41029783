"""Arithmetic on vectors in kernels: `+`, `-`, `*`, and the functions here."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable

from . import exponentials
from .lanes import Lanes, select
from .pointers import read, write
from .vectors import VectorType, shuffle

_WORD, _INDEX = ir.IntType(32), ir.IntType(64)


def _define(operation: Callable[[Any, Any], Any]) -> None:
    @type_callable(operation)
    def _type(context: Any) -> Any:
        return lambda a, b: a if isinstance(a, VectorType) and a == b else None

    @lower_builtin(operation, VectorType, VectorType)
    def _emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return operation(*(Lanes(builder, each) for each in args)).value


for _operation in (operator.add, operator.sub, operator.mul):
    _define(_operation)


def _larger(a: Lanes, b: Lanes) -> Lanes:
    return select(b > a, b, a)


def _filled(context: Any, builder: ir.IRBuilder, vector: Any, kind: Any, number: Any) -> Any:
    first = context.get_constant_null(vector)
    value = context.cast(builder, number, kind, vector.loaded)
    first = builder.insert_element(first, value, _WORD(0))
    return shuffle(builder, first, first, [0] * vector.lanes)


def _folded(builder: ir.IRBuilder, vector: Any, combine: Callable[[Lanes, Lanes], Lanes]) -> Any:
    while (half := vector.type.count // 2) >= 1:
        parts = (shuffle(builder, vector, vector, [*range(at, at + half)]) for at in (0, half))
        vector = combine(*(Lanes(builder, each) for each in parts)).value
    return builder.extract_element(vector, _WORD(0))


@intrinsic
def filled(typing: Any, pointer: Any, number: Any) -> Any:
    """`number` in every lane of a vector such as `pointer` loads."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return _filled(context, builder, signature.return_type, number, args[1])

    return VectorType(pointer)(pointer, number), emit


@intrinsic
def larger(typing: Any, a: Any, b: Any) -> Any:
    """A NaN in `b` is passed over."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return _larger(*(Lanes(builder, each) for each in args)).value

    return a(a, b), emit


@intrinsic
def largest(typing: Any, vector: Any) -> Any:
    return vector.loaded(vector), lambda _, builder, __, args: _folded(builder, args[0], _larger)


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    add = operator.add
    return vector.loaded(vector), lambda _, builder, __, args: _folded(builder, args[0], add)


@intrinsic
def exp_of_nonpositive(typing: Any, vector: Any) -> Any:
    """As `exponentials.exp_of_nonpositive`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return exponentials.exp_of_nonpositive(Lanes(builder, args[0])).value

    return vector(vector), emit


def _short_of_a_vector(builder: ir.IRBuilder, pointer: Any, count: Any) -> Any:
    is_short = builder.icmp_signed("<", count, _INDEX(pointer.lanes))
    return builder.if_else(is_short, likely=False)


@intrinsic
def load_part(typing: Any, pointer: Any, count: Any, fill: Any) -> Any:
    """A vector of at most `count` elements. Any further lanes come from the vector `fill`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        address, wanted, filling = args
        result = cgutils.alloca_once_value(builder, filling)
        with _short_of_a_vector(builder, pointer, wanted) as (short, whole):
            with short, cgutils.for_range(builder, wanted) as lane:
                value = read(builder, pointer, builder.gep(address, [lane.index]))
                builder.store(
                    builder.insert_element(builder.load(result), value, lane.index), result
                )
            with whole:
                builder.store(read(builder, pointer, address, pointer.lanes), result)
        return builder.load(result)

    return fill(pointer, types.int64, fill), emit


@intrinsic
def store_part(typing: Any, pointer: Any, count: Any, vector: Any) -> Any:
    """At most `count` lanes."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        address, wanted, values = args
        with _short_of_a_vector(builder, pointer, wanted) as (short, whole):
            with short, cgutils.for_range(builder, wanted) as lane:
                value = builder.extract_element(values, lane.index)
                write(builder, pointer, builder.gep(address, [lane.index]), value)
            with whole:
                write(builder, pointer, address, values)

    return types.none(pointer, types.int64, vector), emit
