"""Reducing some dimensions to one value, and running sums.

A reduction's `params` are the reduced dimensions, in order and counted from the front.
"""

import math

from ..composite import composite
from ..declare.kinds import Dim, Dims, DTypeName, Flag, Operand
from ..declare.meta import Result
from ..declare.op import op
from ..dtypes import NAMES, NUMBERS, DType, bool_, int64, is_float
from ..errors import ArgumentError, DTypeError, ShapeError
from ..layout import Shape, dimension
from ..value import Value

_EXAMPLE = {"input": [[1.0, 5.0, 3.0], [4.0, 2.0, 6.0]], "dim": -1}


def _reduced(
    input: Operand, dim: Shape | int | None, keepdim: bool, dtype: DType, *, needs_one: bool = False
) -> Result:
    named = (dim,) if isinstance(dim, int) else dim or range(input.ndim)
    dims = sorted(dimension(input.shape, each) for each in named)
    if len(set(dims)) < len(dims):
        raise ArgumentError(f"dim names a dimension twice; got {list(named)}")
    sizes = [size for number, size in enumerate(input.shape) if number in dims]
    if needs_one and 0 in sizes:
        raise ShapeError(f"an empty dimension has no extreme; got {list(input.shape)}")
    kept = [
        1 if n in dims else size for n, size in enumerate(input.shape) if keepdim or n not in dims
    ]
    reduced, depth = tuple(dims[: input.ndim]), max(math.prod(sizes), 1)
    return Result(dtype, tuple(kept), reduced, depth)


def _with_reduced_dims(reduced: Value, shape: Shape, dims: Shape) -> Value:
    """The result or its gradient, as it would be with `keepdim`."""
    return reduced.reshape([1 if dim in dims else size for dim, size in enumerate(shape)])


def _summed_dtype(input: Operand, dtype: DType | None) -> DType:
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
    return _reduced(input, dim, keepdim, _summed_dtype(input, dtype))


@sum.gradient("input")
def _sum_gradient(grad: Value, shapes: dict[str, Shape], params: Shape) -> Value:
    return _with_reduced_dims(grad, shapes["input"], params).expand(shapes["input"])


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
    is_tied = input == _with_reduced_dims(out, input.shape, params)
    return _with_reduced_dims(grad, input.shape, params) / is_tied.sum(params, True) * is_tied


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


@op(example=_EXAMPLE)
def cumsum(input: Operand, dim: Dim, dtype: DTypeName | None = None) -> Result:
    """For each element, the sum of it and all before it along `dim`. Dtypes are as for `sum`."""
    if dtype == bool_:
        raise DTypeError("dtype may not be bool")
    return Result(_summed_dtype(input, dtype), input.shape, dimension(input.shape, dim))


@cumsum.gradient("input")
def _cumsum_gradient(grad: Value, params: int) -> Value:
    """It is the running sum from the other end."""
    if not grad.ndim:
        return grad
    backward = (*[slice(None)] * params, slice(None, None, -1))
    return grad[backward].cumsum(params)[backward]
