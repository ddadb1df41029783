"""Tensors that follow from a few numbers: ranges, the identity matrix and windows."""

import math

import numpy as np

from ..composite import composite, created
from ..declare.kinds import DTypeName, Flag, Scalar, Size
from ..declare.meta import Result
from ..declare.registry import op
from ..dtypes import FLOATS, INTEGERS, NUMBERS, DType, bool_, float32, float64, int64, is_float
from ..errors import ArgumentError, DTypeError, shown
from ..layout import MAX_COUNT
from ..numbers import Number, NumberList
from ..value import Value
from .random import float_dtype

# Up to this `beta`, float64 holds the terms of Kaiser's series, and so many of them are enough.
_MOST_BETA, _MOST_TERMS = 700, 500


def _ramp(dtype: DType, count: int, rising: int, *numbers: Number) -> Result:
    """The first `rising` elements step up from the start, and the others down from the end.

    `numbers` are the start, the step and the end. They are computed with as int64 or float64.
    """
    wide = int64 if all(type(each) is int for each in numbers) else float64
    return Result(dtype, (count,), (rising, wide), numbers=np.array(numbers, wide))


@op(example={"start": 1, "end": 2.5, "step": 0.5})
def arange(
    start: Scalar | None = None,
    end: Scalar | None = None,
    step: Scalar = 1,
    dtype: DTypeName | None = None,
) -> Result:
    """`start` to just before `end`, in steps; with one number, 0 to just before that.

    The dtype is int64 for three integers, and otherwise float32.
    """
    if end is None:
        start, end = None, start
    if end is None:
        raise ArgumentError("the argument 'end' is missing")
    start = 0 if start is None else start
    given = start, end, step
    is_finite = all(abs(each) < 2**63 for each in given)
    if not is_finite or step == 0 or (end < start if step > 0 else end > start):
        raise ArgumentError(
            f"cannot count from {shown(start)} to {shown(end)} in steps of {shown(step)}"
        )
    # PyTorch truncates all three numbers for int64, and only start and step for other integers.
    if dtype == int64 or all(type(each) is int for each in given):
        if abs(step) < 1:
            raise ArgumentError(f"a step of {shown(step)} is 0 as an int64")
        start, end, step = map(int, given)
        count = -((start - end) // step)
        return _ramp(int64 if dtype is None else dtype, count, count, start, step, 0)
    count = math.ceil(min((end - start) / step, 2 * MAX_COUNT))
    if dtype is not None and dtype in INTEGERS:
        return _ramp(dtype, count, count, int(start), int(step), 0)
    return _ramp(float32 if dtype is None else dtype, count, count, start, step, 0.0)


def _ends(start: Number, end: Number, dtype: DType) -> list[float]:
    """As in PyTorch, they are truncated first for an integer dtype."""
    if dtype == bool_:
        raise DTypeError("dtype may not be bool")
    ends = NumberList((2,), [start, end], {type(start), type(end)})
    return [*map(float, ends.cast(float64 if is_float(dtype) else dtype))]


@op(example={"start": 0, "end": 1, "steps": 5}, dtypes=NUMBERS)
def linspace(start: Scalar, end: Scalar, steps: Size, dtype: DTypeName | None = None) -> Result:
    """`steps` evenly spaced numbers from `start` to `end`. The dtype is float32 by default."""
    dtype = float32 if dtype is None else dtype
    first, last = _ends(start, end, dtype)
    return _ramp(dtype, steps, max(steps // 2, 1), first, (last - first) / max(steps - 1, 1), last)


@composite(example={"start": 0, "end": 2, "steps": 3}, dtypes=NUMBERS)
def logspace(
    start: Scalar, end: Scalar, steps: Size, base: Scalar = 10.0, dtype: DTypeName | None = None
) -> Value:
    """`base` to the power of each element of `linspace(start, end, steps)`."""
    dtype = float32 if dtype is None else dtype
    first, last = _ends(start, end, dtype)
    exponents = created("linspace", start=first, end=last, steps=steps, dtype=float64)
    return (float(base) ** exponents).to_dtype(dtype)


@op(example={"n": 2, "m": 3})
def eye(n: Size, m: Size | None = None, dtype: DTypeName | None = None) -> Result:
    """`n` rows and `m` columns, with ones on the diagonal. By default it is square, and float32."""
    return Result(float32 if dtype is None else dtype, (n, n if m is None else m))


def _positions(length: int, periodic: bool, dtype: DType | None) -> Value:
    """From -1 to 1 across a window. A periodic one stops a step short, and a lone point is at 0."""
    wide = float64 if float_dtype(dtype) == float64 else float32
    if length < 2:
        return created("linspace", start=0, end=0, steps=length, dtype=wide)
    return created("linspace", start=-1, end=1, steps=length + periodic, dtype=wide)[:length]


_WINDOW = {"window_length": 4}


@composite(example=_WINDOW, dtypes=FLOATS)
def hann_window(
    window_length: Size, periodic: Flag = True, dtype: DTypeName | None = None
) -> Value:
    """One period of a cosine, raised to run from 0 to 1 and back.

    A `periodic` window, as `stft` wants, is the symmetric one that is one element longer, without
    its last. Windows are float32 by default.
    """
    wave = (_positions(window_length, periodic, dtype) * math.pi).cos()
    return (wave * 0.5 + 0.5).to_dtype(float_dtype(dtype))


@composite(example=_WINDOW, dtypes=FLOATS)
def hamming_window(
    window_length: Size,
    periodic: Flag = True,
    alpha: Scalar = 0.54,
    beta: Scalar = 0.46,
    dtype: DTypeName | None = None,
) -> Value:
    """`alpha` less `beta` times one period of a cosine. The other arguments are `hann_window`'s."""
    if window_length == 1:
        alpha, beta = 1, 0
    wave = (_positions(window_length, periodic, dtype) * math.pi).cos()
    return (wave * beta + alpha).to_dtype(float_dtype(dtype))


@composite(example=_WINDOW, dtypes=FLOATS)
def blackman_window(
    window_length: Size, periodic: Flag = True, dtype: DTypeName | None = None
) -> Value:
    """Blackman's sum of two cosines and a constant. The arguments are `hann_window`'s."""
    wave = (_positions(window_length, periodic, dtype) * math.pi).cos()
    # This is 0.42 + 0.5 cos(a) + 0.08 cos(2a), in factors that keep its ends and its peak exact.
    return ((wave + 1) * (0.5 + 0.16 * (wave - 1))).to_dtype(float_dtype(dtype))


@composite(example=_WINDOW, dtypes=FLOATS)
def bartlett_window(
    window_length: Size, periodic: Flag = True, dtype: DTypeName | None = None
) -> Value:
    """A triangle that runs from 0 to 1 and back. The arguments are `hann_window`'s."""
    return (1 - _positions(window_length, periodic, dtype).abs()).to_dtype(float_dtype(dtype))


@composite(example=_WINDOW, dtypes=FLOATS)
def kaiser_window(
    window_length: Size,
    periodic: Flag = True,
    beta: Scalar = 12.0,
    dtype: DTypeName | None = None,
) -> Value:
    """`I0(beta * sqrt(1 - x * x)) / I0(beta)` for x from -1 to 1, where I0 is Bessel's function.

    The other arguments are `hann_window`'s.
    """
    if not abs(beta) <= _MOST_BETA:
        raise ArgumentError(f"beta must be from -{_MOST_BETA} to {_MOST_BETA}; got {shown(beta)}")
    # I0's power series makes it a polynomial in 1 - x * x, whose coefficients add up to 1.
    ratios = (beta / 2 / np.arange(1, _MOST_TERMS)) ** 2
    terms = np.append(1, ratios.cumprod())
    coefficients = terms / terms.sum()
    needed = (
        np.flatnonzero(coefficients > (1e-18 if float_dtype(dtype) == float64 else 1e-9))[-1] + 1
    )
    x = _positions(window_length, periodic, float64)
    inside, total = 1 - x * x, x * 0
    for each in coefficients[:needed][::-1]:
        total = total * inside + float(each)
    return total.to_dtype(float_dtype(dtype))
