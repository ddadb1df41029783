"""Explicit vector instructions, one register wide, which LLVM maps to the target's own."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from .pointers import PointerType, emit_prefetch, read, write

_WORD, _INDEX = ir.IntType(32), ir.IntType(64)
TRANSPOSE_SIDE = 8


class VectorType(types.Type):
    def __init__(self, pointer: PointerType) -> None:
        self.loaded, self.lanes = pointer.loaded, pointer.lanes
        super().__init__(f"Vector[{self.loaded} x {self.lanes}]")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        element = manager.lookup(kind.loaded).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.lanes))


def shuffle(builder: ir.IRBuilder, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_WORD, len(picks))(picks))


class Emitter:
    """Emits vector code for one kind of pointer. `vector` counts whole vectors past an address."""

    def __init__(self, builder: ir.IRBuilder, kind: PointerType) -> None:
        self.builder, self.kind, self.lanes = builder, kind, kind.lanes
        self._is_float = isinstance(kind.loaded, types.Float)

    def load(self, address: Any, vector: int = 0) -> Any:
        return read(self.builder, self.kind, self._at(address, vector), self.lanes)

    def splat(self, address: Any, vector: int = 0) -> Any:
        value = read(self.builder, self.kind, self._at(address, vector))
        first = ir.VectorType(value.type, self.lanes)(None)
        first = self.builder.insert_element(first, value, _WORD(0))
        return shuffle(self.builder, first, first, [0] * self.lanes)

    def store(self, value: Any, address: Any, vector: int = 0) -> None:
        write(self.builder, self.kind, self._at(address, vector), value)

    def prefetch(self, address: Any, vector: int) -> None:
        emit_prefetch(self.builder, self._at(address, vector))

    def add(self, a: Any, b: Any) -> Any:
        """`contract` lets LLVM fuse a product into the sum, and change nothing else."""
        builder = self.builder
        return builder.fadd(a, b, flags=["contract"]) if self._is_float else builder.add(a, b)

    def multiply(self, a: Any, b: Any) -> Any:
        builder = self.builder
        return builder.fmul(a, b, flags=["contract"]) if self._is_float else builder.mul(a, b)

    def cell(self, value: Any) -> Any:
        """A variable, which LLVM keeps in a register."""
        return cgutils.alloca_once_value(self.builder, value)

    def accumulate(self, cell: Any, value: Any) -> None:
        self.builder.store(self.add(self.builder.load(cell), value), cell)

    def _at(self, address: Any, vector: int) -> Any:
        return self.builder.gep(address, [_INDEX(vector * self.lanes)])


@intrinsic
def load(typing: Any, pointer: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return read(builder, pointer, args[0], pointer.lanes)

    return VectorType(pointer)(pointer), emit


@intrinsic(prefer_literal=True)
def gather_vectors(typing: Any, target: Any, source: Any, step: Any, count: Any) -> Any:
    """target[i] = source[i * step], for a small constant `step` and at least a vector of i.

    It loads whole vectors and picks from them, but reads nothing past the last element it needs.
    """
    if not isinstance(step, types.IntegerLiteral):
        return None
    lanes = source.lanes
    wanted = range(0, lanes * step.literal_value, step.literal_value)
    starts = [min(start, wanted[-1] + 1 - lanes) for start in range(0, wanted[-1] + 1, lanes)]

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        last = builder.sub(args[3], _INDEX(lanes))
        with cgutils.for_range_slice(builder, _INDEX(0), args[3], _INDEX(lanes)) as (i, _):
            at = builder.select(builder.icmp_signed("<", i, last), i, last)
            first = builder.gep(args[1], [builder.mul(at, _INDEX(step.literal_value))])
            picked = None
            for start in starts:
                loaded = read(builder, source, builder.gep(first, [_INDEX(start)]), lanes)
                picks = [
                    lanes + index - start if 0 <= index - start < lanes else lane
                    for lane, index in enumerate(wanted)
                ]
                picked = shuffle(builder, picked or loaded, loaded, picks)
            write(builder, target, builder.gep(args[0], [at]), picked)

    return types.none(target, source, step, types.int64), emit


@intrinsic
def splat(typing: Any, pointer: Any) -> Any:
    """The element at `pointer`, in every lane."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return Emitter(builder, pointer).splat(args[0])

    return VectorType(pointer)(pointer), emit


