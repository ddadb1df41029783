"""matmul and linear: choosing the method and the tasks."""

import math

import numpy as np

from teletensor.spec.dtypes import (
    HALVES,
    NAMES,
    Array,
    DType,
    float32,
    float64,
    int64,
    is_float,
    uint32,
)
from teletensor.spec.layout import Layout, View
from teletensor.spec.ops import matmul as ops
from teletensor.spec.ops.matmul import as_matrices

from ...builder import Builder, strided
from ...dims import BITS, ceil_div, merged_dims
from ...fusion import Fusion
from ...launches import Tensor
from ..iterator import fusion_arguments
from ..native.pointers import lanes_of
from .conv.registers import BLOCK_ROWS, BLOCK_VECTORS
from .matmul_bfloat16 import can_round, multiply_pairs, packed_right, rounded_left
from .matmul_tasks import BY_DOTS, BY_PANELS, BY_ROWS, Product, multiply_tiles, pack_panel
from .products import MOST_UNPACKED_ROWS
from .registry import KERNELS

# One pass: a block's rows stay in the first-level cache, and the packed tile in the second.
_PASS_BYTES, _TILE_BYTES = 2048, 192 * 1024
_DOT_TERMS, _ROW_COLUMNS = 8192, 1024
# What one task should do at least, in products, to be worth another thread.
_LEAST_PRODUCTS, _LEAST_UNPACKED_PRODUCTS = 2**20, 2**15
# Fewer rows would not pay for packing the tile again.
_LEAST_TASK_ROWS = 8 * BLOCK_ROWS
_TASKS_PER_THREAD, _UNPACKED_TASKS_PER_THREAD = 6, 2
# A job pauses only between tasks, so one does at most this many products: about a millisecond's.
_MOST_PRODUCTS = 2**25
# Products that have no panels, or are of integers, take about this many times as long.
_SLOW_PRODUCT = 4
_MOST_LAUNCHES = 1024
_LEAST_SPLIT_TERMS, _SPLIT_PARTS = 2**13, 16
# Zero in every dtype.
_ZERO = np.zeros(8, np.uint8)


@KERNELS.register(ops.matmul, epilogue_dtypes=(float32, float64))
def matmul(
    b: Builder,
    out: Tensor,
    input: Tensor,
    other: Tensor,
    params: None,
    epilogue: Fusion | None = None,
) -> None:
    _multiply(b, out, input, other, None, epilogue)


@KERNELS.register(ops.linear, epilogue_dtypes=(float32, float64))
def linear(
    b: Builder,
    out: Tensor,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    params: None,
    epilogue: Fusion | None = None,
) -> None:
    shape, strides, offset = weight.layout
    transposed = View(weight.dtype, Layout(shape[::-1], strides[::-1], offset), weight.storage)
    _multiply(b, out, input, transposed, bias, epilogue)


def _multiply(
    b: Builder,
    out: Tensor,
    left: Tensor,
    right: Tensor,
    bias: Tensor | None,
    epilogue: Fusion | None = None,
) -> None:
    if out.dtype.itemsize < 4:
        wide = b.temporary(float32 if is_float(out.dtype) else uint32, out.shape)
        # With one column the sides may be swapped, and only the kernel's right can be 16-bit.
        if not (right.dtype in HALVES and right.ndim > 1 and right.shape[-1] > 1):
            right = b.cast(right, wide.dtype)
        _multiply(b, wide, b.cast(left, wide.dtype), right, bias and b.cast(bias, wide.dtype))
        b.copy(out, wide)
        return
    # Sums that wrap have the same bits, signed or not.
    dtype = out.dtype if is_float(out.dtype) else BITS[out.dtype.itemsize]
    if is_rounded := b.target.uses_bfloat16 and can_round(left, right):
        left = rounded_left(b, left)
    tasks, is_swapped, dims, product = _tiling(
        dtype, left.layout, right.layout, b.target.processors
    )
    is_plain = bias is None and epilogue is None and left.ndim == right.ndim == 2
    if is_plain and tasks < b.target.processors and product.terms >= _LEAST_SPLIT_TERMS:
        _multiply_in_parts(b, out, left, right)
        return
    if is_swapped:
        left, right = right, left
    step = bias.layout.strides[0] if bias and bias.ndim and bias.shape[0] > 1 else 0
    function, packed = multiply_tiles[right.dtype if is_float(dtype) else dtype], None
    can_stream = product.method == BY_PANELS and product.left_term == 1 and product.terms
    if is_rounded:
        function, packed = multiply_pairs[dtype], packed_right(b, right, product)
    elif can_stream and right.ndim == 2 and is_float(dtype):
        padded = product.columns + -product.columns % (BLOCK_VECTORS * lanes_of(dtype))
        how = product.terms, product.columns, product.right_term, product.right_column
        packed = b.packed(right, product.terms * padded, _pack_right, *how, product.pass_terms)
    pointers = out, left, right, packed, bias or _ZERO, dims, *fusion_arguments(b, epilogue, out)
    depth = product.end_term
    span = depth if is_rounded else _launch_terms(dtype, product)
    for first in range(0, depth, span):
        b.launch(function, tasks, pointers, step, *product[:-2], first, min(first + span, depth))


