"""matmul and linear."""

import math
from typing import NamedTuple

import numpy as np

from teletensor.spec.dtypes import NAMES, Array, DType, float32, float64, int64, is_float, uint32
from teletensor.spec.layout import Layout, View
from teletensor.spec.ops import matmul as ops
from teletensor.spec.ops.matmul import as_matrices

from ...builder import Builder, strided
from ...dims import BITS, ceil_div, merged_dims
from ...fusion import Fusion
from ...launches import Tensor
from ..iterator import apply_epilogue, fusion_arguments
from ..native.compiler import native
from ..native.pointers import Pointer, Words, address_of, lane_count, lanes_of
from ..native.tasks import Variadic, task_function
from .conv.registers import BLOCK_ROWS, BLOCK_VECTORS
from .products import add_dots, add_rows, fill_run, multiply_panels, pack_panels
from .registry import KERNELS

BY_PANELS, BY_DOTS, BY_ROWS = range(3)
# Up to this many rows, packing the right would cost more than it saves.
FEW_ROWS = 3
# One pass: a block's rows stay in the first-level cache, and the packed tile in the second.
_PASS_BYTES, _TILE_BYTES = 2048, 192 * 1024
_DOT_TERMS, _ROW_COLUMNS = 8192, 1024
# What one task should do at least, in products, to be worth another thread.
_LEAST_PRODUCTS, _LEAST_UNPACKED_PRODUCTS = 2**20, 2**15
# Fewer rows would not pay for packing the tile again.
_LEAST_TASK_ROWS = 8 * BLOCK_ROWS
_TASKS_PER_THREAD, _UNPACKED_TASKS_PER_THREAD = 6, 2
_LEAST_SPLIT_TERMS, _SPLIT_PARTS = 2**13, 16
# Zero in every dtype.
_ZERO = np.zeros(8, np.uint8)


class Product(NamedTuple):
    method: int
    rows: int
    terms: int
    columns: int
    left_row: int
    left_term: int
    right_term: int
    right_column: int
    # The number of batch dimensions. Each has a row in the table: its size, and each side's stride.
    rank: int
    samples: int
    task_samples: int
    task_rows: int
    task_columns: int
    pass_terms: int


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
        left, right = b.cast(left, wide.dtype), b.cast(right, wide.dtype)
        _multiply(b, wide, left, right, bias and b.cast(bias, wide.dtype))
        b.copy(out, wide)
        return
    # Sums that wrap have the same bits, signed or not.
    dtype = out.dtype if is_float(out.dtype) else BITS[out.dtype.itemsize]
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
    packed = None
    if product.method == BY_PANELS and right.ndim == 2 and product.terms and is_float(dtype):
        padded = product.columns + -product.columns % (BLOCK_VECTORS * lanes_of(dtype))
        how = product.terms, product.columns, product.right_term, product.right_column
        packed = b.packed(right, product.terms * padded, _pack_right, *how, product.pass_terms)
    pointers = out, left, right, packed, bias or _ZERO, dims, *fusion_arguments(b, epilogue, out)
    b.launch(multiply_tiles[dtype], tasks, pointers, step, *product)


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
    """The second says that the sides are swapped: a result of one column lies as one row does."""
    left, right = as_matrices(left, right)
    (*batch, rows, terms), columns = left.shape, right.shape[-1]
    steps = left.strides[-2], left.strides[-1], right.strides[-2], right.strides[-1]
    if is_swapped := columns == 1 < rows:
        left, right, rows, columns, steps = right, left, 1, rows, steps[::-1]
    order = Layout.row_major(tuple(batch))
    dims = merged_dims(order.shape, order.strides, left.strides[:-2], right.strides[:-2])
    samples, depth = math.prod(batch), max(terms, 1)
    if rows <= FEW_ROWS and 1 in steps[2:]:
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
        task_rows, least = _even(rows, most, BLOCK_ROWS), _LEAST_PRODUCTS
    task_samples = ceil_div(least, task_rows * depth * task_columns)
    sharing = len(dims), samples, task_samples, task_rows, task_columns, pass_terms
    tasks = (
        ceil_div(samples, task_samples)
        * ceil_div(rows, task_rows)
        * ceil_div(columns, task_columns)
    )
    table = np.array([(size, *strides) for size, _, *strides in dims], int64)
    return tasks, is_swapped, table, Product(method, rows, terms, columns, *steps, *sharing)


