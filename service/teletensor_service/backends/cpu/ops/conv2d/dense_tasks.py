"""The dense algorithm's tasks. `dense.py` explains the rows, the terms and the columns.

A task takes a tile of rows and columns through a slice of the terms, a *pass* at a time. In each
pass, a *panel* of columns is packed, and stays in the first-level cache while all the rows use it.
"""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ...iterator import apply_epilogue
from ...native.compiler import inlined, native
from ...native.pointers import Pointer, Words, address_of, lane_count, pointer_like
from ...native.tasks import Variadic, task_function
from ...native.vectors import Emitter
from ..conv.lines import Marks
from ..conv.registers import BLOCK_ROWS
from ..interleaved import transpose

PANEL_VECTORS = 2
MOST_PASS_TERMS, MOST_TASK_ROWS = 288, 800

_INDEX = ir.IntType(64)
_UNROLL = 4
_LOWER_BLOCK, _LOWEST_BLOCK = BLOCK_ROWS - 1, BLOCK_ROWS - 2
# The tables of offsets have room for a block past the last row, and fill whole cache lines.
_ROW_ROOM = MOST_TASK_ROWS + 8


class ImplicitProduct(NamedTuple):
    """The sizes of one group's product."""

    groups: int
    rows: int
    terms: int
    columns: int
    # The input's step to the next group, and the bias's to the next column.
    group_step: int
    bias_step: int


class LoopNest(NamedTuple):
    """Three nested loops through a tensor. The outermost has as many steps as are needed."""

    height: int
    width: int
    outer_step: int
    down_step: int
    across_step: int


class FactorStrides(NamedTuple):
    """The right factor's strides: to the next column, and in each loop over the terms."""

    column: int
    outer: int
    down: int
    across: int


class DenseTiling(NamedTuple):
    rows: int
    columns: int
    slice_terms: int
    pass_terms: int
    # So many rows of a column lie side by side in the result.
    run: int


@intrinsic(prefer_literal=True)
def _multiply_block(
    typing: Any, height: Any, left: Any, rows: Any, terms: Any, panel: Any, added: Any, out: Any
) -> Any:
    """out[r] = added[r] + the sum over t of left[rows[r] + terms[t]] * panel[t].

    `height`, the number of rows, is a constant. `terms` is (offsets, their count, memory to fetch
    meanwhile, half the step through that for each _UNROLL terms). `added` and `out` are each (its
    start, the step to its next row).
    """
    if not isinstance(height, types.IntegerLiteral):
        return None
    block_rows, vectors = range(height.literal_value), range(PANEL_VECTORS)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        emit = Emitter(builder, panel)
        offsets, count, ahead, fetch_step = cgutils.unpack_tuple(builder, args[3])
        width, zero = _INDEX(PANEL_VECTORS * emit.lanes), emit.load(args[4]).type(None)
        starts = [builder.load(builder.gep(args[2], [_INDEX(r)])) for r in block_rows]
        lefts = [builder.gep(args[1], [each]) for each in starts]
        sums = [[emit.cell(zero) for _ in vectors] for _ in block_rows]

        def add_term(term: Any) -> None:
            offset = builder.load(builder.gep(offsets, [term]))
            first = builder.gep(args[4], [builder.mul(term, width)])
            values = [emit.load(first, v) for v in vectors]
            for cells, row in zip(sums, lefts, strict=True):
                factor = emit.splat(builder.gep(row, [offset]))
                for cell, value in zip(cells, values, strict=True):
                    emit.accumulate(cell, emit.multiply(value, factor))

        unrolled = builder.sub(count, builder.urem(count, _INDEX(_UNROLL)))
        with cgutils.for_range_slice(builder, _INDEX(0), unrolled, _INDEX(_UNROLL)) as (term, turn):
            fetched = builder.gep(ahead, [builder.mul(builder.add(turn, turn), fetch_step)])
            emit.prefetch(fetched, 0)
            emit.prefetch(builder.gep(fetched, [fetch_step]), 0)
            for further in range(_UNROLL):
                add_term(builder.add(term, _INDEX(further)))
        with cgutils.for_range(builder, count, start=unrolled) as rest:
            add_term(rest.index)
        matrices = [cgutils.unpack_tuple(builder, each) for each in args[5:]]
        for r, cells in enumerate(sums):
            row, to = (builder.gep(at, [builder.mul(step, _INDEX(r))]) for at, step in matrices)
            for v in vectors:
                total = emit.add(builder.load(cells[v]), emit.load(row, v))
                emit.store(total, to, v)

    terms = types.Tuple([rows, types.int64, panel, types.int64])
    matrix = types.Tuple([panel, types.int64])
    return types.none(height, left, rows, terms, panel, matrix, matrix), generate


