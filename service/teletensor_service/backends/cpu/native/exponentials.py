"""Exponentials, logarithms and powers on vectors."""

import math

from .lanes import Lanes, select
from .polynomials import BIAS, FRACTION_BITS, ROUNDER, fitted, float64_from_library, polynomial

_LN2 = math.log(2)
# log(2) is split in two. The first part has so few bits that its product with an exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = _LN2 - _LN2_HIGH
_LOG10_2_HIGH = 77 / 256
_LOG10_2_LOW = math.log10(2) - _LOG10_2_HIGH
# exp is zero below the first, infinite above the second, and subnormal (so slow) below the third.
_EXP_LEAST, _EXP_MOST, _EXP_LEAST_NORMAL = -105.0, 90.0, -87.0
# Beyond this exponent, a power of two is zero or infinite in float32.
_MOST_EXPONENT = 152.0
_LEAST_NORMAL = 2.0**-126
# Below this size, expm1(x) and log1p(x) round to x.
_NEGLIGIBLE = 2.0**-25

_EXP_SERIES = [1.0, *fitted(lambda r: math.expm1(r) / r, -0.347, 0.347, 5)]
_EXPM1_SERIES = fitted(lambda r: (math.expm1(r) - r) / r**2, -0.347, 0.347, 5)
_LOG_SERIES = fitted(lambda f: (math.log1p(f) - f) / f**2, math.sqrt(0.5) - 1, math.sqrt(2) - 1, 8)
# These two are for `pow`, which works in float64. The first approximates
# log2((1 + s) / (1 - s)) / s, as a polynomial in s * s.
_WIDE_LOG2_SERIES = fitted(lambda u: 2 * math.atanh(u**0.5) / u**0.5 / _LN2, 0, 0.0295, 4)
_WIDE_EXP2_SERIES = fitted(math.exp2, -0.5, 0.5, 6)


def _clamped(x: Lanes, low: float, high: float) -> Lanes:
    """A NaN stays NaN."""
    raised = select(x < low, low, x)
    return select(raised > high, high, raised)


def _rounded(x: Lanes) -> tuple[Lanes, Lanes]:
    """The nearest whole number, as a float and as an integer."""
    shifted = x + ROUNDER
    return shifted - ROUNDER, shifted.reinterpreted() - x.like(ROUNDER).reinterpreted()


def _exp_parts(x: Lanes) -> tuple[Lanes, Lanes]:
    """A small `rest` and an integer `n`, such that x is `rest + n * log(2)`."""
    power, exponent = _rounded(x * (1 / _LN2))
    return x - power * _LN2_HIGH - power * _LN2_LOW, exponent


def _power_of_two(exponent: Lanes) -> Lanes:
    scale: Lanes = (exponent + BIAS) << FRACTION_BITS
    return scale.reinterpreted()


def _scaled(factor: Lanes, exponent: Lanes) -> Lanes:
    """It takes two steps, since the whole power may be out of range when the result is not."""
    half = exponent >> 1
    return factor * _power_of_two(half) * _power_of_two(exponent - half)


@float64_from_library
def exp(x: Lanes) -> Lanes:
    rest, exponent = _exp_parts(_clamped(x, _EXP_LEAST, _EXP_MOST))
    return _scaled(polynomial(rest, _EXP_SERIES), exponent)


def half_of_exp(size: Lanes) -> Lanes:
    """`exp(size) / 2` for a float32 that is not negative. It overflows later than `exp`."""
    rest, exponent = _exp_parts(select(size > _EXP_MOST, _EXP_MOST, size))
    return _scaled(polynomial(rest, _EXP_SERIES), exponent - 1)


def exp_of_nonpositive(x: Lanes) -> Lanes:
    """exp for `x <= 0`. It gives zero where the result would be subnormal in float32."""
    if x.bits == 64:
        return x.from_library("exp")
    is_tiny = x < _EXP_LEAST_NORMAL
    rest, exponent = _exp_parts(select(is_tiny, 0, x))
    return select(is_tiny, 0, polynomial(rest, _EXP_SERIES) * _power_of_two(exponent))


@float64_from_library
def exp2(x: Lanes) -> Lanes:
    bounded = _clamped(x, -_MOST_EXPONENT, _MOST_EXPONENT)
    power, exponent = _rounded(bounded)
    series = [coefficient * _LN2**n for n, coefficient in enumerate(_EXP_SERIES)]
    return _scaled(polynomial(bounded - power, series), exponent)


