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
from ..native.compiler import inlined, native
from ..native.pointers import Pointer, lane_count, prefetch
from ..native.runs import copy_run
from ..native.target import CACHE_LINE_BYTES, VECTOR_BYTES
from ..native.vectors import TRANSPOSE_SIDE, Emitter, load, store
from .conv.registers import BLOCK_ROWS, BLOCK_VECTORS, FEW_ROWS, next_block_rows
from .copy import transpose_tile

# (its first element, the step to the next row, the step along a row)
Matrix = tuple[Pointer, int, int]
# (the first row, the step to the next)
Rows = tuple[Pointer, int]

# Up to this many rows, packing the right would cost more than it saves.
MOST_UNPACKED_ROWS = 3
_INDEX = ir.IntType(64)
_UNROLL = 4
# How far ahead a stream of rows is fetched, in vectors at least.
_VECTORS_AHEAD = 32


@intrinsic(prefer_literal=True)
def _multiply_block(
    typing: Any, sizes: Any, left: Any, panel: Any, added: Any, out: Any, ahead: Any, height: Any
) -> Any:
    """out = added + left @ panel, for `sizes` = (rows, terms), in a block of constant `height`.

    Rows past the last repeat it. Meanwhile it fetches memory into the cache: `ahead` is where that
    starts, and how many elements further on it is after each _UNROLL terms.
    """
    if not isinstance(height, types.IntegerLiteral):
        return None
    # It can fetch half as much as it reads of the panel.
    fetched_lines = max(_UNROLL * BLOCK_VECTORS * VECTOR_BYTES // CACHE_LINE_BYTES // 2, 1)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        rows, terms = cgutils.unpack_tuple(builder, args[0])
        emit, last = Emitter(builder, left[0]), builder.sub(rows, _INDEX(1))
        for_panel = Emitter(builder, panel)
        numbers = [_INDEX(r) for r in range(height.literal_value)]
        capped = [builder.select(builder.icmp_signed("<", r, last), r, last) for r in numbers]

        def row_starts(matrix: Any) -> list[Any]:
            start, pitch = cgutils.unpack_tuple(builder, matrix)
            return [builder.gep(start, [builder.mul(r, pitch)]) for r in capped]

        lefts, outs = row_starts(args[1]), row_starts(args[4])
        vectors, zero = range(BLOCK_VECTORS), for_panel.load(args[2]).type(None)
        sums = [[emit.cell(zero) for _ in vectors] for _ in lefts]
        for row in outs:
            emit.prefetch(row, 0)
            emit.prefetch(row, BLOCK_VECTORS - 1)

        def add_term(term: Any) -> None:
            first = builder.gep(args[2], [builder.mul(term, _INDEX(BLOCK_VECTORS * emit.lanes))])
            values = [for_panel.load(first, v) for v in vectors]
            for cells, row in zip(sums, lefts, strict=True):
                factor = emit.splat(builder.gep(row, [term]))
                for cell, value in zip(cells, values, strict=True):
                    emit.accumulate(cell, emit.multiply(value, factor))

        unrolled = builder.sub(terms, builder.urem(terms, _INDEX(_UNROLL)))
        first_fetched, fetch_step = cgutils.unpack_tuple(builder, args[5])
        with cgutils.for_range_slice(builder, _INDEX(0), unrolled, _INDEX(_UNROLL)) as (term, turn):
            fetched = builder.gep(first_fetched, [builder.mul(turn, fetch_step)])
            for line in range(fetched_lines):
                emit.prefetch(fetched, line * CACHE_LINE_BYTES // VECTOR_BYTES)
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

    rows, fetched = (types.Tuple([each[0], types.int64]) for each in (left, ahead))
    pair = types.UniTuple(types.int64, 2)
    return types.none(pair, rows, panel, rows, rows, fetched, height), generate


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
        own_out, own_added = (out[0] + first, out[1]), (added[0] + first, added[1])
        source, target = _staged(own_out, own_added, rows, columns - first, stage)
        # Each panel brings in one row of the next block.
        ahead = (left[0] + (BLOCK_ROWS + first // width % BLOCK_ROWS) * left[1], _UNROLL)
        panel = packed + first * terms
        _multiply_block((rows, terms), left, panel, source, target, ahead, BLOCK_ROWS)
        _unstage(own_out, rows, columns - first, stage)


@native
def stream_panels(
    out: Rows,
    added: Rows,
    left: Rows,
    packed: Pointer,
    sizes: tuple[int, int, int],
    following: Pointer,
    stage: Pointer,
) -> None:
    """As `multiply_panels` for any number of rows, where the panels come from a distant cache.

    Each panel meets all the rows, and the next one is fetched meanwhile. After the last panel, that
    is the one at `following`.
    """
    (rows, terms, columns), width = sizes, BLOCK_VECTORS * lane_count(packed)
    blocks = -(-rows // BLOCK_ROWS)
    share, step = -(-width * terms // blocks), -(-width * _UNROLL // blocks)
    for first in range(0, columns, width):
        panel, row = packed + first * terms, 0
        fetched = panel + width * terms if first + width < columns else following
        while row < rows:
            height = next_block_rows(rows - row)
            own_out = (out[0] + (row * out[1] + first), out[1])
            own_added = (added[0] + (row * added[1] + first), added[1])
            source, target = _staged(own_out, own_added, height, columns - first, stage)
            own_left, ahead = (left[0] + row * left[1], left[1]), (fetched, step)
            if height <= FEW_ROWS:
                _multiply_block((height, terms), own_left, panel, source, target, ahead, FEW_ROWS)
            else:
                _multiply_block((height, terms), own_left, panel, source, target, ahead, BLOCK_ROWS)
            _unstage(own_out, height, columns - first, stage)
            row, fetched = row + height, fetched + share


@inlined
def _staged(out: Rows, added: Rows, rows: int, columns: int, stage: Pointer) -> tuple[Rows, Rows]:
    """What a block adds, and where it writes: the stage, if too few columns are left to fill it."""
    width = BLOCK_VECTORS * lane_count(stage)
    if columns >= width:
        return added, out
    for row in range(rows):
        for i in range(width):
            stage[row * width + i] = added[0][row * added[1] + min(i, columns - 1)]
    return (stage, width), (stage, width)


@inlined
def _unstage(out: Rows, rows: int, columns: int, stage: Pointer) -> None:
    width = BLOCK_VECTORS * lane_count(stage)
    for row in range(rows if columns < width else 0):
        for i in range(columns):
            out[0][row * out[1] + i] = stage[row * width + i]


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
