"""Describing a product of strided tensors to cuBLASLt.

A row-major matrix is its transpose in column-major order. So for `out = left @ right` the library
computes `out.T = right.T @ left.T`: its A is `right`, its B is `left`, and its bias, which has an
element for each of its rows, has one for each column of `out`.
"""

import math
from typing import Any

from teletensor.spec import views
from teletensor.spec.dtypes import bfloat16, float32, is_float, uint8
from teletensor.spec.layout import Layout, Shape, View
from teletensor.spec.ops.matmul import as_matrices
from teletensor.spec.precision import HIGHEST

from ...builder import Builder, Target, reshaped
from ...launches import Tensor, byte_offset
from ..factors import zero_unused_strides
from ..fast_paths import Describe
from .calls import BIAS_ALIGNMENT, CUBLASLT, Gemm, Matrix

# With more terms, a float32 sum in one sequence may drift beyond what `highest` promises.
_MOST_FLOAT32_TERMS = 2**14
# The library's kernels keep sizes in 32 bits, and some number their batch as a grid's z.
_MOST_SIZE, _MOST_BATCH = 2**31 - 1, 2**16 - 1
# NVIDIA advises 32 MiB on Hopper. A small product gets less, since it counts against a quota.
_LEAST_WORKSPACE, _MOST_WORKSPACE = 2**20, 2**25


def product_paths(
    target: Target,
    out: Tensor,
    left: Tensor,
    right: Tensor,
    *addends: Tensor | None,
    has_gelu: bool = False,
) -> dict[str, Describe]:
    """The path for `choose`, if cuBLASLt can compute `out = left @ right + sum(addends)`.

    The factors follow matmul's rules. `out` is row-major, and the addends, at most two, broadcast
    to it. With `has_gelu`, the tanh GELU is applied to the sum.
    """
    dtype = out.dtype
    if not is_float(dtype) or (dtype == bfloat16 and not target.has_bfloat16):
        return {}
    left_layout, right_layout = as_matrices(left.layout, right.layout)
    (*batch, m, terms), n = left_layout.shape, right_layout.shape[-1]
    is_too_long = dtype == float32 and target.precision == HIGHEST and terms > _MOST_FLOAT32_TERMS
    if not terms or is_too_long or max(m, n, terms) > _MOST_SIZE or math.prod(batch) > _MOST_BATCH:
        return {}
    factors = View(dtype, right_layout, right.storage), View(dtype, left_layout, left.storage)
    # A factor that the library cannot read is copied, unless the copy would outgrow it.
    if not all(_matrix(target, each) or _is_dense(each.layout) for each in factors):
        return {}
    present = [_broadcast(each, out.shape) for each in addends if each is not None]
    shape = math.prod(batch), m, n
    return {CUBLASLT: lambda b: _launch(b, out, shape, factors, present, has_gelu)}


def _launch(
    b: Builder,
    out: Tensor,
    shape: Shape,
    factors: tuple[Tensor, Tensor],
    addends: list[Tensor],
    has_gelu: bool,
) -> None:
    """`shape` is the result's as `[batch, m, n]`."""
    target, dtype, result = b.target, out.dtype, reshaped(out, *shape)
    right, left = (each if _matrix(target, each) else b.copied(each) for each in factors)
    bias, others = None, []
    for addend in addends:
        row = None if bias else _repeated_row(addend, shape)
        if row is None:
            others.append(addend)
        else:
            is_usable = row.layout.is_row_major() and not byte_offset(row) % BIAS_ALIGNMENT
            bias = row if is_usable else b.copied(row)
    added = reshaped(_whole_sum(b, out, others), *shape) if others else None
    matrices: list[Any] = [each and _matrix(target, each) for each in (right, left, added, result)]
    size = sum(each.layout.numel() for each in (right, left, result)) * dtype.itemsize
    size = min(max(1 << size.bit_length(), _LEAST_WORKSPACE), _MOST_WORKSPACE)
    precision = target.precision if dtype == float32 else HIGHEST
    gemm = Gemm(dtype, precision, shape[0], bias is not None, has_gelu, size, *matrices)
    b.launch(gemm, None, (result, right, left, added, bias, b.temporary(uint8, (size,))))


def _whole_sum(b: Builder, out: Tensor, addends: list[Tensor]) -> Tensor:
    """The library's C, which must be a whole matrix like the result, but may be that itself."""
    if len(addends) == 2:
        return b.call("add", out, input=addends[0], other=addends[1])
    return addends[0] if addends[0].layout.is_row_major() else b.copy(out, addends[0])


def _matrix(target: Target, tensor: Tensor) -> Matrix | None:
    """The column-major form of the transposes of `[*batch, height, width]`, if there is one."""
    *batch, height, width = tensor.shape
    layout = views.reshape(tensor.layout, (math.prod(batch), height, width))
    if layout is None:
        return None
    # A stride along one element is never used, so it may be whatever suits the library.
    batch_stride, down, across = zero_unused_strides(layout).strides
    if (width == 1 or across == 1) and (height == 1 or down >= width):
        rows, columns, leading, is_transposed = width, height, down or width, False
    elif (height == 1 or down == 1) and across >= height:
        rows, columns, leading, is_transposed = height, width, across, True
    else:
        return None
    if leading > _MOST_SIZE or batch_stride < 0:
        return None
    steps = (each * tensor.dtype.itemsize for each in (leading, batch_stride))
    alignment = math.gcd(target.slot_alignment, byte_offset(tensor), *steps)
    return Matrix(rows, columns, leading, batch_stride, alignment, is_transposed)


def _is_dense(layout: Layout) -> bool:
    low, high = layout.span()
    return layout.numel() <= high - low


def _broadcast(tensor: Tensor, shape: Shape) -> Tensor:
    return View(tensor.dtype, tensor.layout.broadcast_to(shape), tensor.storage)


def _repeated_row(addend: Tensor, shape: Shape) -> Tensor | None:
    """The addend's first row, if all its rows are the same when it is seen as `[batch, m, n]`."""
    layout = views.reshape(addend.layout, (shape[0] * shape[1], shape[2]))
    if layout is None or (layout.shape[0] > 1 and layout.strides[0]):
        return None
    return View(addend.dtype, Layout(shape[2:], layout.strides[1:], layout.offset), addend.storage)
