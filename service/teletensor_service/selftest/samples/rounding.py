"""Elementwise ops on a number's whole part and its sign."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from teletensor.spec.dtypes import FLOATS, HALVES, NUMBERS, RANGES, Array, float32, is_float

from .compare import by_element, same_values, widened
from .draw import Draw
from .elementwise_entries import draw_one, exact_binary, exact_unary, light, real_of_two
from .entry import Arguments, Samples


def _whole(function: Callable[[Array], Any]) -> Samples:
    return exact_unary(lambda x: function(x) if is_float(x.dtype) else x, NUMBERS)


def _round(input: Array, decimals: int = 0) -> Any:
    if not is_float(input.dtype):
        return input
    return np.round(input.astype(float32) if input.dtype in HALVES else input, decimals).astype(
        input.dtype
    )


def _draw_round(draw: Draw) -> Arguments:
    return draw_one(draw, decimals=draw.pick(2, -1) if is_float(draw.dtype) else None)


def _sign(x: Array) -> Any:
    return ((x > 0).astype(int) - (x < 0)).astype(x.dtype)


def _heaviside(input: Array, values: Array) -> Any:
    return np.where(input == 0, values, (input > 0).astype(input.dtype))


def _heaviside_in_pytorch(torch: Any, input: Any, values: Any) -> Any:
    """Its own has no gradient, so zero times the operands stands in for one."""
    step = torch.heaviside(input.detach(), values.detach())
    return step + 0 * (input + values) if input.requires_grad else step


def _nan_to_num(input: Array, nan: float = 0, **given: float) -> Any:
    if not is_float(input.dtype):
        return input
    least, greatest = RANGES[input.dtype]
    posinf, neginf = given.get("posinf", greatest), given.get("neginf", least)
    return np.nan_to_num(widened(input), nan=nan, posinf=posinf, neginf=neginf).astype(input.dtype)


SAMPLES = {
    "floor": _whole(np.floor),
    "ceil": _whole(np.ceil),
    "trunc": _whole(np.trunc),
    "frac": exact_unary(lambda x: x - np.trunc(x), FLOATS),
    "round": light(_round, [draw_one, _draw_round], by_element, NUMBERS, rounds=True),
    "sign": exact_unary(_sign),
    "copysign": real_of_two(np.copysign),
    "heaviside": exact_binary(_heaviside, second="values", pytorch=_heaviside_in_pytorch),
    "nan_to_num": light(
        _nan_to_num, [draw_one, partial(draw_one, nan=0.5, posinf=7, neginf=-9)], same_values
    ),
}
