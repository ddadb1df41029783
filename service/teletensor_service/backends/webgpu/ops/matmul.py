"""matmul and linear."""

from teletensor.spec import views
from teletensor.spec.dtypes import is_float
from teletensor.spec.layout import Layout, View
from teletensor.spec.ops import matmul as ops

from ...builder import Builder
from ...launches import Tensor
from ..elements import PACK_LENGTH, VALUE_TYPES
from .products import ALGORITHMS, Product, multiply, signed
from .registry import KERNELS

_OPERANDS = """
fn left(at: Offsets, row: i32, k: i32) -> {T} {{
  return load_left(at.left + row * p.row_step + k * p.left_step);
}}
fn right(at: Offsets, column: i32, k: i32) -> {T} {{
  return load_right(at.right + column * p.column_step + k * p.right_step);
}}
"""


@KERNELS.register(ops.matmul, algorithms=lambda dtype: ALGORITHMS)
def matmul(
    b: Builder, out: Tensor, input: Tensor, other: Tensor, params: None, bias: Tensor | None = None
) -> None:
    """Floats may differ in dtype. `bias` has an element for each column, or one for all."""
    left, right = ops.as_matrices(input.layout, other.layout)
    *batch, height, terms = left.shape
    (row_step, left_step), (right_step, column_step) = left.strides[-2:], right.strides[-2:]
    width, given = right.shape[-1], {"left": input, "right": other, "bias": bias}
    steps = {"row_step": row_step, "left_step": left_step}
    lies_in_packs = is_float(out.dtype) and _has_packs(left, -1) and _has_packs(right, -2)
    product = Product(
        operands=_OPERANDS.format(T=VALUE_TYPES[signed(out).dtype]),
        reads={name: signed(each) for name, each in given.items() if each},
        values=steps | {"column_step": column_step, "right_step": right_step},
        batch=tuple(batch),
        strides={"left": left.strides[:-2], "right": right.strides[:-2], "bias": (0,) * len(batch)},
        height=height,
        width=width,
        terms=terms,
        is_left_along_terms=height == 1 or abs(left_step) <= abs(row_step),
        is_right_along_terms=width == 1 or abs(right_step) <= abs(column_step),
        bias_steps=(0, bias.layout.strides[0] if bias and bias.layout.numel() > 1 else 0),
        packed_operands=_OPERANDS.format(T="vec4<f32>") if lies_in_packs else None,
    )
    multiply(b, out, product)


def _has_packs(layout: Layout, dim: int) -> bool:
    """Whether each line along `dim` consists of whole, aligned packs."""
    dims = [*zip(layout.shape, layout.strides, strict=True)]
    terms, step = dims.pop(dim)
    starts = layout.offset, *(stride for size, stride in dims if size > 1)
    return step == 1 and not any(each % PACK_LENGTH for each in (terms, *starts))


@KERNELS.register(ops.linear, algorithms=lambda dtype: ALGORITHMS)
def linear(
    b: Builder, out: Tensor, input: Tensor, weight: Tensor, bias: Tensor | None, params: None
) -> None:
    other = View(weight.dtype, views.transpose(weight.layout, 0, -1), weight.storage)
    matmul(b, out, input, other, None, bias)
