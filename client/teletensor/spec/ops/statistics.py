"""Variances, norms and other reductions that are sums of something."""

import math
from typing import Annotated, Any

from ..composite import composite
from ..declare.kinds import NUMBER, Dims, DTypeName, Flag, Kind, Scalar
from ..dtypes import FLOATS, NAMES, is_float
from ..errors import ArgumentError, DTypeError
from ..gradients import widened, zeros_like
from ..layout import Shape
from ..numbers import Number, parse_number
from ..value import Value
from .reduce import reduced_dims, term_count, with_reduced_dims

_EXAMPLE = {"input": [[1.0, 5.0, 3.0], [4.0, 2.0, 6.0]], "dim": -1}


def _parse_order(value: object) -> Number | str:
    if value == "nuc":
        raise ArgumentError("there is no nuclear norm; give a number or 'fro'")
    return "fro" if value == "fro" else parse_number(value)


Order = Annotated[Number | str, Kind("order", _parse_order, NUMBER.schema)]


def _moments(
    input: Value, dim: Shape | None, unbiased: bool | None, keepdim: bool, correction: Number | None
) -> tuple[Value, Value]:
    """The variance and the mean, not yet rounded to 16 bits."""
    if unbiased is not None and correction is not None:
        raise ArgumentError("give either 'unbiased' or 'correction', not both")
    correction = int(unbiased is not False) if correction is None else correction
    x, freedom = widened(input), max(float(term_count(input.shape, dim) - correction), 0.0)
    mean = x.mean(dim, True)
    variance = (x - mean).pow(2).sum(dim, keepdim) / freedom
    return variance, mean.view(variance.shape)


def _root(variance: Value) -> Value:
    """As in PyTorch, its gradient at zero is zero."""
    is_zero = variance == 0
    return is_zero.where_cond(0, is_zero.where_cond(1, variance).sqrt())


@composite(example=_EXAMPLE, dtypes=FLOATS)
def var(
    input: Value,
    dim: Dims | None = None,
    unbiased: Flag | None = None,
    keepdim: Flag = False,
    correction: Scalar | None = None,
) -> Value:
    """The variance over `dim`: the squared distances from the mean, over `count - correction`.

    `correction` is 1, or 0 if `unbiased` is false. In Python, `unbiased` may also come second.
    """
    return _moments(input, dim, unbiased, keepdim, correction)[0].to_dtype(input.dtype)


@composite(example=_EXAMPLE, dtypes=FLOATS)
def std(
    input: Value,
    dim: Dims | None = None,
    unbiased: Flag | None = None,
    keepdim: Flag = False,
    correction: Scalar | None = None,
) -> Value:
    """The square root of `var`."""
    return _root(_moments(input, dim, unbiased, keepdim, correction)[0]).to_dtype(input.dtype)


@composite(example=_EXAMPLE, dtypes=FLOATS, results=("var", "mean"))
def var_mean(
    input: Value,
    dim: Dims | None = None,
    unbiased: Flag | None = None,
    keepdim: Flag = False,
    correction: Scalar | None = None,
) -> tuple[Value, Value]:
    """`var` and `mean`."""
    variance, mean = _moments(input, dim, unbiased, keepdim, correction)
    return variance.to_dtype(input.dtype), mean.to_dtype(input.dtype)


@composite(example=_EXAMPLE, dtypes=FLOATS, results=("std", "mean"))
def std_mean(
    input: Value,
    dim: Dims | None = None,
    unbiased: Flag | None = None,
    keepdim: Flag = False,
    correction: Scalar | None = None,
) -> tuple[Value, Value]:
    """`std` and `mean`."""
    variance, mean = _moments(input, dim, unbiased, keepdim, correction)
    return _root(variance).to_dtype(input.dtype), mean.to_dtype(input.dtype)


def _has_second_bool(args: tuple[Any, ...]) -> bool:
    return len(args) == 2 and type(args[1]) is bool


for _each in (var, std, var_mean, std_mean):
    _each.overload("input", "unbiased", when=_has_second_bool)


