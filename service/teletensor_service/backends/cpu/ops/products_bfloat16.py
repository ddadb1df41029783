"""The loops of `products.py` for factors in bfloat16, with sums in float32.

Two neighbouring terms share a 32-bit word, a *pair*, and an odd last term is paired with zero. A
panel has a block's columns, side by side, for one pair after another.
"""

from collections.abc import Sequence
from typing import Annotated, Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from teletensor.spec.dtypes import float32, uint32

from ..native import halves
from ..native.bfloat16_dot import DOT_INSTRUCTION, add_dot
from ..native.compiler import native
from ..native.pointers import Pointer, emit_prefetch, lanes_of
from ..native.target import CACHE_LINE_BYTES
from ..native.vectors import Emitter, shuffle
from .conv.registers import BLOCK_ROWS, BLOCK_VECTORS, FEW_ROWS, next_block_rows
from .products import Matrix, Rows, fill_run, pack_panels

Pairs = Annotated[Pointer, uint32]

_WORD, _INDEX = ir.IntType(32), ir.IntType(64)
_LANES = lanes_of(float32)
# The columns of a panel.
WIDTH = BLOCK_VECTORS * _LANES
# The terms that are rounded at a time, after they have been laid out in the first-level cache.
STAGED_TERMS = 64
_PAIRS_IN_LINE = CACHE_LINE_BYTES // 4