@native
def multiply_panel(
    out: tuple[Pointer, int],
    added: tuple[Pointer, int],
    left: Pointer,
    rows: tuple[Words, int],
    terms: tuple[Words, int],
    panels: tuple[Pointer, Pointer],
) -> None:
    """`panels` is this one, and the next, of which each block fetches a part into the cache.

    Blocks come in three heights, so that almost any number of rows wastes none.
    """
    (offsets, count), (panel, following), width = rows, panels, PANEL_VECTORS * lane_count(left)
    row, fetch_step = 0, -(-_UNROLL * width // (2 * -(-count // BLOCK_ROWS)))
    while row < count:
        start, to = (added[0] + row * added[1], added[1]), (out[0] + row * out[1], out[1])
        rest, walked = count - row, (terms[0], terms[1], following, fetch_step)
        if rest % BLOCK_ROWS == 0 or rest > 3 * BLOCK_ROWS:
            _multiply_block(BLOCK_ROWS, left, offsets + row, walked, panel, start, to)
            row += BLOCK_ROWS
        elif rest % BLOCK_ROWS == _LOWER_BLOCK:
            _multiply_block(_LOWER_BLOCK, left, offsets + row, walked, panel, start, to)
            row += _LOWER_BLOCK
        else:
            _multiply_block(_LOWEST_BLOCK, left, offsets + row, walked, panel, start, to)
            row += _LOWEST_BLOCK
        following = following + terms[1] // _UNROLL * 2 * fetch_step


@native
def fill_offsets(offsets: Words, first: int, count: int, walk: LoopNest) -> None:
    across, down = first % walk.width, first // walk.width % walk.height
    outer = first // (walk.width * walk.height) * walk.outer_step
    for i in range(count):
        offsets[i] = outer + down * walk.down_step + across * walk.across_step
        across += 1
        if across == walk.width:
            across, down = 0, down + 1
            if down == walk.height:
                down, outer = 0, outer + walk.outer_step


@native
def pack_panel(
    panel: Pointer, right: Pointer, offsets: Words, terms: int, columns: int, column_step: int
) -> None:
    width, term = PANEL_VECTORS * lane_count(panel), 0
    if columns < width:
        # Stale subnormals in the unused columns would slow the blocks down.
        for i in range(terms * width):
            panel[i] = 0
    while term < terms:
        # A run of terms lies side by side: backward, if they are a transpose's reversed taps.
        run, step = 1, -1 if offsets[min(term + 1, terms - 1)] < offsets[term] else 1
        while term + run < terms and offsets[term + run] == offsets[term] + run * step:
            run += 1
        lowest = term if step > 0 else term + run - 1
        source = right + offsets[lowest]
        transpose(panel + lowest * width, step * width, source, column_step, columns, run)
        term += run


@task_function()
def pack_columns(
    task: int,
    scratch: Words,
    packed: Pointer,
    right: Pointer,
    columns: int,
    terms: int,
    height: int,
    width: int,
    task_terms: int,
    steps: FactorStrides,
) -> None:
    """Pack some terms of one panel, for a right factor that is used again and again."""
    panel_width, parts = PANEL_VECTORS * lane_count(packed), -(-terms // task_terms)
    panel, first, panels = task // parts, task % parts * task_terms, -(-columns // panel_width)
    column, count = panel % panels * panel_width, min(task_terms, terms - first)
    fill_offsets(
        scratch, first, count, LoopNest(height, width, steps.outer, steps.down, steps.across)
    )
    source = right + (panel // panels * columns + column) * steps.column
    target = packed + (panel * terms + first) * panel_width
    pack_panel(target, source, scratch, count, min(panel_width, columns - column), steps.column)


@task_function()
def multiply_implicitly(
    task: int,
    scratch: Words,
    out: Pointer,
    input: Pointer,
    right: Pointer,
    packed: Pointer,
    bias: Pointer,
    marks: Marks,
    p: ImplicitProduct,
    row_walk: LoopNest,
    term_walk: LoopNest,
    steps: FactorStrides,
    t: DenseTiling,
    epilogue: Variadic,
) -> None:
    """`out` holds a whole result for each slice of the terms.

    `packed`, `bias` and `marks` may be null. With marks, it skips each tile of rows that has none.
    """
    across, down = -(-p.columns // t.columns), -(-p.rows // t.rows)
    column, row = task % across * t.columns, task // across % down * t.rows
    if address_of(marks) and not marks[row // t.rows]:
        return
    group, part = task // (across * down) % p.groups, task // (across * down * p.groups)
    rows, columns = min(t.rows, p.rows - row), min(t.columns, p.columns - column)
    width, channel = PANEL_VECTORS * lane_count(out), group * p.columns + column
    row_offsets, term_offsets = scratch, scratch + _ROW_ROOM
    right_offsets = term_offsets + MOST_PASS_TERMS
    biases = pointer_like(out, address_of(right_offsets + MOST_PASS_TERMS))
    own_panel = biases + t.columns
    stage = own_panel + MOST_PASS_TERMS * width

    fill_offsets(row_offsets, row, rows, row_walk)
    for i in range(rows, rows + BLOCK_ROWS):
        row_offsets[i] = row_offsets[rows - 1]
    for i in range(t.columns):
        biases[i] = 0
    for i in range(columns if address_of(bias) and part == 0 else 0):
        biases[i] = bias[(channel + i) * p.bias_step]

    first, end = part * t.slice_terms, min((part + 1) * t.slice_terms, p.terms)
    right_walk = LoopNest(term_walk.height, term_walk.width, steps.outer, steps.down, steps.across)
    left, result = input + group * p.group_step, out + part * p.groups * p.rows * p.columns
    for term in range(first, end, t.pass_terms):
        terms = min(t.pass_terms, end - term)
        fill_offsets(term_offsets, term, terms, term_walk)
        fill_offsets(right_offsets, term, 0 if address_of(packed) else terms, right_walk)
        for i in range(0, columns, width):
            count, panel = min(width, columns - i), own_panel
            if address_of(packed):
                before = group * (p.columns + -p.columns % width) + column + i
                panel = packed + (before * p.terms + term * width)
            else:
                source = right + (channel + i) * steps.column
                pack_panel(panel, source, right_offsets, terms, count, steps.column)
            # With one pass, each panel's sums are done before the next panel's begin.
            sums = stage + (i * (rows + BLOCK_ROWS) if end - first > t.pass_terms else 0)
            to = sums, width
            added = to if term > first else (biases + i, 0)
            # After the last panel comes the first one again, in the next pass.
            further = p.terms * width if i + width < columns else terms * width - i * p.terms
            panels = panel, panel + (further if address_of(packed) else 0)
            multiply_panel(to, added, left, (row_offsets, rows), (term_offsets, terms), panels)
            if term + terms == end:
                tile = row, rows, channel + i, count
                unstage(result, sums, tile, p.groups * p.columns, t.run, epilogue)


@inlined
def unstage(
    out: Pointer, sums: Pointer, tile: tuple[int, ...], all_channels: int, run: int, epilogue: Words
) -> None:
    """Move a panel's sums to the result. `tile` is (first row, rows, first channel, channels)."""
    (first, rows, channel, channels), width, done = tile, PANEL_VECTORS * lane_count(out), 0
    while done < rows:
        outer, place = (first + done) // run, (first + done) % run
        count = min(run - place, rows - done)
        target = out + ((outer * all_channels + channel) * run + place)
        transpose(target, run, sums + done * width, width, count, channels)
        for i in range(1 if count == run else channels):
            apply_epilogue(epilogue, target + i * run, count * channels if count == run else count)
        done += count