@composite(example=_EXAMPLE, dtypes=FLOATS)
def norm(
    input: Value,
    p: Order = "fro",
    dim: Dims | None = None,
    keepdim: Flag = False,
    dtype: DTypeName | None = None,
) -> Value:
    """`sum(abs(input) ** p) ** (1 / p)` over `dim`, after a cast to `dtype`.

    `"fro"` is 2. Infinity gives the greatest magnitude, minus infinity the least, and 0 the count
    of elements that are not zero.
    """
    dtype = input.dtype if dtype is None else dtype
    if not is_float(dtype):
        raise DTypeError(f"dtype must be a float; got {NAMES[dtype]}")
    x, power = widened(input.to_dtype(dtype)), _power(p)
    if power == 0:
        found = (x != 0).sum(dim, keepdim)
    elif math.isinf(power):
        found = x.abs().amax(dim, keepdim) if power > 0 else x.abs().amin(dim, keepdim)
    elif power == 1:
        found = x.abs().sum(dim, keepdim)
    elif power == 2:
        found = (x * x).sum(dim, keepdim).sqrt()
    else:
        found = x.abs().pow(power).sum(dim, keepdim).pow(1 / power)
    return found.to_dtype(dtype)


def _power(p: Number | str) -> float:
    return 2.0 if p == "fro" else float(p)


@norm.gradient("input")
def _norm_gradient(
    grad: Value, input: Value, out: Value, p: Number | str, dim: Shape | None
) -> Value:
    """It is zero for an element or a norm of zero, where the slope may be infinite."""
    dims, power, x = reduced_dims(input.shape, dim), _power(p), widened(input.to_dtype(out.dtype))
    grad, out = (with_reduced_dims(widened(each), input.shape, dims) for each in (grad, out))
    if power == 0:
        return zeros_like(input)
    if power == 2:
        return x * (out == 0).where_cond(0, grad / out)
    if math.isinf(power):
        is_tied = x.abs() == out
        grad = grad / is_tied.sum(dims, True) * is_tied
    elif power != 1:
        grad = (out == 0).where_cond(0, grad * (x.abs() / out).pow(power - 1))
    return (x == 0).where_cond(0, (x < 0).where_cond(-grad, grad))


@composite(example={"input": [1.0, 5.0], "other": [4.0, 1.0]}, dtypes=FLOATS)
def dist(input: Value, other: Value, p: Scalar = 2) -> Value:
    """The `norm` of `input - other`."""
    return (input - other).norm(p)


@composite(example=_EXAMPLE)
def logsumexp(input: Value, dim: Dims, keepdim: Flag = False) -> Value:
    """`log(sum(exp(input)))` over `dim`, without its overflow. Integers give float32."""
    input = input if is_float(input.dtype) else input.float()
    x = widened(input)
    if not term_count(x.shape, dim):
        return x.sum(dim, keepdim).log().to_dtype(input.dtype)
    peak = x.amax(dim, True)
    peak = (peak.abs() == math.inf).where_cond(0, peak)
    logarithm = (x - peak).exp().sum(dim, keepdim).log()
    return (logarithm + peak.view(logarithm.shape)).to_dtype(input.dtype)


@logsumexp.gradient("input")
def _logsumexp_gradient(grad: Value, input: Value, out: Value, dim: Shape) -> Value:
    dims = reduced_dims(input.shape, dim)
    grad, out = (with_reduced_dims(each, input.shape, dims) for each in (grad, out))
    return grad * (widened(input) - out).exp()


@composite(example=_EXAMPLE)
def nansum(
    input: Value, dim: Dims | None = None, keepdim: Flag = False, dtype: DTypeName | None = None
) -> Value:
    """As `sum`, with zero for each NaN."""
    numbers = (input != input).where_cond(0, input) if is_float(input.dtype) else input
    return numbers.sum(dim, keepdim, dtype)


@composite(example=_EXAMPLE, dtypes=FLOATS)
def nanmean(
    input: Value, dim: Dims | None = None, keepdim: Flag = False, dtype: DTypeName | None = None
) -> Value:
    """As `mean`, of the elements that are not NaN."""
    dtype = input.dtype if dtype is None else dtype
    if not is_float(dtype):
        raise DTypeError(f"dtype must be a float; got {NAMES[dtype]}")
    x = widened(input.to_dtype(dtype))
    return (x.nansum(dim, keepdim) / (x == x).sum(dim, keepdim)).to_dtype(dtype)
