"""What the transcendental functions on vectors share.

float32 uses polynomials, which are fitted as this package is imported. float64 uses the C library.
"""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from .lanes import Lanes

# Adding this to a float32 rounds it to an integer, which then stands in the low bits.
ROUNDER = 1.5 * 2**23
FRACTION_BITS, BIAS = 23, 127


def float64_from_library(for_float32: Callable[..., Lanes]) -> Callable[..., Lanes]:
    """For float64, call the C library's function of the same name instead."""

    @functools.wraps(for_float32)
    def for_any_float(x: Lanes, *others: Lanes) -> Lanes:
        if x.bits == 64:
            return x.from_library(for_float32.__name__, *others)
        return for_float32(x, *others)

    return for_any_float


def fitted(
    function: Callable[[float], float], start: float, end: float, degree: int
) -> list[float]:
    """The coefficients, lowest first, of the polynomial through it at Chebyshev's points."""
    angles = (np.arange(degree + 1) + 0.5) * math.pi / (degree + 1)
    points = start + (end - start) * (1 + np.cos(angles)) / 2
    values = [function(point) for point in points]
    return [*map(float, np.linalg.solve(np.vander(points, increasing=True), values))]


def polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result * x + coefficient
    return result


def odd_series(
    function: Callable[[float], float], end: float, degree: int
) -> Callable[[Lanes], Lanes]:
    """An odd function whose slope at zero is 1, as `x + x**3 * P(x**2)`, for `0 <= x <= end`."""
    rest = fitted(lambda u: (function(math.sqrt(u)) / math.sqrt(u) - 1) / u, 0, end * end, degree)

    def evaluate(x: Lanes) -> Lanes:
        square = x * x
        return x + x * square * polynomial(square, rest)

    return evaluate
