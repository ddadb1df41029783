"""The loops that matmul and attention share.

With many rows on the left, the right is first packed into panels: a block's columns, side by side,
for one term after another. With few, it is read where it lies, which is all that memory allows.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..native.arithmetic import filled, total
from ..native.compiler import native
from ..native.pointers import Pointer, lane_count, prefetch
from ..native.runs import copy_run
from ..native.vectors import TRANSPOSE_SIDE, Emitter, load, store
from .conv.registers import BLOCK_ROWS, BLOCK_VECTORS
from .copy import transpose_tile

# (its first element, the step to the next row, the step along a row)
Matrix = tuple[Pointer, int, int]
# (the first row, the step to the next)
Rows = tuple[Pointer, int]

_INDEX = ir.IntType(64)
_UNROLL = 4
# How far ahead a stream of rows is fetched, in vectors at least.
_VECTORS_AHEAD = 32


@intrinsic
def _multiply_block(
    typing: Any, sizes: Any, left: Any, panel: Any, added: Any, out: Any, ahead: Any
) -> Any:
    """out = added + left @ panel, for `sizes` = (rows, terms). Rows past the last repeat it.

    Meanwhile it fetches as many terms at `ahead` into the cache.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        rows, terms = cgutils.unpack_tuple(builder, args[0])
        emit, last = Emitter(builder, panel), builder.sub(rows, _INDEX(1))
        numbers = [_INDEX(r) for r in range(BLOCK_ROWS)]
        capped = [builder.select(builder.icmp_signed("<", r, last), r, last) for r in numbers]

        def row_starts(matrix: Any) -> list[Any]:
            start, pitch = cgutils.unpack_tuple(builder, matrix)
            return [builder.gep(start, [builder.mul(r, pitch)]) for r in capped]

        lefts, outs = row_starts(args[1]), row_starts(args[4])
        vectors, zero = range(BLOCK_VECTORS), emit.load(args[2]).type(None)
        sums = [[emit.cell(zero) for _ in vectors] for _ in lefts]
        for row in outs:
            emit.prefetch(row, 0)
            emit.prefetch(row, BLOCK_VECTORS - 1)

        def add_term(term: Any) -> None:
            first = builder.gep(args[2], [builder.mul(term, _INDEX(BLOCK_VECTORS * emit.lanes))])
            values = [emit.load(first, v) for v in vectors]
            for cells, row in zip(sums, lefts, strict=True):
                factor = emit.splat(builder.gep(row, [term]))
                for cell, value in zip(cells, values, strict=True):
                    emit.accumulate(cell, emit.multiply(value, factor))

        unrolled = builder.sub(terms, builder.urem(terms, _INDEX(_UNROLL)))
        with cgutils.for_range_slice(builder, _INDEX(0), unrolled, _INDEX(_UNROLL)) as (term, _):
            emit.prefetch(builder.gep(args[5], [term]), 0)
            for further in range(_UNROLL):
                add_term(builder.add(term, _INDEX(further)))
        with cgutils.for_range(builder, terms, start=unrolled) as rest:
            add_term(rest.index)
        # Every load comes before every store, since `added` may be `out`, and rows may repeat.
        for cells, row in zip(sums, row_starts(args[3]), strict=True):
            for v in vectors:
                emit.accumulate(cells[v], emit.load(row, v))
        for cells, row in zip(sums, outs, strict=True):
            for v in vectors:
                emit.store(builder.load(cells[v]), row, v)

    rows = types.Tuple([panel, types.int64])
    return types.none(types.UniTuple(types.int64, 2), rows, panel, rows, rows, panel), generate


@native
def fill_run(target: Pointer, value: float, count: int) -> None:
    for i in range(count):
        target[i] = value


@native
def pack_panels(packed: Pointer, right: Matrix, terms: int, columns: int) -> None:
    (start, term_step, column_step), width = right, BLOCK_VECTORS * lane_count(packed)
    for first in range(0, columns, width):
        panel, source = packed + first * terms, start + first * column_step
        count = min(width, columns - first)
        if count < width:
            # Stale subnormals there would slow the block down.
            fill_run(panel, 0.0, width * terms)
        if term_step == 1 and min(count, terms) >= TRANSPOSE_SIDE:
            transpose_tile(panel, width, source, column_step, count, terms)
        elif column_step == 1:
            for term in range(terms):
                copy_run(panel + term * width, source + term * term_step, count)
        else:
            for term in range(terms):
                for i in range(count):
                    panel[term * width + i] = source[term * term_step + i * column_step]