@float64_from_library
def expm1(x: Lanes) -> Lanes:
    # At these bounds the result is already -1 or infinite, and half the scale is still in range.
    rest, exponent = _exp_parts(_clamped(x, -20.0, 89.0))
    near_zero = rest + rest * rest * polynomial(rest, _EXPM1_SERIES)
    half_scale = _power_of_two(exponent - 1)
    return select(abs(x) < _NEGLIGIBLE, x, (half_scale * near_zero + (half_scale - 0.5)) * 2)


def _normal_log_parts(x: Lanes) -> tuple[Lanes, Lanes]:
    """A whole `power` and a small `rest`, such that x is `2 ** power * (1 + rest)`."""
    exponent = (x.reinterpreted() - x.like(math.sqrt(0.5)).reinterpreted()) >> FRACTION_BITS
    factor = (x.reinterpreted() - (exponent << FRACTION_BITS)).reinterpreted()
    return (exponent + x.like(ROUNDER).reinterpreted()).reinterpreted() - ROUNDER, factor - 1


def _log_parts(x: Lanes) -> tuple[Lanes, Lanes]:
    """As `_normal_log_parts`, for any x. Where log(x) is not finite, `power` is log(x)."""
    is_subnormal = x < _LEAST_NORMAL
    power, rest = _normal_log_parts(select(is_subnormal, x * 2.0**FRACTION_BITS, x))
    power -= select(is_subnormal, x.like(FRACTION_BITS), 0)
    return select(x > 0, select(x < math.inf, power, x), _log_of_nonpositive(x)), rest


def _log_of_nonpositive(x: Lanes) -> Lanes:
    return select(x.equals(0), x.like(-math.inf), math.nan)


def _log_near_one(rest: Lanes) -> Lanes:
    return rest + rest * rest * polynomial(rest, _LOG_SERIES)


@float64_from_library
def log(x: Lanes) -> Lanes:
    power, rest = _log_parts(x)
    return power * _LN2 + _log_near_one(rest)


@float64_from_library
def log2(x: Lanes) -> Lanes:
    power, rest = _log_parts(x)
    return power + _log_near_one(rest) * (1 / _LN2)


@float64_from_library
def log10(x: Lanes) -> Lanes:
    """Both parts of log10(2) are positive, so an infinite power stays infinite."""
    power, rest = _log_parts(x)
    return power * _LOG10_2_HIGH + (power * _LOG10_2_LOW + _log_near_one(rest) * math.log10(math.e))


@float64_from_library
def log1p(x: Lanes) -> Lanes:
    whole = 1 + x
    power, rest = _normal_log_parts(whole)
    # Near zero `x` is used itself, since `1 + x` has lost its low bits.
    finite = power * _LN2 + _log_near_one(select(power.equals(0), x, rest))
    is_itself = (abs(x) < _NEGLIGIBLE) | x.equals(math.inf)
    return select(is_itself, x, select(whole > 0, finite, _log_of_nonpositive(whole)))


@float64_from_library
def pow(base: Lanes, exponent: Lanes) -> Lanes:
    """It works in float64, since the exponent multiplies the error of the logarithm."""
    power, rest = (each.as_float64() for each in _log_parts(abs(base)))
    ratio = rest / (2 + rest)
    logarithm = power + ratio * polynomial(ratio * ratio, _WIDE_LOG2_SERIES)
    product = _clamped(exponent.as_float64() * logarithm, -_MOST_EXPONENT, _MOST_EXPONENT)
    # This is float64's `ROUNDER` plus its bias, so the low bits of the sum are an exponent field.
    rounder = 1.5 * 2**52 + 1023
    shifted = product + rounder
    scale = (shifted.reinterpreted() << 52).reinterpreted()
    size = (polynomial(product - (shifted - rounder), _WIDE_EXP2_SERIES) * scale).as_float32()

    is_fractional = exponent.intrinsic("trunc").differs(exponent)
    is_odd = abs(exponent - (exponent * 0.5).intrinsic("trunc") * 2).equals(1)
    is_undefined = is_fractional & (base < 0) & (base > -math.inf)
    signed = select(is_odd, size.with_sign_of(base), select(is_undefined, math.nan, size))
    is_one = (
        exponent.equals(0) | base.equals(1) | (base.equals(-1) & abs(exponent).equals(math.inf))
    )
    return select(is_one, 1, signed)
