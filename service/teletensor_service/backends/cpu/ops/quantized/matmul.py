"""int8_matmul. A task packs some rows of the left, and multiplies them by some panels."""

import math
from typing import NamedTuple

from teletensor.spec import views
from teletensor.spec.dtypes import int8, int32, uint8
from teletensor.spec.layout import Shape, View, broadcast_shapes

from ....builder import Builder, zero
from ....dims import ceil_div
from ....fusion import Fusion
from ....launches import Tensor
from ....quantized_ops import INT8_MATMUL
from ...iterator import apply_epilogue, fusion_arguments
from ...native.pointers import address_of, pointer_to
from ...native.target import CACHE_LINE_BYTES
from ...native.tasks import Variadic, task_function
from ..registry import KERNELS
from .blocks import ROW_UNIT, multiply_panel
from .packing import (
    IS_SMALL,
    SIGN_BIT,
    WIDTH,
    Bytes,
    Sums,
    has_small_weights,
    pack_panel,
    pack_row,
    panel_bytes,
    panel_tail,
    row_words,
)

# A task's packed rows, and its sums until their epilogue, stay in the second-level cache.
_ROWS_BYTES, _SUMS_BYTES = 160 * 1024, 160 * 1024
_MOST_TASK_ROWS = 48
# What one task should do at least, in products, to be worth another thread.
_LEAST_PRODUCTS = 2**20
# Fetching a byte of the right takes as long as multiplying it by this many rows.
_FETCH_ROWS = 4
_TASKS_PER_THREAD = 2


class Int8Product(NamedTuple):
    rows: int
    terms: int
    columns: int
    task_rows: int
    task_columns: int
    # The bits to flip in each byte, to make the left unsigned and the right signed.
    left_flip: int
    right_flip: int
    # The strides. The left's terms lie side by side.
    left_sample: int
    left_row: int
    right_sample: int
    right_term: int
    right_column: int
    left_zero_sample: int
    left_zero_row: int
    right_zero_sample: int
    right_zero_column: int


@KERNELS.register(INT8_MATMUL, epilogue_dtypes=(int32,))
def int8_matmul(
    b: Builder,
    out: Tensor,
    left: Tensor,
    right: Tensor,
    left_zero: Tensor | None,
    right_zero: Tensor | None,
    params: object,
    epilogue: Fusion | None = None,
) -> None:
    terms, columns = left.shape[-1], right.shape[-1] if right.ndim > 1 else 1
    if right.ndim == 1:
        right = View(right.dtype, views.unsqueeze(right.layout, 1), right.storage)
    batch = broadcast_shapes(left=left.shape[:-2], right=right.shape[:-2])
    # Where all samples share the right, their rows form one tall matrix.
    is_shared = math.prod(right.shape[:-2]) == 1
    samples, right_batch = (1, right.shape[:-2]) if is_shared else (math.prod(batch), batch)
    row_shape, rows = (*batch, *left.shape[-2:-1]), out.layout.numel() // (samples * columns)
    if left.layout.strides[-1] != 1:
        left = b.copied(left)
    if right.layout.strides[-1] != 1 and not is_shared:
        right = b.copied(right)
    left_zero, right_zero = left_zero or zero(uint8), right_zero or zero(uint8)
    flips = SIGN_BIT * (left.dtype == int8), SIGN_BIT * (right.dtype == uint8)
    left = _merged(b, left, (*row_shape, terms), (samples, rows, terms))
    right = _merged(b, right, (*right_batch, terms, columns), (samples, terms, columns))
    left_zero = _merged(b, left_zero, (*row_shape, 1), (samples, rows))
    right_zero = _merged(b, right_zero, (*right_batch, 1, columns), (samples, columns))

    packed = None
    if is_shared:
        size = ceil_div(columns, WIDTH) * panel_bytes(terms)
        packed = b.packed(right, size, _pack_bytes, flips[1])
    task_rows, task_columns = _tile(samples, rows, terms, columns, b.target.processors)
    tasks = samples * ceil_div(rows, task_rows) * ceil_div(columns, task_columns)
    strides = *left.layout.strides[:2], *right.layout.strides
    strides += *left_zero.layout.strides, *right_zero.layout.strides
    product = Int8Product(rows, terms, columns, task_rows, task_columns, *flips, *strides)
    pointers = out, left, right, packed, left_zero, right_zero, *fusion_arguments(b, epilogue, out)
    b.launch(multiply_bytes[uint8], tasks, pointers, *product)


def _merged(b: Builder, tensor: Tensor, broadcast: Shape, shape: Shape) -> Tensor:
    """The tensor, broadcast and then reshaped. It is copied if no strides can show it so."""
    whole = tensor.layout.broadcast_to(broadcast)
    return b.reshape(View(tensor.dtype, whole, tensor.storage), shape)


