"""Medians and quantiles."""

import math
from collections.abc import Callable
from typing import Annotated

from ..composite import composite
from ..declare.kinds import Dim, Flag, ScalarOrOperand, choice, kind_of
from ..dtypes import NAMES, NUMBERS, float32, float64, int64, is_float
from ..errors import ArgumentError, DTypeError, ShapeError
from ..gradients import filled
from ..layout import dimension
from ..value import Value
from .extremes import picked
from .order import scattered

_EXAMPLE = {"input": [[1.0, 5.0, 3.0], [4.0, 2.0, 6.0]], "dim": -1}
_declare_median = composite(
    example=_EXAMPLE, dtypes=NUMBERS, results=("values", "indices"), several_if=("dim",)
)
_MOST_EXACT_FLOAT32 = 2**24

Fractions = Annotated[Value | float, kind_of(ScalarOrOperand)]
Interpolation = Annotated[str, choice("linear", "lower", "higher", "midpoint", "nearest")]


def _median(
    input: Value, dim: int | None, keepdim: bool, find: Callable[[Value, int], Value]
) -> Value | tuple[Value, Value]:
    if dim is None:
        if not input.numel() and is_float(input.dtype):
            return filled(input, (), math.nan)
        values, _ = _median(input.flatten(), 0, False, find)
        return values.view([1] * input.ndim) if keepdim else values
    at = dimension(input.shape, dim)
    if input.ndim and not input.shape[at]:
        raise ShapeError(f"an empty dimension has no median; got {list(input.shape)}")
    return picked(input, at, find(input, at), keepdim)


def _middle_or_nan(input: Value, dim: int) -> Value:
    middle = input.kthvalue(((input.shape or (1,))[dim] + 1) // 2, dim, True).indices
    if not is_float(input.dtype):
        return middle
    greatest, first = input.max(dim, True)
    return (greatest != greatest).where_cond(first, middle)


def _middle_number(input: Value, dim: int) -> Value:
    """Enough NaNs become minus infinity for the numbers' middle to be that of the whole row."""
    if not is_float(input.dtype):
        return _middle_or_nan(input, dim)
    is_nan, last = input != input, (input.shape or (1,))[dim] - 1
    lowered = last // 2 - (last - is_nan.sum(dim, True)) // 2
    balanced = (is_nan & (is_nan.cumsum(dim) <= lowered)).where_cond(-math.inf, input)
    middle = balanced.kthvalue(last // 2 + 1, dim, True).indices
    # A lowered NaN is picked only if it ties with a true minus infinity, or if all are NaN.
    return is_nan.gather(dim, middle).where_cond(
        (input == -math.inf).max(dim, True).indices, middle
    )


@_declare_median
def median(
    input: Value, dim: Dim | None = None, keepdim: Flag = False
) -> Value | tuple[Value, Value]:
    """The middle element, or the lesser of two; with `dim`, those along it and their indices.

    Any NaN gives NaN.
    """
    return _median(input, dim, keepdim, _middle_or_nan)


@_declare_median
def nanmedian(
    input: Value, dim: Dim | None = None, keepdim: Flag = False
) -> Value | tuple[Value, Value]:
    """As `median`, of the elements that are not NaN."""
    return _median(input, dim, keepdim, _middle_number)


@median.gradient("input")
@nanmedian.gradient("input")
def _median_gradient(
    grad: Value, input: Value, out: Value, indices: Value | None, dim: int | None
) -> Value:
    """With no index to name one, elements that tie share the gradient equally."""
    if indices is not None and dim is not None:
        return scattered(grad, indices, input.shape, dimension(input.shape, dim))
    is_tied = (input == out) | ((input != input) & (out != out))
    return grad / is_tied.sum() * is_tied


def _quantile(
    input: Value, q: Value | float, dim: int | None, keepdim: bool, how: str, *, skips_nan: bool
) -> Value:
    if not isinstance(q, Value):
        if not 0 <= q <= 1:
            raise ArgumentError(f"q must be from 0 to 1; got {q}")
        q = filled(input, (), q)
    if q.dtype != input.dtype:
        raise DTypeError(f"q must be {NAMES[input.dtype]}, as input is; got {NAMES[q.dtype]}")
    if q.ndim > 1 or not input.numel():
        raise ShapeError(
            f"it needs elements, and q of rank 0 or 1; got {list(input.shape)} and {list(q.shape)}"
        )
    at = None if dim is None else dimension(input.shape, dim)
    rows = input.flatten() if at is None or not input.ndim else input.movedim(at, -1)
    numbers, last = (rows == rows).sum(-1, True), rows.shape[-1] - 1
    if last > _MOST_EXACT_FLOAT32:
        q = q.to_dtype(float64)
    if skips_nan:
        ranks = q * (numbers - 1).clamp(min=0)
    else:
        # NaN is sorted last.
        ranks = (numbers > last).where_cond(q * last, last)
    found = _interpolated(rows.sort().values, ranks.expand(*rows.shape[:-1], q.numel()), how)
    sizes = [1 if at in (None, number) else size for number, size in enumerate(input.shape)]
    return found.movedim(-1, 0).reshape([*q.shape, *(sizes if keepdim else rows.shape[:-1])])


def _interpolated(ordered: Value, ranks: Value, how: str) -> Value:
    """The elements at these ranks along the last dimension, which need not be whole."""

    def at(whole: Value) -> Value:
        return ordered.gather(-1, whole.to_dtype(int64))

    if how in ("linear", "midpoint"):
        weight = (ranks - ranks.floor()).to_dtype(ordered.dtype) if how == "linear" else 0.5
        return at(ranks.floor()).lerp(at(ranks.ceil()), weight)
    return at({"lower": ranks.floor, "higher": ranks.ceil, "nearest": ranks.round}[how]())


@composite(example={**_EXAMPLE, "q": 0.25}, dtypes=(float32, float64))
def quantile(
    input: Value,
    q: Fractions,
    dim: Dim | None = None,
    keepdim: Flag = False,
    interpolation: Interpolation = "linear",
) -> Value:
    """The value that a share `q` of the elements along `dim` lie below. Any NaN gives NaN.

    A vector `q` adds a first dimension. `interpolation` chooses between two elements.
    """
    return _quantile(input, q, dim, keepdim, interpolation, skips_nan=False)


@composite(example={**_EXAMPLE, "q": 0.25}, dtypes=(float32, float64))
def nanquantile(
    input: Value,
    q: Fractions,
    dim: Dim | None = None,
    keepdim: Flag = False,
    interpolation: Interpolation = "linear",
) -> Value:
    """As `quantile`, of the elements that are not NaN."""
    return _quantile(input, q, dim, keepdim, interpolation, skips_nan=True)