@native
def round_panels(panels: Pairs, right: Matrix, terms: int, columns: int, stage: Pointer) -> None:
    """`stage` has room for STAGED_TERMS terms of a panel in float32."""
    start, term_step, column_step = right
    for first in range(0, columns, WIDTH):
        for done in range(0, terms, STAGED_TERMS):
            count = min(STAGED_TERMS, terms - done)
            source = (start + (first * column_step + done * term_step), term_step, column_step)
            pack_panels(stage, source, count, min(WIDTH, columns - first))
            fill_run(stage + count * WIDTH, 0.0, count % 2 * WIDTH)
            target = panels + (first * ((terms + 1) // 2) + done // 2 * WIDTH)
            for pair in range((count + 1) // 2):
                _round_pair(target + pair * WIDTH, stage + 2 * pair * WIDTH)


@intrinsic
def _round_pair(typing: Any, target: Any, source: Any) -> Any:
    """From two terms of a float32 panel to one pair of a bfloat16 panel."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        emit, in_turn = (
            Emitter(builder, source),
            [i + side for i in range(_LANES) for side in (0, _LANES)],
        )
        for v in range(BLOCK_VECTORS):
            terms = emit.load(args[1], v), emit.load(args[1], BLOCK_VECTORS + v)
            low, high = (halves.narrow(builder, "bfloat16", each) for each in terms)
            words = builder.bitcast(
                shuffle(builder, low, high, in_turn), ir.VectorType(_WORD, _LANES)
            )
            Emitter(builder, target).store(words, args[0], v)

    return types.none(target, source), generate


@native
def stream_pairs(
    block: tuple[Rows, Rows, Rows],
    panels: Pairs,
    sizes: tuple[int, int, int],
    following: Pairs,
    stage: Pointer,
) -> None:
    """out = added + left @ panels, for `block` = (out, added, left) and (rows, pairs, columns).

    Each panel meets all the rows, and the next one is fetched meanwhile. After the last panel, that
    is the one at `following`. A block that would reach past the last column goes through `stage`.
    """
    (out, added, left), (rows, pairs, columns) = block, sizes
    step = min(-(-WIDTH // -(-rows // BLOCK_ROWS)), _PAIRS_IN_LINE)
    for first in range(0, columns, WIDTH):
        panel, row, count = panels + first * pairs, 0, columns - first
        fetched = panel + WIDTH * pairs if count > WIDTH else following
        while row < rows:
            height = next_block_rows(rows - row)
            result = target = (out[0] + (row * out[1] + first), out[1])
            source = (added[0] + (row * added[1] + first), added[1])
            if count < WIDTH:
                for r in range(height):
                    for i in range(WIDTH):
                        stage[r * WIDTH + i] = source[0][r * source[1] + min(i, count - 1)]
                source = target = (stage, WIDTH)
            factors, ahead = (left[0] + row * left[1], left[1]), (fetched, step)
            _multiply_panel((height, pairs), factors, panel, source, target, ahead)
            for r in range(height if count < WIDTH else 0):
                for i in range(count):
                    result[0][r * result[1] + i] = stage[r * WIDTH + i]
            row, fetched = row + height, fetched + step * pairs


@native
def _multiply_panel(
    sizes: tuple[int, int], left: Rows, panel: Pairs, added: Rows, out: Rows, ahead: Rows
) -> None:
    if sizes[0] <= FEW_ROWS:
        _multiply_block(sizes, left, panel, added, out, ahead, FEW_ROWS)
    else:
        _multiply_block(sizes, left, panel, added, out, ahead, BLOCK_ROWS)


@intrinsic(prefer_literal=True)
def _multiply_block(
    typing: Any, sizes: Any, left: Any, panel: Any, added: Any, out: Any, ahead: Any, height: Any
) -> Any:
    """out = added + left @ panel, for `sizes` = (rows, pairs), in a block of constant `height`.

    Rows past the last repeat it.
    """
    if not isinstance(height, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        rows, pairs = cgutils.unpack_tuple(builder, args[0])
        emit, last = Emitter(builder, out[0]), builder.sub(rows, _INDEX(1))
        numbers = [_INDEX(r) for r in range(height.literal_value)]
        capped = [builder.select(builder.icmp_signed("<", r, last), r, last) for r in numbers]

        def row_starts(matrix: Any) -> list[Any]:
            start, pitch = cgutils.unpack_tuple(builder, matrix)
            return [builder.gep(start, [builder.mul(r, pitch)]) for r in capped]

        factors, fetched = (row_starts(args[1]), args[2]), cgutils.unpack_tuple(builder, args[5])
        sums = emit_sums(builder, DOT_INSTRUCTION, (BLOCK_VECTORS, _LANES), factors, pairs, fetched)
        # Every load comes before every store, since `added` may be `out`, and rows may repeat.
        totals = [
            [emit.add(each, emit.load(row, v)) for v, each in enumerate(vectors)]
            for vectors, row in zip(sums, row_starts(args[3]), strict=True)
        ]
        for vectors, row in zip(totals, row_starts(args[4]), strict=True):
            for v, each in enumerate(vectors):
                emit.store(each, row, v)

    rows, lefts = (types.Tuple([each[0], types.int64]) for each in (out, left))
    pair = types.UniTuple(types.int64, 2)
    return types.none(pair, lefts, panel, rows, rows, lefts, height), generate


def emit_sums(
    builder: ir.IRBuilder,
    instruction: str | None,
    width: tuple[int, int],
    factors: tuple[Sequence[Any], Any],
    pairs: Any,
    fetched: Sequence[Any],
) -> list[list[Any]]:
    """The innermost loop, which gives each row's vectors of sums. It can be emitted for any CPU.

    `width` is (vectors, lanes), and `factors` (the left's rows, the panel). Meanwhile it fetches
    memory into the cache: `fetched` is where that starts, and its step for each pair.
    """
    (vectors, lanes), (lefts, panel) = width, factors
    words, zeros = ir.VectorType(_WORD, lanes), ir.VectorType(ir.FloatType(), lanes)(None)
    sums = [[cgutils.alloca_once_value(builder, zeros) for _ in range(vectors)] for _ in lefts]
    with cgutils.for_range(builder, pairs) as loop:
        emit_prefetch(builder, builder.gep(fetched[0], [builder.mul(loop.index, fetched[1])]))
        first = builder.gep(panel, [builder.mul(loop.index, _INDEX(vectors * lanes))])
        first = builder.bitcast(first, words.as_pointer())
        values = [builder.load(builder.gep(first, [_INDEX(v)]), align=1) for v in range(vectors)]
        for cells, row in zip(sums, lefts, strict=True):
            pair = builder.load(builder.gep(row, [loop.index]), align=1)
            alone = builder.insert_element(words(None), pair, _WORD(0))
            factor = shuffle(builder, alone, alone, [0] * lanes)
            for cell, value in zip(cells, values, strict=True):
                builder.store(
                    add_dot(builder, instruction, builder.load(cell), value, factor), cell
                )
    return [[*map(builder.load, cells)] for cells in sums]
