"""Packing the sides of int8_matmul, in the order and the range that the instruction takes.

Shifting a side's bytes shifts its zero points alike. Those stay out of the loop over the terms,
since for a row `a` and a column `b`

    sum((a - a_zero) * (b - b_zero)) = sum(a * b) - a_zero * sum(b) - sum(a - a_zero) * b_zero

A packed row is `a_zero`, `sum(a - a_zero)`, and then a word for each group of terms. A panel is
WIDTH columns: their bytes side by side for one group after another, and then a tail. That has each
`sum(b)`, and says whether the panel is for the instruction of small weights. Both sides pad their
terms with zeros, to a multiple of four.
"""

from typing import Annotated, Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from teletensor.spec.dtypes import int32, uint8

from ...native.arithmetic import total
from ...native.atomics import stack_words
from ...native.compiler import inlined, native
from ...native.pointers import Pointer, PointerType, address_of, lanes_of, pointer_to, read, write
from ...native.target import VECTOR_BYTES, VECTOR_REGISTERS
from ...native.vectors import Emitter, VectorType, shuffle
from .instructions import DOT, MOST_SMALL, SMALL_DOT, each_instruction

Bytes = Annotated[Pointer, uint8]
Sums = Annotated[Pointer, int32]
# (its first byte, the step to the next term, the step to the next column)
Matrix = tuple[Bytes, int, int]
BYTES, SUMS = PointerType("uint8"), PointerType("int32")

LANES, PANEL_VECTORS = lanes_of(int32), 3 if VECTOR_REGISTERS == 32 else 2
WIDTH = PANEL_VECTORS * LANES
# The words of a packed row.
ZERO, TOTAL, GROUPS = range(3)
# The word of a panel's tail that follows the sums.
IS_SMALL = WIDTH
# Flipping this bit adds 128 to a signed byte, or subtracts it from an unsigned one.
SIGN_BIT = 0x80

_GROUP, _LEFT_OFFSET, _HAS_SMALL_DOT = DOT.terms, DOT.left_offset, SMALL_DOT is not None
# A stage holds four terms of a panel, which is also more than a vector.
_STAGE_WORDS = 4 * WIDTH // 8
_BYTE, _INDEX = ir.IntType(8), ir.IntType(64)


@inlined
def padded(terms: int) -> int:
    return terms + -terms % 4


@inlined
def row_words(terms: int) -> int:
    """The step from one packed row to the next. A row is packed in whole vectors."""
    return GROUPS + (terms + -terms % VECTOR_BYTES) // _GROUP


@inlined
def panel_bytes(terms: int) -> int:
    """A whole vector holds IS_SMALL, so that the next panel is aligned."""
    return padded(terms) * WIDTH + 4 * WIDTH + VECTOR_BYTES


@inlined
def panel_tail(panel: Bytes, terms: int) -> Any:
    return pointer_to("int32", address_of(panel + padded(terms) * WIDTH))


def _bytes_of(builder: ir.IRBuilder, number: Any, count: int) -> Any:
    byte, empty = builder.trunc(number, _BYTE), ir.VectorType(_BYTE, count)(None)
    return shuffle(builder, builder.insert_element(empty, byte, _INDEX(0)), empty, [0] * count)


