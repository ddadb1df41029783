"""Vector loads and stores at the edges of a row, which touch nothing outside it."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .compiler import inlined
from .pointers import Pointer, lane_count
from .vectors import VectorType, load, shuffle, store

_WORD, _INDEX = ir.IntType(32), ir.IntType(64)


def _lanes_below(builder: ir.IRBuilder, lanes: int, limit: Any) -> Any:
    for beyond, bound in (("<", _INDEX(0)), (">", _INDEX(lanes))):
        limit = builder.select(builder.icmp_signed(beyond, limit, bound), bound, limit)
    words = ir.VectorType(_WORD, lanes)
    first = builder.insert_element(words(None), builder.trunc(limit, _WORD), _WORD(0))
    limits = shuffle(builder, first, first, [0] * lanes)
    return builder.icmp_signed("<", words([*range(lanes)]), limits)


def _call_masked(builder: ir.IRBuilder, name: str, vector: Any, returned: Any, *args: Any) -> Any:
    kind = f"v{vector.count}{vector.element.intrinsic_name}"
    prototype = ir.FunctionType(returned, [each.type for each in args])
    function = builder.module.declare_intrinsic(f"llvm.masked.{name}.{kind}.p0", fnty=prototype)
    return builder.call(function, args)


@intrinsic
def load_lanes(typing: Any, pointer: Any, first: Any, end: Any, fill: Any) -> Any:
    """Lanes from `first` to before `end` come from memory, and the others from the vector `fill`.

    The pointer may not be to 16-bit floats.
    """

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        before, inside = (_lanes_below(builder, pointer.lanes, each) for each in args[1:3])
        mask, vector = builder.and_(inside, builder.not_(before)), args[3].type
        address = builder.bitcast(args[0], vector.as_pointer())
        return _call_masked(builder, "load", vector, vector, address, _WORD(1), mask, args[3])

    return fill(pointer, types.int64, types.int64, fill), emit


@intrinsic
def _store_lanes(typing: Any, pointer: Any, end: Any, vector: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        mask, kind = _lanes_below(builder, pointer.lanes, args[1]), args[2].type
        address = builder.bitcast(args[0], kind.as_pointer())
        _call_masked(builder, "store", kind, ir.VoidType(), args[2], address, _WORD(1), mask)

    return types.none(pointer, types.int64, vector), emit


@intrinsic
def _even_lanes(typing: Any, low: Any, high: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return shuffle(builder, args[0], args[1], [*range(0, 2 * low.lanes, 2)])

    return low(low, high), emit


@intrinsic
def _load_each_lane(typing: Any, row: Any, start: Any, step: Any, length: Any, fill: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        vector = cgutils.alloca_once_value(builder, args[4])
        for lane in range(row.lanes):
            place = builder.add(args[1], builder.mul(args[2], _INDEX(lane)))
            with builder.if_then(builder.icmp_unsigned("<", place, args[3]), likely=True):
                value = builder.load(builder.gep(args[0], [place]), align=1)
                filled = builder.insert_element(builder.load(vector), value, _WORD(lane))
                builder.store(filled, vector)
        return builder.load(vector)

    return VectorType(row)(row, types.int64, types.int64, types.int64, fill), emit


@intrinsic
def _load_spaced(typing: Any, pointer: Any, step: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        vector = context.get_constant_null(signature.return_type)
        for lane in range(pointer.lanes):
            address = builder.gep(args[0], [builder.mul(args[1], _INDEX(lane))])
            vector = builder.insert_element(vector, builder.load(address, align=1), _WORD(lane))
        return vector

    return VectorType(pointer)(pointer, types.int64), emit


@inlined
def load_every(start: Pointer, step: int) -> Any:
    """Lane i is `start[i * step]`. It may read the whole step after the last lane too."""
    if step > 2:
        return _load_spaced(start, step)
    return load(start) if step == 1 else _even_lanes(load(start), load(start + lane_count(start)))


@inlined
def load_padded(row: Pointer, start: int, step: int, length: int, fill: Any) -> Any:
    """Lane i is `row[start + i * step]`, or that of `fill` where this is not among `length`."""
    at, lanes = row + start, lane_count(row)
    # A longer step than the row might overflow in the product.
    if start >= 0 and start + step * lanes <= length and step <= length:
        return load_every(at, step)
    if step > 2:
        return _load_each_lane(row, start, step, length, fill)
    low = load_lanes(at, -start, length - start, fill)
    if step == 1:
        return low
    return _even_lanes(low, load_lanes(at + lanes, -start - lanes, length - start - lanes, fill))


@inlined
def store_first(target: Pointer, count: int, vector: Any) -> None:
    """Store at most `count` lanes."""
    if count >= lane_count(target):
        store(target, vector)
    else:
        _store_lanes(target, count, vector)
