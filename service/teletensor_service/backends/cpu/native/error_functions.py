"""The error function on vectors, with its complement, its inverse and the normal CDF."""

import math
from statistics import NormalDist

from .exponentials import exp, exp_of_nonpositive, log
from .lanes import Lanes, multiply_add, select, select_rarely
from .polynomials import fitted, float64_from_library, polynomial

_ROOT_TWO = math.sqrt(2)
# Beyond this point, the normal distribution's tail is zero in float32.
_TAIL_END = 14.5
_TAIL_SQUEEZE = 0.3
# Beyond this point, erf is 1 in float32.
_ERF_END = 4.0
# erfinv is fitted in w = -log(1 - x * x) up to this point, and in the root of w beyond it.
_ERFINV_TAIL_FROM = 5.0
_ERFINV_MIDDLE, _ERFINV_TAIL_MIDDLE = 2.5, 3.0


def _smooth_tail(t: float) -> float:
    """The normal tail beyond x, over `t * exp(-x * x / 2)`, where t = 1 / (1 + 0.3 x)."""
    x = (1 / t - 1) / _TAIL_SQUEEZE
    return math.erfc(x / _ROOT_TWO) / 2 * math.exp(x * x / 2) / t


def _erfinv_over_x(w: float) -> float:
    x = math.sqrt(-math.expm1(-w))
    return -NormalDist().inv_cdf(math.exp(-w) / (1 + x) / 2) / _ROOT_TWO / x


_TAIL_SERIES = fitted(_smooth_tail, 1 / (1 + _TAIL_SQUEEZE * _TAIL_END), 1, 8)
# This approximates erf(x) / x - 1, as a polynomial in x * x.
_ERF_SERIES = fitted(lambda u: math.erf(math.sqrt(u)) / math.sqrt(u) - 1, 0, 1, 6)
_LOG_ERFC_SERIES = fitted(lambda beyond: math.log(math.erfc(1 + beyond)), 0, _ERF_END - 1, 7)
_ERFINV_SERIES = fitted(lambda v: _erfinv_over_x(_ERFINV_MIDDLE + v), -2.5, 2.5, 9)
# The root of w ends at 6.01 in float64.
_ERFINV_TAIL_SERIES = fitted(
    lambda v: _erfinv_over_x((_ERFINV_TAIL_MIDDLE + v) ** 2), -0.8, 3.1, 15
)


def _erf_to_one(x: Lanes) -> Lanes:
    return x + x * polynomial(x * x, _ERF_SERIES)


@float64_from_library
def erf(x: Lanes) -> Lanes:
    size = abs(x)
    beyond = select(size > _ERF_END, _ERF_END, size) - 1
    large = 1 - exp_of_nonpositive(polynomial(beyond, _LOG_ERFC_SERIES))
    return select(size < 1, _erf_to_one(size), large).with_sign_of(x)


@float64_from_library
def erfc(x: Lanes) -> Lanes:
    size = select(abs(x) > _TAIL_END / _ROOT_TWO, _TAIL_END / _ROOT_TWO, abs(x))
    t, square = 1 / (1 + _TAIL_SQUEEZE * _ROOT_TWO * size), size * size
    # The exponential would magnify what the square has lost in rounding.
    lost = multiply_add(size, size, -square)
    tail = exp(-square) * ((2 - 2 * lost) * t * polynomial(t, _TAIL_SERIES))
    return select(size < 0.5, 1 - _erf_to_one(x), select(x < 0, 2 - tail, tail))


def normal_cdf(x: Lanes) -> Lanes:
    """The normal CDF. It is computed from the tail, to keep its relative accuracy below zero."""
    if x.bits == 64:
        return (x * -math.sqrt(0.5)).from_library("erfc") * 0.5
    t = 1 / (1 + _TAIL_SQUEEZE * abs(x))
    tail = exp_of_nonpositive(x * x * -0.5) * t * polynomial(t, _TAIL_SERIES)
    return select(x > 0, 1 - tail, tail)


def erfinv(x: Lanes) -> Lanes:
    """The C library has none, so float64 refines float32's polynomials by Halley's method."""
    size = abs(x)
    w = -log((1 - size) * (1 + size))
    root = size * select_rarely(
        w > _ERFINV_TAIL_FROM,
        lambda: polynomial(w.intrinsic("sqrt") - _ERFINV_TAIL_MIDDLE, _ERFINV_TAIL_SERIES),
        polynomial(w - _ERFINV_MIDDLE, _ERFINV_SERIES),
    )
    if x.bits == 64:
        excess = select(size < 0.5, erf(root) - size, (1 - size) - erfc(root))
        step = excess * exp(root * root) * (math.sqrt(math.pi) / 2)
        root -= step / (1 + root * step)
    return select(size.equals(1), math.inf, root).with_sign_of(x)
