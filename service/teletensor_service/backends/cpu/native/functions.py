"""Transcendental functions on vectors. float32 uses polynomials, and float64 the C library."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from .lanes import Lanes, select

# log(2) is split in two. The first part has so few bits that its product with an exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH
# Adding this to a float32 rounds it to an integer, which then stands in the low bits.
_ROUNDER = 1.5 * 2**23
_FRACTION_BITS, _BIAS = 23, 127
# exp is zero below the first, infinite above the second, and subnormal (so slow) below the third.
_EXP_LEAST, _EXP_MOST, _EXP_LEAST_NORMAL = -105.0, 89.0, -87.0
_TANH_SERIES_BELOW = 0.625
# Beyond this point, the normal distribution's tail is zero in float32.
_TAIL_END = 14.5
_TAIL_SQUEEZE = 0.3


def _fitted(
    function: Callable[[float], float], start: float, end: float, degree: int
) -> list[float]:
    """The coefficients, lowest first, of the polynomial through it at Chebyshev's points."""
    angles = (np.arange(degree + 1) + 0.5) * math.pi / (degree + 1)
    points = start + (end - start) * (1 + np.cos(angles)) / 2
    values = [function(point) for point in points]
    return [*map(float, np.linalg.solve(np.vander(points, increasing=True), values))]


def _smooth_tail(t: float) -> float:
    """The normal tail beyond x, over `t * exp(-x * x / 2)`, where t = 1 / (1 + 0.3 x)."""
    x = (1 / t - 1) / _TAIL_SQUEEZE
    return math.erfc(x / math.sqrt(2)) / 2 * math.exp(x * x / 2) / t


_EXP_SERIES = [1.0, *_fitted(lambda r: math.expm1(r) / r, -0.347, 0.347, 5)]
# This approximates (tanh(x) / x - 1) / u, as a polynomial in u = x * x.
_TANH_SERIES = _fitted(
    lambda u: (math.tanh(math.sqrt(u)) / math.sqrt(u) - 1) / u, 0, _TANH_SERIES_BELOW**2, 4
)
# This approximates log((1 + s) / (1 - s)) / s, as a polynomial in s * s, for 1 + x near 1.
_LOG_SERIES = _fitted(lambda u: 2 * math.atanh(math.sqrt(u)) / math.sqrt(u), 0, 0.0295, 3)
_TAIL_SERIES = _fitted(_smooth_tail, 1 / (1 + _TAIL_SQUEEZE * _TAIL_END), 1, 8)


def _polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result * x + coefficient
    return result


def _exp_parts(x: Lanes) -> tuple[Lanes, Lanes]:
    """A factor near 1, and the integer power of two to scale it by."""
    shifted = x * (1 / math.log(2)) + _ROUNDER
    power = shifted - _ROUNDER
    rest = x - power * _LN2_HIGH - power * _LN2_LOW
    exponent = shifted.reinterpreted() - x.like(_ROUNDER).reinterpreted()
    return _polynomial(rest, _EXP_SERIES), exponent


def _power_of_two(exponent: Lanes) -> Lanes:
    scale: Lanes = (exponent + _BIAS) << _FRACTION_BITS
    return scale.reinterpreted()


def exp(x: Lanes) -> Lanes:
    if x.bits == 64:
        return x.from_library("exp")
    clamped = select(x > _EXP_MOST, _EXP_MOST, select(x < _EXP_LEAST, _EXP_LEAST, x))
    factor, exponent = _exp_parts(clamped)
    # It is scaled in two steps, since the whole power may be out of range when the result is not.
    half = exponent >> 1
    return factor * _power_of_two(half) * _power_of_two(exponent - half)


def exp_of_nonpositive(x: Lanes) -> Lanes:
    """exp for `x <= 0`. It gives zero where the result would be subnormal in float32."""
    if x.bits == 64:
        return x.from_library("exp")
    is_tiny = x < _EXP_LEAST_NORMAL
    factor, exponent = _exp_parts(select(is_tiny, 0, x))
    return select(is_tiny, 0, factor * _power_of_two(exponent))


def log1p(x: Lanes) -> Lanes:
    if x.bits == 64:
        return x.from_library("log1p")
    # 1 + x is split into a power of two and a factor between sqrt(0.5) and sqrt(2).
    whole = 1 + x
    exponent = (whole.reinterpreted() - x.like(math.sqrt(0.5)).reinterpreted()) >> _FRACTION_BITS
    factor = (whole.reinterpreted() - (exponent << _FRACTION_BITS)).reinterpreted()
    power = (exponent + x.like(_ROUNDER).reinterpreted()).reinterpreted() - _ROUNDER
    # Near zero `x` is used itself, since `1 + x` has lost its low bits.
    rest = select(exponent.equals(0), x, factor - 1)
    ratio = 1 / (2 + rest)
    near_one = rest * (ratio * _polynomial(rest * ratio * (rest * ratio), _LOG_SERIES))
    finite = select(exponent.equals(0), near_one, power * _LN2_HIGH + (power * _LN2_LOW + near_one))
    special = select(x.equals(-1), -math.inf, select(x < -1, math.nan, x))
    is_ordinary = (x > -1) & (x < math.inf) & (x.intrinsic("fabs") > 2.0**-25)
    return select(is_ordinary, finite, special)


def tanh(x: Lanes) -> Lanes:
    if x.bits == 64:
        return x.from_library("tanh")
    size = x.intrinsic("fabs")
    large = (1 - 2 / (exp(2 * size) + 1)).intrinsic("copysign", x)
    small = x * (1 + x * x * _polynomial(x * x, _TANH_SERIES))
    return select(size < _TANH_SERIES_BELOW, small, large)


def normal_cdf(x: Lanes) -> Lanes:
    """The normal CDF. It is computed from the tail, to keep its relative accuracy below zero."""
    if x.bits == 64:
        return (x * -math.sqrt(0.5)).from_library("erfc") * 0.5
    t = 1 / (1 + _TAIL_SQUEEZE * x.intrinsic("fabs"))
    tail = exp_of_nonpositive(x * x * -0.5) * t * _polynomial(t, _TAIL_SERIES)
    return select(x > 0, 1 - tail, tail)
