"""softmax and layer_norm, a row at a time."""

import math
from typing import NamedTuple

from teletensor.spec.dtypes import float32
from teletensor.spec.layout import Layout, View
from teletensor.spec.ops import normalize as ops
from teletensor.spec.ops.normalize import Norm

from ...builder import Builder
from ...dims import around, ceil_div
from ...launches import Tensor
from ..native.arithmetic import (
    exp_of_nonpositive,
    filled,
    larger,
    largest,
    load_part,
    store_part,
    total,
)
from ..native.compiler import native
from ..native.pointers import Pointer, as_float, lane_count
from ..native.tasks import float_word, task_function
from ..native.vectors import load, store
from .normalize_columns import (
    LONGEST_SHORT_ROW,
    launch_short_rows,
    normalize_columns,
    softmax_columns,
)
from .normalize_long_rows import LONGEST_ROW, layer_norm_in_steps, softmax_in_steps
from .registry import KERNELS, halves_in_float32

_ELEMENTS_PER_TASK = 2**15
# So many are summed in the row's dtype, and those sums in float64.
_SUMMED_TOGETHER = 2048
# Fewer short rows would not repay staging them.
_LEAST_SHORT_ROWS = 32


class RowTiling(NamedTuple):
    number: int
    width: int
    per_task: int


