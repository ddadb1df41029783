"""Scaling each row of a tensor by what the row holds."""

import math
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from ..composite import composite
from ..declare.kinds import Dim, Dims, DTypeName, Operand, Scalar
from ..declare.meta import Result
from ..declare.registry import op
from ..dtypes import FLOATS, HALVES, NAMES, float32, is_float
from ..errors import ArgumentError, DTypeError, ShapeError
from ..gradients import widened
from ..layout import Shape, dimension
from ..value import Value

_EXAMPLE = [[1.0, 2.0, 3.0], [0.0, 0.0, 0.0]]
# Roughly how many instructions each element takes.
_COST = 8


class Norm(NamedTuple):
    # The number of elements that are normalised together.
    width: int
    eps: float


@op(example={"input": _EXAMPLE, "dim": -1})
def softmax(input: Operand, dim: Dim, dtype: DTypeName | None = None) -> Result:
    """`exp(input)`, scaled to add up to 1 along `dim`, after a cast to `dtype`."""
    dtype = input.dtype if dtype is None else dtype
    if not is_float(dtype):
        raise DTypeError(f"it needs floats; got {NAMES[dtype]}. Give a float dtype")
    return Result(dtype, input.shape, dimension(input.shape, dim), _COST)


@softmax.gradient("input")
def _softmax_gradient(grad: Value, out: Value, dim: int) -> Value:
    return out * (grad - (grad * out).sum(dim, True))


@op(example={"input": _EXAMPLE, "dim": -1})
def log_softmax(input: Operand, dim: Dim, dtype: DTypeName | None = None) -> Result:
    """The logarithm of `softmax`, without its underflow."""
    return softmax.rule(input, dim, dtype)


@log_softmax.gradient("input")
def _log_softmax_gradient(grad: Value, out: Value, dim: int) -> Value:
    return grad - out.exp() * grad.sum(dim, True)


@op(example={"input": _EXAMPLE, "normalized_shape": [3]}, dtypes=FLOATS)
def layer_norm(
    input: Operand,
    normalized_shape: Dims,
    weight: Operand | None = None,
    bias: Operand | None = None,
    eps: Scalar = 1e-5,
) -> Result:
    """`(input - mean) / sqrt(variance + eps) * weight + bias`, over the last dimensions.

    Those have `normalized_shape`, as do `weight` and `bias`. The three share a dtype, but a 16-bit
    input may have float32 ones.
    """
    _check_norm(input, normalized_shape, eps, weight=weight, bias=bias)
    return Result(input.dtype, input.shape, Norm(math.prod(normalized_shape), float(eps)), _COST)


@layer_norm.gradient()
def _layer_norm_gradients(
    grad: Value,
    input: Value,
    normalized_shape: Shape,
    weight: Value | None,
    eps: float,
    wanted: Container[str],
) -> dict[str, Value]:
    grad, input, dims = widened(grad), widened(input), _last_dims(normalized_shape)
    normed, parts = input.layer_norm(normalized_shape, eps=eps), {"bias": grad}
    if "weight" in wanted:
        parts["weight"] = grad * normed
    if "input" in wanted:
        grad, centred = grad if weight is None else grad * weight, input - input.mean(dims, True)
        along = normed * (grad * normed).mean(dims, True)
        factor = ((centred * centred).mean(dims, True) + eps).rsqrt()
        parts["input"] = (grad - grad.mean(dims, True) - along) * factor
    return parts


@composite(example={"input": _EXAMPLE, "normalized_shape": [3]}, dtypes=FLOATS)
def rms_norm(
    input: Value, normalized_shape: Dims, weight: Value | None = None, eps: Scalar | None = None
) -> Value:
    """`input / sqrt(mean(input ** 2) + eps) * weight`, over the last dimensions.

    The shapes and dtypes are as for `layer_norm`. By default `eps` is the machine epsilon of
    float32, or of float64 for a float64 input.
    """
    _check_norm(input, normalized_shape, eps or 0, weight=weight)
    x = widened(input)
    eps = float(np.finfo(x.dtype).eps) if eps is None else eps
    normed = x * ((x * x).mean(_last_dims(normalized_shape), True) + eps).rsqrt()
    return (normed if weight is None else normed * weight).to_dtype(input.dtype)


def _last_dims(normalized_shape: Shape) -> Shape:
    return tuple(range(-len(normalized_shape), 0))


def _check_norm(
    input: Operand | Value, normalized_shape: Shape, eps: float, **affine: Operand | Value | None
) -> None:
    if not normalized_shape or input.shape[-len(normalized_shape) :] != normalized_shape:
        raise ShapeError(f"input {list(input.shape)} must end in {list(normalized_shape)}")
    if not 0 <= eps < 1e300:
        raise ArgumentError(f"eps must be finite and not negative; got {eps}")
    for name, each in affine.items():
        if each is None:
            continue
        if each.shape != normalized_shape:
            raise ShapeError(f"{name} must be {list(normalized_shape)}; got {list(each.shape)}")
        if each.dtype != input.dtype and not (input.dtype in HALVES and each.dtype == float32):
            raise DTypeError(
                f"input is {NAMES[input.dtype]} but {name} is {NAMES[each.dtype]}; "
                f"cast {name} to {NAMES[input.dtype]}"
            )