def _launch_terms(dtype: DType, p: Product) -> int:
    """Long sums take several launches. Unlike fewer rows in a task, that repeats no packing."""
    columns = max(p.task_columns, lanes_of(dtype))
    per_pass = p.task_samples * p.task_rows * columns * p.pass_terms
    if p.method != BY_PANELS or not is_float(dtype):
        per_pass *= _SLOW_PRODUCT
    passes = ceil_div(p.end_term, p.pass_terms)
    if per_pass * passes <= 2 * _MOST_PRODUCTS:
        return p.end_term
    return p.pass_terms * max(_MOST_PRODUCTS // per_pass, ceil_div(passes, _MOST_LAUNCHES))


def _multiply_in_parts(b: Builder, out: Tensor, left: Tensor, right: Tensor) -> None:
    """A small result of long sums would be one task, so each sum is cut into parts."""
    (rows, terms), columns = left.shape, right.shape[1]
    (left_row, left_term), (right_term, right_column) = left.layout.strides, right.layout.strides
    count, rest = divmod(terms, _SPLIT_PARTS)
    sums = b.temporary(out.dtype, (_SPLIT_PARTS + bool(rest), rows, columns))
    for first, parts, size in [(0, _SPLIT_PARTS, count), (_SPLIT_PARTS, 1, rest)][: 1 + bool(rest)]:
        lefts = [(parts, count * left_term), (rows, left_row), (size, left_term)]
        rights = [(parts, count * right_term), (size, right_term), (columns, right_column)]
        layout = Layout.row_major((parts, rows, columns), first * rows * columns)
        _multiply(
            b,
            View(sums.dtype, layout, sums.storage),
            strided(left, lefts, first * count * left_term),
            strided(right, rights, first * count * right_term),
            None,
        )
    b.call("sum", out, input=sums, dim=0, dtype=NAMES[out.dtype])


def _pack_right(b: Builder, packed: Tensor, right: Tensor, terms: int, *how: int) -> None:
    """All of the right's panels for the first pass, then all for the second, and so on."""
    panels = ceil_div(how[0], BLOCK_VECTORS * lanes_of(right.dtype))
    b.launch(pack_panel[right.dtype], panels, (packed, right), terms, *how)


def _even(count: int, most: int, unit: int) -> int:
    """The size of the fewest, most equal parts of about `most` at most, in whole units."""
    return ceil_div(count, ceil_div(count, max(most, 1)) * unit) * unit


def _tiling(
    dtype: DType, left: Layout, right: Layout, threads: int
) -> tuple[int, bool, Array, Product]:
    """The tasks, whether the operands are swapped, the table of batch dimensions, and the sizes.

    They are swapped for a result of one column, which lies in memory as one row does.
    """
    left, right = as_matrices(left, right)
    (*batch, rows, terms), columns = left.shape, right.shape[-1]
    steps = left.strides[-2], left.strides[-1], right.strides[-2], right.strides[-1]
    if is_swapped := columns == 1 < rows:
        left, right, rows, columns, steps = right, left, 1, rows, steps[::-1]
    order = Layout.row_major(tuple(batch))
    dims = merged_dims(order.shape, order.strides, left.strides[:-2], right.strides[:-2])
    samples, depth = math.prod(batch), max(terms, 1)
    if rows <= MOST_UNPACKED_ROWS and 1 in steps[2:]:
        method = BY_DOTS if steps[2] == 1 else BY_ROWS
        # Memory is read fastest in long runs, so there are no more tasks than balance needs.
        share = ceil_div(samples * columns, _UNPACKED_TASKS_PER_THREAD * threads)
        most = max(min(share, _LEAST_PRODUCTS // depth), _LEAST_UNPACKED_PRODUCTS // depth + 1)
        most = most if method == BY_DOTS else _ROW_COLUMNS
        pass_terms, task_rows, task_columns = _DOT_TERMS, rows, _even(columns, min(most, 4096), 4)
        least = _LEAST_UNPACKED_PRODUCTS
    else:
        method, pass_terms = BY_PANELS, _even(depth, _PASS_BYTES // dtype.itemsize, 1)
        most = min(_TILE_BYTES // (pass_terms * dtype.itemsize), 4096)
        task_columns = _even(columns, most, BLOCK_VECTORS * lanes_of(dtype))
        splits = ceil_div(_TASKS_PER_THREAD * threads, samples * ceil_div(columns, task_columns))
        most = max(
            ceil_div(rows, splits), _LEAST_TASK_ROWS, _LEAST_PRODUCTS // (depth * task_columns)
        )
        most = min(most, 2 * _MOST_PRODUCTS // (pass_terms * max(task_columns, lanes_of(dtype))))
        task_rows, least = _even(rows, most, BLOCK_ROWS), _LEAST_PRODUCTS
    task_samples = ceil_div(least, task_rows * depth * task_columns)
    sharing = len(dims), samples, task_samples, task_rows, task_columns, pass_terms
    tasks = (
        ceil_div(samples, task_samples)
        * ceil_div(rows, task_rows)
        * ceil_div(columns, task_columns)
    )
    table = np.array([(size, *strides) for size, _, *strides in dims], int64)
    return (
        tasks,
        is_swapped,
        table,
        Product(method, rows, terms, columns, *steps, *sharing, 0, depth),
    )