def _rows(elements: int, width: int) -> tuple[int, RowTiling]:
    rows = RowTiling(elements // width, width, ceil_div(_ELEMENTS_PER_TASK, width))
    return ceil_div(rows.number, rows.per_task), rows


def _has_short_rows(out: Tensor, width: int) -> bool:
    return width <= LONGEST_SHORT_ROW and out.layout.numel() >= _LEAST_SHORT_ROWS * width


@KERNELS.register(ops.softmax)
def softmax(b: Builder, out: Tensor, input: Tensor, dim: int) -> None:
    _softmax(b, out, input, dim, False)


@KERNELS.register(ops.log_softmax)
def log_softmax(b: Builder, out: Tensor, input: Tensor, dim: int) -> None:
    _softmax(b, out, input, dim, True)


@halves_in_float32
def _softmax(b: Builder, out: Tensor, input: Tensor, dim: int, is_log: bool) -> None:
    input, result, shape = b.cast(input, out.dtype), out, around(out.shape, dim)
    if _has_short_rows(out, shape[1]):
        launch_short_rows(b, softmax_columns[out.dtype], (out, b.row_major(input)), shape, is_log)
        return
    if shape[1] > LONGEST_ROW:
        softmax_in_steps(b, out, input, dim, is_log)
        return
    if dim < out.ndim - 1:
        input, out = _moved_last(input, dim), _moved_last(out, dim)
        result = b.temporary(out.dtype, out.shape)
    tasks, rows = _rows(out.layout.numel(), out.shape[-1] if out.ndim else 1)
    b.launch(softmax_rows[out.dtype], tasks, (result, b.row_major(input)), is_log, *rows)
    if result is not out:
        b.copy(out, result)


def _moved_last(view: Tensor, dim: int) -> Tensor:
    shape, strides = ((*each[:dim], *each[dim + 1 :], each[dim]) for each in view.layout[:2])
    return View(view.dtype, Layout(shape, strides, view.layout.offset), view.storage)


@KERNELS.register(ops.layer_norm)
@halves_in_float32
def layer_norm(
    b: Builder, out: Tensor, input: Tensor, weight: Tensor | None, bias: Tensor | None, norm: Norm
) -> None:
    if norm.width > LONGEST_ROW:
        layer_norm_in_steps(b, out, input, weight, bias, norm)
        return
    pointers = out, *(each and b.row_major(each) for each in (input, weight, bias))
    if _has_short_rows(out, norm.width):
        shape = out.layout.numel() // norm.width, norm.width, 1
        launch_short_rows(b, normalize_columns[out.dtype], pointers, shape, float_word(norm.eps))
        return
    tasks, rows = _rows(out.layout.numel(), norm.width)
    has = weight is not None, bias is not None
    b.launch(normalize_rows[out.dtype], tasks, pointers, *has, float_word(norm.eps), *rows)


@native
def row_max(row: Pointer, count: int) -> float:
    """The greatest element that is not NaN."""
    lowest = even = odd = filled(row, -math.inf)
    lanes = lane_count(row)
    paired = count - count % (2 * lanes)
    for i in range(0, paired, 2 * lanes):
        even, odd = larger(even, load(row + i)), larger(odd, load(row + (i + lanes)))
    for i in range(paired, count, lanes):
        even = larger(even, load_part(row + i, count - i, lowest))
    return float(largest(larger(even, odd)))


@native
def exponentiate(out: Pointer, row: Pointer, count: int, peak: float) -> float:
    """out = exp(row - peak), and returns its sum."""
    lowest, peaks, whole = filled(row, -math.inf), filled(row, peak), 0.0
    lanes = lane_count(row)
    # Two vectors at once, since each is one long chain of dependent steps.
    paired = count - count % (2 * lanes)
    for start in range(0, paired, _SUMMED_TOGETHER):
        sums = filled(row, 0)
        for i in range(start, min(start + _SUMMED_TOGETHER, paired), 2 * lanes):
            even, odd = (
                exp_of_nonpositive(load(row + i) - peaks),
                exp_of_nonpositive(load(row + (i + lanes)) - peaks),
            )
            store(out + i, even)
            store(out + (i + lanes), odd)
            sums = sums + (even + odd)
        whole += total(sums)
    for i in range(paired, count, lanes):
        powers = exp_of_nonpositive(load_part(row + i, count - i, lowest) - peaks)
        store_part(out + i, count - i, powers)
        whole += total(powers)
    return whole


@native
def rescale(
    out: Pointer, row: Pointer, count: int, less: float, factor: float, plus: float
) -> None:
    """out = (row - less) * factor + plus."""
    taken, factors, added = filled(row, less), filled(row, factor), filled(row, plus)
    for i in range(0, count, lane_count(row)):
        values = load_part(row + i, count - i, taken)
        store_part(out + i, count - i, (values - taken) * factors + added)


@task_function(float32)
def softmax_rows(
    task: int, scratch: Pointer, out: Pointer, input: Pointer, is_log: int, rows: RowTiling
) -> None:
    width = rows.width
    for row in range(task * rows.per_task, min((task + 1) * rows.per_task, rows.number)):
        y, x = out + row * width, input + row * width
        peak = row_max(x, width)
        whole = exponentiate(y, x, width, peak)
        if is_log:
            rescale(y, x, width, peak, 1.0, -math.log(whole))
        else:
            rescale(y, y, width, 0.0, 1 / whole, 0.0)


@native
def _moments(row: Pointer, count: int, about: float) -> tuple[float, float]:
    """The means of the elements' distances from `about`, and of their squares."""
    centre, first, second = filled(row, about), 0.0, 0.0
    lanes = lane_count(row)
    # Two vectors at once, since each sum is one long chain of dependent steps.
    paired = count - count % (2 * lanes)
    for start in range(0, paired, _SUMMED_TOGETHER):
        sums = even_squares = odd_squares = filled(row, 0)
        for i in range(start, min(start + _SUMMED_TOGETHER, paired), 2 * lanes):
            even, odd = load(row + i) - centre, load(row + (i + lanes)) - centre
            sums = sums + (even + odd)
            even_squares, odd_squares = even_squares + even * even, odd_squares + odd * odd
        first, second = first + total(sums), second + total(even_squares + odd_squares)
    for i in range(paired, count, lanes):
        distances = load_part(row + i, count - i, centre) - centre
        first, second = first + total(distances), second + total(distances * distances)
    return first / count, second / count


@task_function(float32)
def normalize_rows(
    task: int,
    scratch: Pointer,
    out: Pointer,
    input: Pointer,
    weight: Pointer,
    bias: Pointer,
    has_weight: int,
    has_bias: int,
    eps: int,
    rows: RowTiling,
) -> None:
    width, zeros, ones = rows.width, filled(out, 0), filled(out, 1)
    for row in range(task * rows.per_task, min((task + 1) * rows.per_task, rows.number)):
        y, x = out + row * width, input + row * width
        rough = _moments(x, width, 0.0)[0]
        # The second pass makes up for the rounding of the first.
        error, spread = _moments(x, width, rough)
        centre, errors = filled(x, rough), filled(x, error)
        factors = filled(x, 1 / math.sqrt(max(spread - error * error, 0.0) + as_float(eps)))
        whole = width - width % lane_count(x)
        for i in range(0, whole, lane_count(x)):
            scaled = (load(x + i) - centre - errors) * factors
            scaled = scaled * (load(weight + i) if has_weight else ones)
            store(y + i, scaled + (load(bias + i) if has_bias else zeros))
        if whole < width:
            i, left = whole, width - whole
            scaled = (load_part(x + i, left, zeros) - centre - errors) * factors
            scaled = scaled * (load_part(weight + i, left, zeros) if has_weight else ones)
            store_part(
                y + i, left, scaled + (load_part(bias + i, left, zeros) if has_bias else zeros)
            )