@native
def multiply_panels(
    out: Rows,
    added: Rows,
    left: Rows,
    packed: Pointer,
    sizes: tuple[int, int, int],
    stage: Pointer,
) -> None:
    """out = added + left @ packed, for `sizes` = (rows, terms, columns) and one block of rows.

    `stage` has room for a block.
    """
    (rows, terms, columns), width = sizes, BLOCK_VECTORS * lane_count(packed)
    for first in range(0, columns, width):
        count = min(width, columns - first)
        source, target = (added[0] + first, added[1]), (out[0] + first, out[1])
        if count < width:
            for row in range(rows):
                for i in range(width):
                    stage[row * width + i] = source[0][row * source[1] + min(i, count - 1)]
            source = target = (stage, width)
        # Each panel brings in one row of the next block.
        ahead = left[0] + (BLOCK_ROWS + first // width % BLOCK_ROWS) * left[1]
        _multiply_block((rows, terms), left, packed + first * terms, source, target, ahead)
        if count < width:
            for row in range(rows):
                for i in range(count):
                    out[0][row * out[1] + first + i] = stage[row * width + i]


@native
def add_dots(out: Pointer, vector: Pointer, rows: Rows, count: int, terms: int) -> None:
    """out[j] += vector . rows[j].

    It takes a row from each quarter at a time, since memory serves four long streams fastest.
    """
    (start, pitch), lanes, last = rows, lane_count(out), count - 1
    whole, quarter = terms - terms % lanes, (count + 3) // 4
    ahead = (_VECTORS_AHEAD * lanes // max(terms, 1) + 1) * pitch
    for j in range(quarter):
        a, b = start + j * pitch, start + min(j + quarter, last) * pitch
        c, d = (
            start + min(j + 2 * quarter, last) * pitch,
            start + min(j + 3 * quarter, last) * pitch,
        )
        sum_a = sum_b = sum_c = sum_d = filled(out, 0)
        for i in range(0, whole, lanes):
            for row in (a, b, c, d):
                prefetch(row + (ahead + i))
            values = load(vector + i)
            sum_a, sum_b = sum_a + values * load(a + i), sum_b + values * load(b + i)
            sum_c, sum_d = sum_c + values * load(c + i), sum_d + values * load(d + i)
        sums = total(sum_a), total(sum_b), total(sum_c), total(sum_d)
        for k in range(4):
            at = j + k * quarter
            if at < count:
                dot = sums[k]
                for i in range(whole, terms):
                    dot += vector[i] * start[at * pitch + i]
                out[at] += dot


@native
def add_rows(out: Pointer, factors: Pointer, rows: Rows, count: int, width: int) -> None:
    """out += the sum of factors[j] * rows[j]. It reads the rows as `add_dots` does."""
    (start, pitch), lanes = rows, lane_count(out)
    whole, quarter = width - width % lanes, count // 4
    far, ahead = quarter * pitch, (_VECTORS_AHEAD * lanes // max(width, 1) + 1) * pitch
    for j in range(quarter):
        row = start + j * pitch
        a, b = filled(out, factors[j]), filled(out, factors[j + quarter])
        c, d = filled(out, factors[j + 2 * quarter]), filled(out, factors[j + 3 * quarter])
        for i in range(0, whole, lanes):
            for k in range(4):
                prefetch(row + (k * far + ahead + i))
            sums = load(out + i) + a * load(row + i) + b * load(row + (far + i))
            store(out + i, sums + c * load(row + (2 * far + i)) + d * load(row + (3 * far + i)))
    for j in range(4 * quarter, count):
        for i in range(0, whole, lanes):
            store(out + i, load(out + i) + filled(out, factors[j]) * load(start + (j * pitch + i)))
    for j in range(count if whole < width else 0):
        for i in range(whole, width):
            out[i] += factors[j] * start[j * pitch + i]
