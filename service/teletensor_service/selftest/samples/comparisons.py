"""Elementwise ops whose results are bools."""

from functools import partial
from typing import Any

import numpy as np

from teletensor.spec.dtypes import ALL, Array

from .compare import same_values, widened
from .elementwise_entries import as_floats, draw_two, exact_binary, exact_unary, light, often_equal
from .values import among


def _isclose(input: Array, other: Array, **options: Any) -> Any:
    return np.isclose(as_floats(input), as_floats(other), **options)


SAMPLES = {
    "logical_not": exact_unary(lambda x: x == 0),
    "eq": exact_binary(np.equal),
    "ne": exact_binary(np.not_equal),
    "lt": exact_binary(np.less, tried_dtypes=ALL),
    "le": exact_binary(np.less_equal),
    "gt": exact_binary(np.greater),
    "ge": exact_binary(np.greater_equal),
    "logical_and": exact_binary(lambda a, b: (a != 0) & (b != 0)),
    "logical_or": exact_binary(lambda a, b: (a != 0) | (b != 0)),
    "logical_xor": exact_binary(lambda a, b: (a != 0) ^ (b != 0)),
    "isclose": light(
        _isclose,
        [
            partial(draw_two, values=often_equal),
            partial(draw_two, values=among(0, 1, 2, 3, 8), rtol=0.25, atol=0.5),
            partial(draw_two, equal_nan=True),
        ],
        same_values,
    ),
    "isnan": exact_unary(np.isnan),
    "isinf": exact_unary(np.isinf),
    "isposinf": exact_unary(lambda x: widened(x) == np.inf),
    "isneginf": exact_unary(lambda x: widened(x) == -np.inf),
    "isfinite": exact_unary(np.isfinite),
    "signbit": exact_unary(np.signbit),
}