@intrinsic
def _pack_vectors(typing: Any, packed: Any, row: Any, terms: Any, flip: Any, is_small: Any) -> Any:
    """Pack whole vectors of a row's bytes. The result's lanes add up to their sum."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        packed, row, terms, flip, is_small = args
        emit, words = Emitter(builder, SUMS), ir.VectorType(ir.IntType(32), LANES)
        sums = emit.cell(words(None))
        for dot in each_instruction(builder, is_small):
            count = dot.terms * LANES
            flips = _bytes_of(builder, flip, count)
            with cgutils.for_range_slice(builder, _INDEX(0), terms, _INDEX(count)) as (term, _):
                values = builder.xor(read(builder, BYTES, builder.gep(row, [term]), count), flips)
                wide = builder.zext(values, ir.VectorType(ir.IntType(32 // dot.terms), count))
                groups, at = builder.bitcast(wide, words), builder.udiv(term, _INDEX(dot.terms))
                emit.store(groups, builder.gep(packed, [at]))
                builder.store(dot.emit(builder, builder.load(sums), groups, flips.type(1)), sums)
        return builder.load(sums)

    return VectorType(SUMS)(SUMS, BYTES, types.int64, types.int64, types.int64), generate


@native
def pack_row(packed: Sums, row: Bytes, terms: int, zero: int, flip: int, is_small: int) -> None:
    """`flip` makes the row's bytes unsigned, and the byte `zero` too."""
    packed[ZERO] = zero = (zero ^ flip) - _LEFT_OFFSET
    whole, flip = terms - terms % VECTOR_BYTES, flip ^ _LEFT_OFFSET
    sums = _pack_vectors(packed + GROUPS, row, whole, flip, is_small)
    if whole < terms:
        stage = pointer_to("uint8", address_of(stack_words(_STAGE_WORDS)))
        for i in range(VECTOR_BYTES):
            stage[i] = row[whole + i] if whole + i < terms else flip
        rest = packed + (GROUPS + whole // (4 if is_small else _GROUP))
        sums = sums + _pack_vectors(rest, stage, VECTOR_BYTES, flip, is_small)
    packed[TOTAL] = total(sums) - terms * zero


def _interleaved(builder: ir.IRBuilder, rows: list[Any]) -> Any:
    """The first lane of each of 1, 2 or 4 vectors, then the second of each, and so on."""
    while half := len(rows) // 2:
        size = rows[0].type.count
        picks = [lane + side for lane in range(size) for side in (0, size)]
        rows = [shuffle(builder, rows[i], rows[i + half], picks) for i in range(half)]
    return rows[0]


@intrinsic
def _pack_terms(
    typing: Any, pointers: Any, pitch: Any, terms: Any, flip: Any, is_small: Any
) -> Any:
    """Pack a multiple of four terms of WIDTH columns, and add each column's total to the tail.

    `pointers` is (the target, the panel's tail, the source).
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        (packed, tail, source), emit = (
            cgutils.unpack_tuple(builder, args[0]),
            Emitter(builder, SUMS),
        )
        pitch, terms, flip, is_small = args[1:]
        totals = [emit.cell(emit.load(tail, v)) for v in range(PANEL_VECTORS)]
        for dot in each_instruction(builder, is_small):
            count, step = dot.terms * LANES, _INDEX(dot.terms)
            flips = _bytes_of(builder, flip, count)
            ones = emit.load(tail).type(sum(1 << bit for bit in range(0, 32, 32 // dot.terms)))
            with cgutils.for_range_slice(builder, _INDEX(0), terms, step) as (first, _):
                group = [builder.add(first, _INDEX(term)) for term in range(dot.terms)]
                rows = [builder.gep(source, [builder.mul(term, pitch)]) for term in group]
                target = builder.gep(packed, [builder.mul(first, _INDEX(WIDTH))])
                for v, sums in enumerate(totals):
                    places = [builder.gep(row, [_INDEX(v * LANES)]) for row in rows]
                    values = [read(builder, BYTES, each, LANES) for each in places]
                    signed = builder.xor(_interleaved(builder, values), flips)
                    write(builder, BYTES, builder.gep(target, [_INDEX(v * count)]), signed)
                    builder.store(dot.emit(builder, builder.load(sums), ones, signed), sums)
        for v, sums in enumerate(totals):
            emit.store(builder.load(sums), tail, v)

    return types.none(pointers, *[types.int64] * 4), generate


@native
def has_small_weights(right: Matrix, terms: int, columns: int, flip: int) -> int:
    """1 if these columns suit the instruction for small weights, and else 0."""
    source, term_step, column_step = right
    for term in range(terms if _HAS_SMALL_DOT else 0):
        for i in range(columns):
            unsigned = source[term * term_step + i * column_step] ^ flip ^ SIGN_BIT
            if abs(unsigned - SIGN_BIT) > MOST_SMALL:
                return 0
    return int(_HAS_SMALL_DOT)


@native
def pack_panel(
    panel: Bytes, right: Matrix, terms: int, columns: int, flip: int, is_small: int
) -> None:
    """`flip` makes the bytes signed. Columns past the last are zeros."""
    (source, term_step, column_step), tail = right, panel_tail(panel, terms)
    for i in range(WIDTH):
        tail[i] = 0
    tail[IS_SMALL] = is_small
    whole = terms - terms % 4 if columns == WIDTH and column_step == 1 else 0
    _pack_terms((panel, tail, source), term_step, whole, flip, is_small)
    stage = pointer_to("uint8", address_of(stack_words(_STAGE_WORDS)))
    for first in range(whole, terms, 4):
        for i in range(4 * WIDTH):
            stage[i] = flip
        for term in range(min(4, terms - first)):
            row = source + (first + term) * term_step
            for i in range(columns):
                stage[term * WIDTH + i] = row[i * column_step]
        _pack_terms((panel + first * WIDTH, tail, stage), WIDTH, 4, flip, is_small)
