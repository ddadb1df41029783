"""Scans, which give a result for each element and all before it, and differences.

A scan's `params` are its dimension, counted from the front.
"""

import math

from ..composite import composite
from ..declare.kinds import Dim, DTypeName, Operand
from ..declare.meta import Result
from ..declare.registry import op
from ..dtypes import FLOATS, bool_, int64
from ..errors import ArgumentError, DTypeError, ShapeError
from ..gradients import widened
from ..layout import Shape, dimension
from ..value import Value
from .order import scattered
from .reduce import summed_dtype

_EXAMPLE = {"input": [[1.0, 5.0, 3.0], [4.0, 2.0, 6.0]], "dim": -1}
# Roughly how many instructions an exponential and a logarithm take.
_LOGARITHM_COST = 64
# Each order of a difference is one more op in its graph.
_MOST_DIFFERENCES = 256


def _backward(x: Value, dim: int) -> Value:
    """A view that is reversed along `dim`."""
    return x[(*[slice(None)] * dim, slice(None, None, -1))] if x.ndim else x


@op(example=_EXAMPLE)
def cumsum(input: Operand, dim: Dim, dtype: DTypeName | None = None) -> Result:
    """For each element, the sum of it and all before it along `dim`. Dtypes are as for `sum`."""
    if dtype == bool_:
        raise DTypeError("dtype may not be bool")
    return Result(summed_dtype(input, dtype), input.shape, dimension(input.shape, dim))


@cumsum.gradient("input")
def _sums_from_the_end(grad: Value, params: int) -> Value:
    return _backward(_backward(grad, params).cumsum(params), params)


@op(example=_EXAMPLE)
def cumprod(input: Operand, dim: Dim, dtype: DTypeName | None = None) -> Result:
    """As `cumsum`, for the product."""
    return cumsum.rule(input, dim, dtype)


@cumprod.gradient("input")
def _cumprod_gradient(grad: Value, input: Value, params: int) -> Value:
    """A row's first zero gets the gradient that a one would, and what follows it gets none."""
    x, is_zero = widened(input), input == 0
    zeros = is_zero.cumsum(params)
    is_first_zero = is_zero & (zeros == 1)
    terms = grad * is_first_zero.where_cond(1, x).cumprod(params)
    before = _sums_from_the_end((zeros == 0).where_cond(terms, 0), params) / x
    at_zero = is_first_zero.where_cond(_sums_from_the_end(terms, params), 0)
    return (zeros == 0).where_cond(before, at_zero)


@op(example=_EXAMPLE, dtypes=FLOATS)
def logcumsumexp(input: Operand, dim: Dim) -> Result:
    """`log(cumsum(exp(input)))` along `dim`, without its overflow."""
    return Result(input.dtype, input.shape, dimension(input.shape, dim), _LOGARITHM_COST)


@logcumsumexp.gradient("input")
def _logcumsumexp_gradient(grad: Value, input: Value, out: Value, params: int) -> Value:
    """The sums of `grad * exp(input - out)` are taken as logarithms, one for each sign."""

    def part(weights: Value) -> Value:
        logarithms = (weights <= 0).where_cond(-math.inf, weights.log() - out)
        return (_backward(_backward(logarithms, params).logcumsumexp(params), params) + input).exp()

    return part(widened(grad)) - part(-widened(grad))


@op(example=_EXAMPLE, results=("values", "indices"))
def cummax(input: Operand, dim: Dim) -> Result:
    """For each element, the greatest of it and all before it along `dim`, and that one's index.

    NaN beats all else, and of equals the last wins.
    """
    at = dimension(input.shape, dim)
    return Result(input.dtype, input.shape, at, others=((int64, input.shape),))


@op(example=_EXAMPLE, results=("values", "indices"))
def cummin(input: Operand, dim: Dim) -> Result:
    """As `cummax`, for the least element."""
    return cummax.rule(input, dim)


@cummax.gradient("input")
@cummin.gradient("input")
def _extremes_gradient(grad: Value, indices: Value, shapes: dict[str, Shape], params: int) -> Value:
    return scattered(grad, indices, shapes["input"], params)


@composite(example=_EXAMPLE)
def diff(
    input: Value,
    n: Dim = 1,
    dim: Dim = -1,
    prepend: Value | None = None,
    append: Value | None = None,
) -> Value:
    """Each element less the one before it along `dim`, taken `n` times. Bools give `!=`.

    `prepend` and `append` are first joined to the ends.
    """
    if not input.ndim:
        raise ShapeError("input must have a dimension; got rank 0")
    if not 0 <= n <= _MOST_DIFFERENCES:
        raise ArgumentError(f"n must be from 0 to {_MOST_DIFFERENCES}; got {n}")
    at = dimension(input.shape, dim)
    pieces = [each for each in (prepend, input, append) if each is not None]
    x = input.cat(pieces, at) if n and len(pieces) > 1 else input
    for size in range(x.shape[at], 0, -1)[:n]:
        later, earlier = x.narrow(at, 1, size - 1), x.narrow(at, 0, size - 1)
        x = later != earlier if x.dtype == bool_ else later - earlier
    return x