@intrinsic
def store_zeros(typing: Any, pointer: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        write(builder, pointer, args[0], context.get_constant_null(VectorType(pointer)))

    return types.none(pointer), emit


@intrinsic
def store(typing: Any, pointer: Any, vector: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        write(builder, pointer, *args)

    return types.none(pointer, vector), emit


@intrinsic
def store_pairs(typing: Any, pointer: Any, first: Any, second: Any) -> Any:
    """Store two vectors' lanes in turn: first[0], second[0], first[1] and so on."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        picks = [lane + side for lane in range(first.lanes) for side in (0, first.lanes)]
        write(builder, pointer, args[0], shuffle(builder, args[1], args[2], picks))

    return types.none(pointer, first, second), emit


@intrinsic
def stream(typing: Any, pointer: Any, vector: Any) -> Any:
    """Store around the cache. `pointer` must be aligned to the size of what is stored."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        instruction = write(builder, pointer, *args)
        instruction.align = pointer.lanes * pointer.itemsize
        instruction.set_metadata("nontemporal", builder.module.add_metadata([_WORD(1)]))

    return types.none(pointer, vector), emit


def _bound(builder: ir.IRBuilder, element: Any, value: Any, beyond: str, bound: Any) -> Any:
    """`bound` where it is NaN or `value` lies beyond it, else `value`."""
    if isinstance(element, types.Float):
        is_nan = builder.fcmp_unordered("uno", bound, bound)
        binds = builder.or_(builder.fcmp_ordered(beyond, value, bound), is_nan)
    else:
        compare = builder.icmp_signed if element.signed else builder.icmp_unsigned
        binds = compare(beyond, value, bound)
    return builder.select(binds, bound, value)


@intrinsic
def bounded(typing: Any, value: Any, low: Any, high: Any) -> Any:
    """min(max(value, low), high) for numbers or vectors, where any NaN gives NaN."""
    element = getattr(value, "loaded", value)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return _bound(
            builder, element, _bound(builder, element, args[0], "<", args[1]), ">", args[2]
        )

    return value(value, value, value), emit


@intrinsic
def greater_of(typing: Any, a: Any, b: Any) -> Any:
    """For numbers or vectors, where any NaN gives NaN."""
    element = getattr(a, "loaded", a)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return _bound(builder, element, args[0], "<", args[1])

    return a(a, a), emit


@intrinsic
def reversed_if(typing: Any, value: Any, flag: Any) -> Any:
    """If `flag` is 1, maps numbers or vectors so that their order turns round. It undoes itself."""
    element = getattr(value, "loaded", value)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        word = ir.IntType(element.bitwidth)
        # A float's sign is inverted, and every bit of an integer.
        flipped = -(2 ** (word.width - 1)) if isinstance(element, types.Float) else -1
        mask = builder.select(builder.icmp_signed("!=", args[1], _INDEX(0)), word(flipped), word(0))
        if isinstance(value, VectorType):
            mask = builder.insert_element(ir.VectorType(word, value.lanes)(None), mask, _WORD(0))
            mask = shuffle(builder, mask, mask, [0] * value.lanes)
        bits = builder.xor(builder.bitcast(args[0], mask.type), mask)
        return builder.bitcast(bits, args[0].type)

    return value(value, types.int64), emit


@intrinsic
def transpose_square(typing: Any, target: Any, pitch: Any, source: Any, source_pitch: Any) -> Any:
    """target[r * pitch + c] = source[c * source_pitch + r], for r and c below TRANSPOSE_SIDE."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        def row(base: Any, step: Any, number: int) -> Any:
            return builder.gep(base, [builder.mul(step, _INDEX(number))])

        side = TRANSPOSE_SIDE
        rows = [read(builder, source, row(args[2], args[3], r), side) for r in range(side)]
        # Swap the off-diagonal blocks of every square of side 8, then of side 4, then of side 2.
        for block in (4, 2, 1):
            upper = [i + (side - block) * bool(i & block) for i in range(side)]
            for r in (r for r in range(side) if not r & block):
                pair = rows[r], rows[r + block]
                rows[r] = shuffle(builder, *pair, upper)
                rows[r + block] = shuffle(builder, *pair, [i + block for i in upper])
        for r in range(side):
            write(builder, target, row(args[0], args[1], r), rows[r])

    return types.none(target, types.int64, source, types.int64), emit
