"""Trigonometric and hyperbolic functions on vectors, and their inverses."""

import math

import numpy as np

from .exponentials import exp, half_of_exp, log1p
from .lanes import Lanes, multiply_add, select, select_rarely
from .polynomials import ROUNDER, fitted, float64_from_library, odd_series, polynomial

_RIGHT_ANGLE = math.pi / 2
# Three float32 numbers that add up to pi / 2. The last has what float64 itself leaves of it too.
_HIGH = float(np.float32(_RIGHT_ANGLE))
_MIDDLE = float(np.float32(_RIGHT_ANGLE - _HIGH))
_RIGHT_ANGLE_PARTS = _HIGH, _MIDDLE, _RIGHT_ANGLE - _HIGH - _MIDDLE + math.cos(_RIGHT_ANGLE)
# A greater angle needs more digits of pi, and goes to the C library.
_MOST_REDUCED = 2.0**17
# A reduced angle is within this, which is pi / 4 and the error of the reduction.
_MOST_REST = 0.81
_SIGN_BIT = -(2**31)
_TANH_SERIES_BELOW = 0.625
# Above this, asinh(x) and acosh(x) are log(2 * x), and 1 + x is x.
_HUGE = 2.0**28

_sin_near_zero = odd_series(math.sin, _MOST_REST, 3)
_COS_SERIES = [1.0, *fitted(lambda u: (math.cos(math.sqrt(u)) - 1) / u, 0, _MOST_REST**2, 3)]
_asin_to_half = odd_series(math.asin, 0.5, 5)
_atan_to_one = odd_series(math.atan, 1, 8)
_sinh_to_one = odd_series(math.sinh, 1, 3)
_tanh_near_zero = odd_series(math.tanh, _TANH_SERIES_BELOW, 4)


def _reduced(x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The right angles in `abs(x)`, in an integer's low bits, and the rest's sine and cosine."""
    rest = abs(x)
    shifted = rest * (1 / _RIGHT_ANGLE) + ROUNDER
    count = shifted - ROUNDER
    for part in _RIGHT_ANGLE_PARTS:
        rest = multiply_add(count, -part, rest)
    return shifted.reinterpreted(), _sin_near_zero(rest), polynomial(rest * rest, _COS_SERIES)


def _flipped(x: Lanes, bits: Lanes) -> Lanes:
    """With the other sign where the highest of the bits is set."""
    flipped: Lanes = x.reinterpreted() ^ (bits & _SIGN_BIT)
    return flipped.reinterpreted()


def _unless_huge(name: str, x: Lanes, result: Lanes) -> Lanes:
    return select_rarely(abs(x) > _MOST_REDUCED, lambda: x.from_library(name), result)


@float64_from_library
def sin(x: Lanes) -> Lanes:
    count, sine, cosine = _reduced(x)
    unsigned = select(count << 31 < 0, cosine, sine)
    return _unless_huge("sin", x, _flipped(unsigned, (count << 30) ^ x.reinterpreted()))


@float64_from_library
def cos(x: Lanes) -> Lanes:
    count, sine, cosine = _reduced(x)
    unsigned = select(count << 31 < 0, sine, cosine)
    return _unless_huge("cos", x, _flipped(unsigned, (count + 1) << 30))


@float64_from_library
def tan(x: Lanes) -> Lanes:
    count, sine, cosine = _reduced(x)
    is_odd = count << 31 < 0
    ratio = select(is_odd, cosine, sine) / select(is_odd, sine, cosine)
    return _unless_huge("tan", x, _flipped(ratio, (count << 31) ^ x.reinterpreted()))


def _small_arcsine(size: Lanes) -> Lanes:
    """`asin(size)` up to a half, and above that `acos(size) / 2`."""
    return _asin_to_half(select(size > 0.5, (0.5 - 0.5 * size).intrinsic("sqrt"), size))


@float64_from_library
def asin(x: Lanes) -> Lanes:
    angle = _small_arcsine(size := abs(x))
    return select(size > 0.5, _RIGHT_ANGLE - 2 * angle, angle).with_sign_of(x)


@float64_from_library
def acos(x: Lanes) -> Lanes:
    angle = _small_arcsine(size := abs(x))
    near_an_end = select(x < 0, math.pi - 2 * angle, 2 * angle)
    return select(size > 0.5, near_an_end, _RIGHT_ANGLE - angle.with_sign_of(x))


@float64_from_library
def atan(x: Lanes) -> Lanes:
    is_steep = (size := abs(x)) > 1
    angle = _atan_to_one(select(is_steep, 1 / size, size))
    return select(is_steep, _RIGHT_ANGLE - angle, angle).with_sign_of(x)


@float64_from_library
def atan2(y: Lanes, x: Lanes) -> Lanes:
    is_steep = (height := abs(y)) > (width := abs(x))
    slope = select(is_steep, width, height) / select(is_steep, height, width)
    # Two zeros or two infinities have no quotient.
    angle = _atan_to_one(select(height.equals(width), select(width > 0, 1, width), slope))
    angle = select(is_steep, _RIGHT_ANGLE - angle, angle)
    return select(x.reinterpreted() < 0, math.pi - angle, angle).with_sign_of(y)


@float64_from_library
def hypot(a: Lanes, b: Lanes) -> Lanes:
    """No square of a float32 overflows in float64. An infinity wins over NaN."""
    x, y = a.as_float64(), b.as_float64()
    length = (x * x + y * y).intrinsic("sqrt").as_float32()
    return select(abs(a).equals(math.inf) | abs(b).equals(math.inf), math.inf, length)


@float64_from_library
def sinh(x: Lanes) -> Lanes:
    half = half_of_exp(size := abs(x))
    return select(size < 1, _sinh_to_one(size), half - 0.25 / half).with_sign_of(x)


@float64_from_library
def cosh(x: Lanes) -> Lanes:
    half = half_of_exp(abs(x))
    return half + 0.25 / half


@float64_from_library
def tanh(x: Lanes) -> Lanes:
    large = 1 - 2 / (exp(2 * (size := abs(x))) + 1)
    return select(size < _TANH_SERIES_BELOW, _tanh_near_zero(size), large).with_sign_of(x)


def _log1p_unless_huge(size: Lanes, excess: Lanes) -> Lanes:
    """`log1p(excess)`, or `log(2 * size)` where the square within `excess` may have overflowed."""
    is_huge = size > _HUGE
    return log1p(select(is_huge, size, excess)) + select(is_huge, size.like(math.log(2)), 0)


@float64_from_library
def asinh(x: Lanes) -> Lanes:
    size, square = abs(x), x * x
    excess = size + square / (1 + (1 + square).intrinsic("sqrt"))
    return _log1p_unless_huge(size, excess).with_sign_of(x)


@float64_from_library
def acosh(x: Lanes) -> Lanes:
    above_one = x - 1
    excess = above_one + (above_one * (x + 1)).intrinsic("sqrt")
    return select(x < 1, math.nan, _log1p_unless_huge(x, excess))


@float64_from_library
def atanh(x: Lanes) -> Lanes:
    size = abs(x)
    halved: Lanes = log1p(2 * size / (1 - size)) * 0.5
    return halved.with_sign_of(x)