@task_function(float32)
def pack_panel(
    task: int,
    scratch: Pointer,
    packed: Pointer,
    right: Pointer,
    terms: int,
    columns: int,
    term_step: int,
    column_step: int,
    pass_terms: int,
) -> None:
    width = BLOCK_VECTORS * lane_count(packed)
    column, padded = task * width, columns + -columns % width
    for done in range(0, terms, pass_terms):
        count = min(pass_terms, terms - done)
        source = (right + (done * term_step + column * column_step), term_step, column_step)
        target = packed + (done * padded + column * count)
        pack_panels(target, source, count, min(width, columns - column))


@task_function(float32)
def multiply_tiles(
    task: int,
    scratch: Pointer,
    out: Pointer,
    left: Pointer,
    right: Pointer,
    packed: Pointer,
    bias: Pointer,
    dims: Words,
    bias_step: int,
    p: Product,
    epilogue: Variadic,
) -> None:
    across, down = -(-p.columns // p.task_columns), -(-p.rows // p.task_rows)
    column, row = task % across * p.task_columns, task // across % down * p.task_rows
    first = task // (across * down) * p.task_samples
    rows, columns = min(p.task_rows, p.rows - row), min(p.task_columns, p.columns - column)
    for i in range(columns):
        scratch[i] = bias[(column + i) * bias_step]
    for sample in range(first, min(first + p.task_samples, p.samples)):
        a, b, rest = left + row * p.left_row, right + column * p.right_column, sample
        for number in range(p.rank):
            dim = dims + 3 * number
            at, rest = rest % dim[0], rest // dim[0]
            a, b = a + at * dim[1], b + at * dim[2]
        c = out + ((sample * p.rows + row) * p.columns + column)
        if p.method == BY_PANELS:
            _by_panels(c, a, b, packed, scratch, (rows, column, columns), p, epilogue)
        else:
            _unpacked(c, a, b, scratch, columns, p)
            _finish_rows(epilogue, c, rows, columns, p)


@native
def _finish_rows(epilogue: Words, c: Pointer, rows: int, columns: int, p: Product) -> None:
    if columns == p.columns:
        rows, columns = 1, rows * columns
    for row in range(rows):
        apply_epilogue(epilogue, c + row * p.columns, columns)


@native
def _by_panels(
    c: Pointer,
    a: Pointer,
    b: Pointer,
    all_packed: Pointer,
    bias: Pointer,
    tile: tuple[int, int, int],
    p: Product,
    epilogue: Words,
) -> None:
    """`tile` is (rows, the first column, columns). Scratch memory follows the bias."""
    (rows, column, columns), width = tile, BLOCK_VECTORS * lane_count(c)
    stage = bias + p.task_columns
    gathered = stage + BLOCK_ROWS * width
    packed = gathered + BLOCK_ROWS * (p.pass_terms + -p.pass_terms % lane_count(c))
    for done in range(0, max(p.terms, 1), p.pass_terms):
        terms = min(p.pass_terms, p.terms - done)
        if address_of(all_packed):
            packed = all_packed + (done * (p.columns + -p.columns % width) + column * terms)
        else:
            right = (b + done * p.right_term, p.right_term, p.right_column)
            pack_panels(packed, right, terms, columns)
        for row in range(0, rows, BLOCK_ROWS):
            out = (c + row * p.columns, p.columns)
            added = (out[0] if done else bias, p.columns if done else 0)
            left = (a + (row * p.left_row + done * p.left_term), p.left_row)
            sizes = min(BLOCK_ROWS, rows - row), terms, columns
            if p.left_term != 1:
                for r in range(sizes[0]):
                    for i in range(terms):
                        gathered[r * terms + i] = left[0][r * p.left_row + i * p.left_term]
                left = (gathered, terms)
            multiply_panels(out, added, left, packed, sizes, stage)
            if done + terms == p.terms:
                _finish_rows(epilogue, out[0], sizes[0], columns, p)


@native
def _unpacked(c: Pointer, a: Pointer, b: Pointer, bias: Pointer, columns: int, p: Product) -> None:
    """Scratch memory follows the bias."""
    sums = bias + p.task_columns
    vector = sums + p.task_columns
    for row in range(p.rows):
        out = c + row * p.columns
        for done in range(0, max(p.terms, 1), p.pass_terms):
            terms = min(p.pass_terms, p.terms - done)
            for i in range(terms):
                vector[i] = a[row * p.left_row + (done + i) * p.left_term]
            fill_run(sums, 0.0, columns)
            if p.method == BY_DOTS:
                add_dots(sums, vector, (b + done, p.right_column), columns, terms)
            else:
                add_rows(sums, vector, (b + done * p.right_term, p.right_term), terms, columns)
            for i in range(columns):
                out[i] = sums[i] + (out[i] if done else bias[i])