def _tile(samples: int, rows: int, terms: int, columns: int, threads: int) -> tuple[int, int]:
    """A task's rows and columns."""
    most_rows = min(_ROWS_BYTES // (4 * row_words(terms)), _MOST_TASK_ROWS)
    down = ceil_div(rows, max(most_rows, ROW_UNIT))
    task_rows = min(ceil_div(rows, down * ROW_UNIT) * ROW_UNIT, rows)
    tiles, panels = samples * ceil_div(rows, task_rows), ceil_div(columns, WIDTH)
    worthwhile = max(task_rows, _FETCH_ROWS) * terms * columns // _LEAST_PRODUCTS
    across = max(
        min(ceil_div(_TASKS_PER_THREAD * threads, tiles), worthwhile),
        ceil_div(4 * task_rows * columns, _SUMS_BYTES),
    )
    if across > 1 and tiles == 1:
        across += -across % threads
    return task_rows, ceil_div(panels, across) * WIDTH


def _pack_bytes(b: Builder, packed: Tensor, right: Tensor, flip: int) -> None:
    (_, terms, columns), (_, *steps) = right.shape, right.layout.strides
    tasks = ceil_div(columns, WIDTH)
    b.launch(pack_byte_panel[uint8], tasks, (packed, right), terms, columns, *steps, flip)


@task_function()
def pack_byte_panel(
    task: int,
    scratch: Bytes,
    packed: Bytes,
    right: Bytes,
    terms: int,
    columns: int,
    term_step: int,
    column_step: int,
    flip: int,
) -> None:
    source = right + task * WIDTH * column_step, term_step, column_step
    count = min(WIDTH, columns - task * WIDTH)
    is_small = has_small_weights(source, terms, count, flip)
    pack_panel(packed + task * panel_bytes(terms), source, terms, count, flip, is_small)


@task_function()
def multiply_bytes(
    task: int,
    scratch: Sums,
    out: Sums,
    left: Bytes,
    right: Bytes,
    packed: Bytes,
    left_zero: Bytes,
    right_zero: Bytes,
    p: Int8Product,
    epilogue: Variadic,
) -> None:
    across, down = -(-p.columns // p.task_columns), -(-p.rows // p.task_rows)
    sample, row = task // (across * down), task // across % down * p.task_rows
    first = task % across * p.task_columns
    rows, end = min(p.task_rows, p.rows - row), min(first + p.task_columns, p.columns)
    out = out + (sample * p.rows + row) * p.columns
    left = left + (sample * p.left_sample + row * p.left_row)
    left_zero = left_zero + (sample * p.left_zero_sample + row * p.left_zero_row)
    right, right_zero = right + sample * p.right_sample, right_zero + sample * p.right_zero_sample

    # The stage takes the sums of a panel that has fewer than WIDTH columns.
    zeros, stage = scratch, scratch + WIDTH
    packed_rows = stage + rows * WIDTH
    free = address_of(packed_rows + rows * row_words(p.terms))
    panel = pointer_to("uint8", free + -free % CACHE_LINE_BYTES)
    # The value of IS_SMALL that the rows have been packed for.
    packed_for = -1
    for column in range(first, end, WIDTH):
        count = min(WIDTH, end - column)
        if address_of(packed):
            panel = packed + column // WIDTH * panel_bytes(p.terms)
        else:
            source = right + column * p.right_column, p.right_term, p.right_column
            pack_panel(panel, source, p.terms, count, p.right_flip, 0)
        is_small = panel_tail(panel, p.terms)[IS_SMALL]
        if is_small != packed_for:
            for r in range(rows):
                target, zero = packed_rows + r * row_words(p.terms), left_zero[r * p.left_zero_row]
                pack_row(target, left + r * p.left_row, p.terms, zero, p.left_flip, is_small)
            packed_for = is_small
        for i in range(count):
            unsigned = right_zero[(column + i) * p.right_zero_column] ^ p.right_flip ^ SIGN_BIT
            zeros[i] = unsigned - SIGN_BIT
        sums, pitch = (out + column, p.columns) if count == WIDTH else (stage, WIDTH)
        multiply_panel(sums, pitch, packed_rows, rows, p.terms, panel, zeros)
        for r in range(rows if count < WIDTH else 0):
            for i in range(count):
                out[r * p.columns + column + i] = stage[r * WIDTH + i]
    runs, length = (1, rows * p.columns) if across == 1 else (rows, end - first)
    for r in range(runs):
        apply_epilogue(epilogue, out + (r * p.columns + first), length)
