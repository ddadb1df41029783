"""Scaling each row of a tensor by what the row holds."""

import math
from typing import NamedTuple

from ..dtypes import FLOATS, HALVES, NAMES, float32, is_float
from ..errors import ArgumentError, DTypeError, ShapeError
from .declare import op
from .kinds import Dim, Dims, DTypeName, Operand, Scalar, dimension
from .meta import Result, summed_bytes

_EXAMPLE = [[1.0, 2.0, 3.0], [0.0, 0.0, 0.0]]
# Instructions for each element, roughly.
_COST = 8


class Norm(NamedTuple):
    # The elements that are normalised together.
    width: int
    eps: float


@op(example={"input": _EXAMPLE, "dim": -1})
def softmax(input: Operand, dim: Dim, dtype: DTypeName | None = None) -> Result:
    """`exp(input)`, scaled to add up to 1 along `dim`, after a cast to `dtype`."""
    dtype = input.dtype if dtype is None else dtype
    if not is_float(dtype):
        raise DTypeError(f"it needs floats; got {NAMES[dtype]}. Give a float dtype")
    at = dimension(input.shape, dim)
    # Any other dimension is moved last, and back.
    moved = 2 * input.layout.numel() * summed_bytes(dtype) if at < input.ndim - 1 else 0
    return Result(dtype, input.shape, at, _COST, temporary_bytes=moved)


@op(example={"input": _EXAMPLE, "dim": -1})
def log_softmax(input: Operand, dim: Dim, dtype: DTypeName | None = None) -> Result:
    """The logarithm of `softmax`, without its underflow."""
    return softmax.rule(input, dim, dtype)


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
    if not normalized_shape or input.shape[-len(normalized_shape) :] != normalized_shape:
        raise ShapeError(f"input {list(input.shape)} must end in {list(normalized_shape)}")
    if not 0 <= eps < 1e300:
        raise ArgumentError(f"eps must be finite and not negative; got {eps}")
    for name, each in (("weight", weight), ("bias", bias)):
        if each is None:
            continue
        if each.shape != normalized_shape:
            raise ShapeError(f"{name} must be {list(normalized_shape)}; got {list(each.shape)}")
        if each.dtype != input.dtype and not (input.dtype in HALVES and each.dtype == float32):
            raise DTypeError(
                f"input is {NAMES[input.dtype]} but {name} is {NAMES[each.dtype]}; "
                f"cast {name} to {NAMES[input.dtype]}"
            )
    return Result(input.dtype, input.shape, Norm(math.prod(normalized_shape), float(eps)), _COST)
