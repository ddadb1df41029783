"""Elementwise powers, exponentials, logarithms and error functions."""

import math
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from teletensor.spec.dtypes import (
    ALL,
    FLOATS,
    NUMBERS,
    Array,
    float64,
    is_float,
)

from .compare import by_element
from .draw import Draw
from .elementwise_entries import (
    draw_divided,
    draw_one,
    light,
    real_function,
    real_of_two,
    within_one,
)
from .entry import PYTORCH_NUMBERS, Arguments, Samples
from .values import positive

_erf, erfc = (np.vectorize(each, otypes=[float]) for each in (math.erf, math.erfc))


@partial(np.vectorize, otypes=[float])
def _erfinv(x: float) -> float:
    if not abs(x) < 1:
        return x * math.inf if abs(x) == 1 else math.nan
    return math.copysign(NormalDist().inv_cdf((1 - abs(x)) / 2), x) / math.sqrt(2)


def _pow(input: Array, exponent: Any) -> Any:
    if input.dtype.kind != "i":
        return np.power(input, exponent)
    # An integer's negative power is truncated, which leaves zero unless the integer is 1 or -1.
    return np.power(input, abs(exponent)) * ((exponent >= 0) | (np.abs(input) == 1))


def _draw_small_power(draw: Draw) -> Arguments:
    """These exponents have formulas of their own."""
    return draw_one(draw, exponent=draw.pick(1, 2, 3, 4, *[-1, -2] * is_float(draw.dtype)))


def _logit(x: Array, eps: float | None = None) -> Any:
    x = x if eps is None else np.clip(x, eps, 1 - eps)
    return np.log(x / (1 - x))


def _xlogy(x: Array, y: Array) -> Any:
    return np.where((x == 0) & ~np.isnan(y), 0, x * np.log(y))


SAMPLES = {
    "sqrt": real_function(np.sqrt, gradient_values=positive, tried_dtypes=ALL),
    "rsqrt": real_function(lambda x: 1 / np.sqrt(x), gradient_values=positive),
    "reciprocal": real_function(np.reciprocal, gradient_values=positive),
    "square": light(
        lambda input: input * input, [draw_one], by_element, NUMBERS, pytorch_dtypes=PYTORCH_NUMBERS
    ),
    "pow": Samples(
        _pow,
        [partial(draw_divided, second="exponent"), _draw_small_power],
        by_element,
        NUMBERS,
        gradient_values=positive,
    ),
    "float_power": light(
        lambda input, exponent: np.power(input.astype(float64), exponent.astype(float64)),
        [partial(draw_divided, second="exponent")],
        by_element,
        rounds=True,
        gradient_values=positive,
    ),
    "exp": real_function(np.exp),
    "exp2": real_function(np.exp2),
    "expm1": real_function(np.expm1),
    "log": real_function(np.log, gradient_values=positive),
    "log2": real_function(np.log2, gradient_values=positive),
    "log10": real_function(np.log10, gradient_values=positive),
    "log1p": real_function(np.log1p, gradient_values=positive),
    "logaddexp": real_of_two(np.logaddexp, FLOATS),
    "logaddexp2": real_of_two(np.logaddexp2, FLOATS),
    "xlogy": real_of_two(_xlogy, gradient_values=positive),
    "logit": real_function(_logit, options=[{"eps": 0.25}], gradient_values=within_one),
    "erf": real_function(_erf),
    "erfc": real_function(erfc),
    "erfinv": real_function(_erfinv, gradient_values=within_one),
}
