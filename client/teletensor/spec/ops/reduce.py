"""Reducing some dimensions to one value.

A reduction's `params` are the reduced dimensions, in order and counted from the front.
"""

import math

from ..composite import composite
from ..declare.kinds import Dim, Dims, DTypeName, Flag, Operand
from ..declare.meta import Result
from ..declare.registry import op
from ..dtypes import NAMES, NUMBERS, DType, int64, is_float
from ..errors import ArgumentError, DTypeError, ShapeError
from ..gradients import widened
from ..layout import Shape, dimension
from ..value import Value

_EXAMPLE = {"input": [[1.0, 5.0, 3.0], [4.0, 2.0, 6.0]], "dim": -1}


def reduced_dims(shape: Shape, dim: Shape | int | None) -> Shape:
    """The dimensions that `dim` names, as in `params`. None, or an empty list, names all."""
    named = (dim,) if isinstance(dim, int) else dim or range(len(shape))
    dims = sorted(dimension(shape, each) for each in named)
    if len(set(dims)) < len(dims):
        raise ArgumentError(f"dim names a dimension twice; got {list(named)}")
    return tuple(dims[: len(shape)])


def term_count(shape: Shape, dim: Shape | int | None) -> int:
    """How many elements are reduced to each one."""
    return math.prod(shape[each] for each in reduced_dims(shape, dim))


def _reduced(
    input: Operand, dim: Shape | int | None, keepdim: bool, dtype: DType, *, needs_one: bool = False
) -> Result:
    dims = reduced_dims(input.shape, dim)
    sizes = [input.shape[each] for each in dims]
    if needs_one and 0 in sizes:
        raise ShapeError(f"an empty dimension has no extreme; got {list(input.shape)}")
    kept = [
        1 if n in dims else size for n, size in enumerate(input.shape) if keepdim or n not in dims
    ]
    return Result(dtype, tuple(kept), dims, max(math.prod(sizes), 1))


def with_reduced_dims(reduced: Value, shape: Shape, dims: Shape) -> Value:
    """The result or its gradient, as it would be with `keepdim`."""
    return reduced.reshape([1 if dim in dims else size for dim, size in enumerate(shape)])


def summed_dtype(input: Operand, dtype: DType | None) -> DType:
    if dtype is not None:
        return dtype
    return input.dtype if is_float(input.dtype) else int64


@op(example=_EXAMPLE)
def sum(
    input: Operand, dim: Dims | None = None, keepdim: Flag = False, dtype: DTypeName | None = None
) -> Result:
    """The sum over `dim`, which is one dimension, several, or by default all.

    The input is first cast to `dtype`. By default that is int64 for integers and bools.
    """
    return _reduced(input, dim, keepdim, summed_dtype(input, dtype))


@sum.gradient("input")
def _sum_gradient(grad: Value, shapes: dict[str, Shape], params: Shape) -> Value:
    return with_reduced_dims(grad, shapes["input"], params).expand(shapes["input"])


@op(example=_EXAMPLE)
def mean(
    input: Operand, dim: Dims | None = None, keepdim: Flag = False, dtype: DTypeName | None = None
) -> Result:
    """The mean over `dim`, as for `sum`. Integers need a float `dtype`."""
    dtype = input.dtype if dtype is None else dtype
    if not is_float(dtype):
        raise DTypeError(f"a mean needs floats; got {NAMES[dtype]}. Give a float dtype")
    return _reduced(input, dim, keepdim, dtype)


@mean.gradient("input")
def _mean_gradient(grad: Value, shapes: dict[str, Shape], params: Shape) -> Value:
    return _sum_gradient(grad / math.prod(shapes["input"][dim] for dim in params), shapes, params)


@op(example=_EXAMPLE)
def prod(
    input: Operand, dim: Dim | None = None, keepdim: Flag = False, dtype: DTypeName | None = None
) -> Result:
    """The product over one dimension, or by default over all. Dtypes are as for `sum`."""
    return _reduced(input, dim, keepdim, summed_dtype(input, dtype))


@prod.gradient("input")
def _prod_gradient(grad: Value, input: Value, dim: int | None, params: Shape) -> Value:
    """It is the product of the other elements, which a division cannot give beside a zero."""
    is_zero = input == 0
    factors = is_zero.where_cond(1, widened(input))
    others = (is_zero.sum(dim, True) == is_zero).where_cond(factors.prod(dim, True) / factors, 0)
    return with_reduced_dims(grad, input.shape, params) * others


@op(example=_EXAMPLE)
def amax(input: Operand, dim: Dims | None = None, keepdim: Flag = False) -> Result:
    """The greatest element over `dim`, as for `sum`. Any NaN gives NaN."""
    return _reduced(input, dim, keepdim, input.dtype, needs_one=True)


@op(example=_EXAMPLE)
def amin(input: Operand, dim: Dims | None = None, keepdim: Flag = False) -> Result:
    """The least element over `dim`, as for `sum`. Any NaN gives NaN."""
    return _reduced(input, dim, keepdim, input.dtype, needs_one=True)


@amax.gradient("input")
@amin.gradient("input")
def _extreme_gradient(grad: Value, input: Value, out: Value, params: Shape) -> Value:
    """Elements that tie share the gradient equally."""
    is_tied = input == with_reduced_dims(out, input.shape, params)
    return with_reduced_dims(grad, input.shape, params) / is_tied.sum(params, True) * is_tied


@composite(example=_EXAMPLE, results=("min", "max"))
def aminmax(input: Value, dim: Dim | None = None, keepdim: Flag = False) -> tuple[Value, Value]:
    """The least and the greatest element over one dimension, or by default over all."""
    return input.amin(dim, keepdim), input.amax(dim, keepdim)


@op(example=_EXAMPLE, dtypes=NUMBERS)
def argmax(input: Operand, dim: Dim | None = None, keepdim: Flag = False) -> Result:
    """The index along `dim` of the first NaN, else of the first greatest element.

    With no `dim`, the index counts through all elements, row-major.
    """
    return _reduced(input, dim, keepdim, int64, needs_one=True)._replace(kernel_dtype=input.dtype)


@op(example=_EXAMPLE, dtypes=NUMBERS)
def argmin(input: Operand, dim: Dim | None = None, keepdim: Flag = False) -> Result:
    """As `argmax`, for the least element."""
    return argmax.rule(input, dim, keepdim)
