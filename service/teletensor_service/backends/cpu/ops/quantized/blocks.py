"""The inner loop of int8_matmul: a block of sums in registers, over packed rows and a panel."""

import math
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ...native.compiler import native
from ...native.pointers import emit_prefetch, read
from ...native.target import VECTOR_REGISTERS
from ...native.vectors import Emitter
from .instructions import SMALL_DOT, DotInstruction, each_instruction
from .packing import (
    BYTES,
    GROUPS,
    IS_SMALL,
    LANES,
    PANEL_VECTORS,
    SUMS,
    TOTAL,
    WIDTH,
    ZERO,
    Bytes,
    Sums,
    padded,
    panel_bytes,
    panel_tail,
    row_words,
)

# A block's sums, the panel's vectors, a word of the left and one product fill the registers. The
# instruction for small weights needs one more.
_ROWS, _SMALL_ROWS = (8, 8) if VECTOR_REGISTERS == 32 else (6, 4)
# Lower blocks, for the rows left over.
_FEW_ROWS = 4, 2, 1
# This many rows are whole blocks for either instruction.
ROW_UNIT = math.lcm(_ROWS, _SMALL_ROWS)

_INDEX = ir.IntType(64)


class _Operands(NamedTuple):
    """Values in LLVM IR. A pitch is the step from one row to the next."""

    out: Any
    out_pitch: Any
    left: Any
    left_pitch: Any
    panel: Any
    # With their padding.
    terms: Any
    tail: Any
    zero_points: Any
    # Each block fetches `share` bytes for each term into the cache, from `ahead` on.
    ahead: Any
    share: Any


def _emit_block(
    builder: ir.IRBuilder, dot: DotInstruction, given: _Operands, first_row: Any, height: int
) -> None:
    emit, vectors, count = Emitter(builder, SUMS), range(PANEL_VECTORS), dot.terms * LANES
    rows = [builder.add(first_row, _INDEX(r)) for r in range(height)]
    outs = [builder.gep(given.out, [builder.mul(r, given.out_pitch)]) for r in rows]
    lefts = [builder.gep(given.left, [builder.mul(r, given.left_pitch)]) for r in rows]
    sums = [[emit.cell(emit.load(given.tail).type(None)) for _ in vectors] for _ in rows]
    for row in outs:
        emit.prefetch(row, PANEL_VECTORS - 1)
    with cgutils.for_range(builder, builder.udiv(given.terms, _INDEX(dot.terms))) as group:
        term = builder.mul(group.index, _INDEX(dot.terms))
        emit_prefetch(builder, builder.gep(given.ahead, [builder.mul(term, given.share)]))
        first = builder.gep(given.panel, [builder.mul(term, _INDEX(WIDTH))])
        places = [builder.gep(first, [_INDEX(v * count)]) for v in vectors]
        values = [read(builder, BYTES, each, count) for each in places]
        for cells, row in zip(sums, lefts, strict=True):
            word = emit.splat(builder.gep(row, [builder.add(group.index, _INDEX(GROUPS))]))
            for cell, value in zip(cells, values, strict=True):
                builder.store(dot.emit(builder, builder.load(cell), word, value), cell)
    for cells, row, target in zip(sums, lefts, outs, strict=True):
        zero, total = (emit.splat(builder.gep(row, [_INDEX(at)])) for at in (ZERO, TOTAL))
        for v in vectors:
            by_left = builder.mul(zero, emit.load(given.tail, v))
            excess = builder.add(by_left, builder.mul(total, emit.load(given.zero_points, v)))
            emit.store(builder.sub(builder.load(cells[v]), excess), target, v)


@intrinsic
def _multiply_blocks(typing: Any, operands: Any, rows: Any, is_small: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        given, rows = _Operands(*cgutils.unpack_tuple(builder, args[0])), args[1]
        for dot in each_instruction(builder, args[2]):
            ahead, done = cgutils.alloca_once_value(builder, given.ahead), _INDEX(0)
            for height in dict.fromkeys([_SMALL_ROWS if dot is SMALL_DOT else _ROWS, *_FEW_ROWS]):
                end = builder.sub(rows, builder.urem(builder.sub(rows, done), _INDEX(height)))
                with cgutils.for_range_slice(builder, done, end, _INDEX(height)) as (row, _):
                    own = given._replace(ahead=builder.load(ahead))
                    _emit_block(builder, dot, own, row, height)
                    builder.store(
                        builder.gep(own.ahead, [builder.mul(own.terms, own.share)]), ahead
                    )
                done = end

    return types.none(operands, types.int64, types.int64), generate


@native
def multiply_panel(
    out: Sums, pitch: int, packed_rows: Sums, rows: int, terms: int, panel: Bytes, zero_points: Sums
) -> None:
    """Each row of `out` has room for WIDTH sums. Meanwhile it fetches the next panel."""
    tail = panel_tail(panel, terms)
    blocks = -(-rows // (_SMALL_ROWS if tail[IS_SMALL] else _ROWS))
    left, right = (packed_rows, row_words(terms)), (panel, padded(terms), tail, zero_points)
    ahead = panel + panel_bytes(terms), -(-WIDTH // blocks)
    _multiply_blocks((out, pitch, *left, *right, *ahead), rows, tail[IS_SMALL])
