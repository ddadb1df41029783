"""float32 matmul with the operands rounded to bfloat16, for `precision="medium"`.

The tasks are tiled as in float32. A product's `pass_terms` counts pairs of terms here, so a pass
has as many bytes. The sums are the same whether the right is packed ahead or not.
"""

from typing import Annotated

from teletensor.spec.dtypes import bfloat16, float32
from teletensor.spec.layout import Layout, View
from teletensor.spec.ops.matmul import as_matrices

from ...builder import Builder, zero
from ...dims import ceil_div
from ...launches import Tensor
from ..iterator import apply_epilogue
from ..native.compiler import native
from ..native.pointers import Pointer, Words, address_of, pointer_to
from ..native.tasks import Variadic, task_function
from .conv.registers import BLOCK_ROWS
from .matmul_tasks import Product, operand_offsets, start_tile
from .products import MOST_UNPACKED_ROWS
from .products_bfloat16 import STAGED_TERMS, WIDTH, Pairs, round_panels, stream_pairs

Rounded = Annotated[Pointer, bfloat16]

# The rows that meet one panel after another stay in the second-level cache.
_STREAMED_LEFT_PAIRS = 50 * 1024


def can_round(left: Tensor, right: Tensor) -> bool:
    """Whether the product is computed by panels, once `left` has been replaced by its copy."""
    a, b = as_matrices(Layout.row_major(left.shape), right.layout)
    (rows, terms), columns = a.shape[-2:], b.shape[-1]
    return right.dtype == float32 and rows > MOST_UNPACKED_ROWS and terms > 0 and columns > 1


def rounded_left(b: Builder, left: Tensor) -> Tensor:
    """A copy in bfloat16, whose rows are whole pairs."""
    *rows, terms = left.shape
    padded = b.temporary(bfloat16, (*rows, terms + terms % 2))
    strides = padded.layout.strides
    if terms % 2:
        last = View(bfloat16, Layout((*rows, 1), strides, terms), padded.storage)
        b.copy(last, zero(bfloat16))
    return b.copy(View(bfloat16, Layout(left.shape, strides), padded.storage), left)


def packed_right(b: Builder, right: Tensor, p: Product) -> Tensor | None:
    if right.ndim != 2:
        return None
    size = ceil_div(p.terms, 2) * (p.columns + -p.columns % WIDTH)
    how = p.terms, p.columns, p.right_term, p.right_column, p.pass_terms
    return b.packed(right, size, _pack_bfloat16, *how)


def _pack_bfloat16(b: Builder, packed: Tensor, right: Tensor, *how: int) -> None:
    """All of the right's panels for the first pass, then all for the second, and so on."""
    b.launch(pack_pairs[float32], ceil_div(how[1], WIDTH), (packed, right), *how)


@task_function()
def pack_pairs(
    task: int,
    scratch: Pointer,
    packed: Pairs,
    right: Pointer,
    terms: int,
    columns: int,
    term_step: int,
    column_step: int,
    pass_pairs: int,
) -> None:
    column, padded = task * WIDTH, columns + -columns % WIDTH
    for done in range(0, terms, 2 * pass_pairs):
        count = min(2 * pass_pairs, terms - done)
        source = (right + (done * term_step + column * column_step), term_step, column_step)
        target = packed + (done // 2 * padded + column * ((count + 1) // 2))
        round_panels(target, source, count, min(WIDTH, columns - column), scratch)


@task_function()
def multiply_pairs(
    task: int,
    scratch: Pointer,
    out: Pointer,
    left: Rounded,
    right: Pointer,
    packed: Pairs,
    bias: Pointer,
    dims: Words,
    bias_step: int,
    p: Product,
    epilogue: Variadic,
) -> None:
    first, end, row, rows, column, columns = start_tile(task, scratch, bias, bias_step, p)
    for sample in range(first, end):
        left_at, right_at = operand_offsets(sample, row, column, dims, p)
        a, b = left + left_at, right + right_at
        c = out + ((sample * p.rows + row) * p.columns + column)
        pairs = pointer_to("uint32", address_of(a))
        _multiply_tile(c, pairs, (b, packed), scratch, (rows, column, columns), p, epilogue)


@native
def _multiply_tile(
    c: Pointer,
    a: Pairs,
    right: tuple[Pointer, Pairs],
    bias: Pointer,
    tile: tuple[int, int, int],
    p: Product,
    epilogue: Words,
) -> None:
    """`right` is the tile's own columns, and the whole packed weight, which may be null.

    `tile` is (rows, the first column, columns). Scratch memory follows the bias.
    """
    (b, packed), (rows, column, columns) = right, tile
    stage, padded = bias + p.task_columns, p.columns + -p.columns % WIDTH
    own_panels = pointer_to("uint32", address_of(stage + STAGED_TERMS * WIDTH))
    all_pairs, pitch = (p.terms + 1) // 2, p.left_row // 2
    parts = -(-rows * min(p.pass_terms, all_pairs) // _STREAMED_LEFT_PAIRS)
    part_rows = -(-rows // (parts * BLOCK_ROWS)) * BLOCK_ROWS
    for done in range(0, all_pairs, p.pass_terms):
        pairs = min(p.pass_terms, all_pairs - done)
        later = min(p.pass_terms, all_pairs - done - pairs)
        panels = following = own_panels
        if address_of(packed):
            panels = packed + (done * padded + column * pairs)
            following = packed + ((done + pairs) * padded + column * later) if later else panels
        else:
            source = (b + 2 * done * p.right_term, p.right_term, p.right_column)
            round_panels(panels, source, min(2 * pairs, p.terms - 2 * done), columns, stage)
        for row in range(0, rows, part_rows):
            out = (c + row * p.columns, p.columns)
            added = (out[0] if done else bias, p.columns if done else 0)
            left = (a + (row * pitch + done), pitch)
            sizes = min(part_rows, rows - row), pairs, columns
            stream_pairs((out, added, left), panels, sizes, following, stage)
            for finished in range(0 if later else sizes[0]):
                apply_epilogue(epilogue, out[0] + finished * p.columns, columns)
