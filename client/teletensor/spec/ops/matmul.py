"""Matrix products."""

import itertools
import math

from ..declare.kinds import Operand, check_same_dtype
from ..declare.meta import Result
from ..declare.registry import op
from ..dtypes import NUMBERS
from ..errors import ShapeError
from ..gradients import unchanged
from ..layout import Layout, Shape, broadcast_shapes
from ..value import Value

_SQUARE = [[1.0, 2.0], [3.0, 4.0]]


def as_matrices(left: Layout, right: Layout) -> tuple[Layout, Layout]:
    """matmul's operands as `[*batch, m, k]` and `[*batch, k, n]`. The result is `[*batch, m, n]`.

    Where all samples share `right`, and the rows of `left` lie evenly, they form one tall matrix.
    """
    if len(left.shape) == 1:
        left = Layout((1, *left.shape), (0, *left.strides), left.offset)
    if len(right.shape) == 1:
        right = Layout((*right.shape, 1), (*right.strides, 0), right.offset)
    batch = broadcast_shapes(input=left.shape[:-2], other=right.shape[:-2])
    left, right = (each.broadcast_to((*batch, *each.shape[-2:])) for each in (left, right))
    rows = [dim for dim in zip(left.shape[:-1], left.strides, strict=False) if dim[0] != 1]
    lie_evenly = all(a[1] == b[0] * b[1] for a, b in itertools.pairwise(rows))
    if lie_evenly and all(
        n == 1 or step == 0 for n, step in zip(batch, right.strides, strict=False)
    ):
        tall = math.prod(left.shape[:-1]), left.shape[-1]
        left = Layout(tall, (rows[-1][1] if rows else 0, left.strides[-1]), left.offset)
        right = Layout(right.shape[-2:], right.strides[-2:], right.offset)
    return left, right


@op(example={"input": _SQUARE, "other": [1, 10]}, dtypes=NUMBERS)
def matmul(input: Operand, other: Operand) -> Result:
    """The matrix product over the last two dimensions. The others broadcast.

    A vector counts as one row on the left and one column on the right, and that dimension is left
    out of the result. Both share one dtype; integers wrap.
    """
    check_same_dtype(input=input, other=other)
    got = f"got input {list(input.shape)}, other {list(other.shape)}"
    if not input.ndim or not other.ndim:
        raise ShapeError(f"both need at least one dimension; {got}")
    depth, other_depth = input.shape[-1], other.shape[-min(other.ndim, 2)]
    if depth != other_depth:
        raise ShapeError(f"rows of {depth} cannot meet columns of {other_depth}; {got}")
    batch = broadcast_shapes(input=input.shape[:-2], other=other.shape[:-2])
    columns = other.shape[-1:] if other.ndim > 1 else ()
    shape = (*batch, *input.shape[-2:-1], *columns)
    return Result(input.dtype, shape, depth=max(depth, 1))


def _with_vector_dims(grad: Value, shapes: dict[str, Shape]) -> Value:
    """The gradient as matrices, with the dimension that a vector on either side left out."""
    grad = grad.unsqueeze(-1) if len(shapes["other"]) == 1 else grad
    return grad.unsqueeze(-2) if len(shapes["input"]) == 1 else grad


def _rows(x: Value) -> Value:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


@matmul.gradient("input")
def _matmul_input(grad: Value, other: Value, shapes: dict[str, Shape]) -> Value:
    return _with_vector_dims(grad, shapes) @ (other[None] if other.ndim == 1 else other.mT)


@matmul.gradient("other")
def _matmul_other(grad: Value, input: Value, shapes: dict[str, Shape]) -> Value:
    grad, input = _with_vector_dims(grad, shapes), input[None] if input.ndim == 1 else input
    if len(shapes["other"]) <= 2:
        # One tall product saves making a gradient for each sample, and adding those up.
        return (_rows(input).mT @ _rows(grad)).view(shapes["other"])
    return input.mT @ grad


@op(example={"input": [1, 10], "weight": _SQUARE, "bias": [0.5, 0.5]}, dtypes=NUMBERS)
def linear(input: Operand, weight: Operand, bias: Operand | None = None) -> Result:
    """`input @ weight.T + bias`.

    `input` is `[..., in]`, `weight` is `[out, in]` or `[in]`, and `bias` is `[out]` or one element.
    """
    check_same_dtype(input=input, weight=weight, bias=bias)
    if not input.ndim or weight.ndim not in (1, 2) or input.shape[-1] != weight.shape[-1]:
        raise ShapeError(
            "input must be [..., in] and weight [out, in]; "
            f"got input {list(input.shape)}, weight {list(weight.shape)}"
        )
    columns = weight.shape[:-1]
    if bias is not None and bias.shape not in ((), columns, (1,) * len(columns)):
        raise ShapeError(f"bias must be {list(columns)}; got {list(bias.shape)}")
    shape = (*input.shape[:-1], *columns)
    return Result(input.dtype, shape, depth=max(input.shape[-1], 1))


@linear.gradient("input")
def _linear_input(grad: Value, weight: Value) -> Value:
    return grad @ weight if weight.ndim == 2 else grad.unsqueeze(-1) * weight


@linear.gradient("weight")
def _linear_weight(grad: Value, input: Value, shapes: dict[str, Shape]) -> Value:
    grad = grad if len(shapes["weight"]) == 2 else grad.unsqueeze(-1)
    return (_rows(grad).mT @ _rows(input)).view(shapes["weight"])


linear.gradient("bias")(unchanged)
