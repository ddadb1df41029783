"""Elementwise ops on a number's whole part and its sign."""

import math
from typing import Any

from .. import expr
from ..declare.formulas import (
    ARITHMETIC,
    REAL,
    SELECTION,
    Coefficient,
    OptionalCoefficient,
    elementwise,
    formula,
)
from ..declare.kinds import Dim
from ..dtypes import FLOATS, NUMBERS, RANGES, DType, is_float
from ..expr import Expr, select
from ..numbers import Number

_EXAMPLE = {"input": [-1.5, 0.25, 2.5]}
# A greater power of ten is beyond float64.
_MOST_DECIMALS = 308


@elementwise(ARITHMETIC, NUMBERS, example=_EXAMPLE)
def floor(input: Expr) -> Expr:
    """Each element rounded down to a whole number."""
    return expr.floor(input) if input.is_float else input


@elementwise(ARITHMETIC, NUMBERS, example=_EXAMPLE)
def ceil(input: Expr) -> Expr:
    """Each element rounded up to a whole number."""
    return -expr.floor(-input) if input.is_float else input


@elementwise(ARITHMETIC, NUMBERS, example=_EXAMPLE)
def trunc(input: Expr) -> Expr:
    """Each element rounded toward zero."""
    return expr.trunc(input) if input.is_float else input


@elementwise(ARITHMETIC, FLOATS, example=_EXAMPLE)
def frac(input: Expr) -> Expr:
    """`input - trunc(input)`."""
    return input - expr.trunc(input)


def _power_of_ten(dtype: DType, input: object, decimals: int) -> dict[str, Number]:
    return {"scale": 10.0 ** min(abs(decimals), _MOST_DECIMALS)}


@elementwise(ARITHMETIC, NUMBERS, example=_EXAMPLE, coefficients=_power_of_ten)
def round(input: Expr, decimals: Dim = 0) -> Expr:
    """Each element rounded to `decimals` places, with ties going to the even digit.

    -1 rounds to tens. Integers take only 0.
    """
    return expr.round(input) if input.is_float else input


@formula(ARITHMETIC, FLOATS)
def round_after_point(input: Expr, scale: Coefficient) -> Expr:
    return (expr.round(input * scale) / scale).detached()


@formula(ARITHMETIC, FLOATS)
def round_before_point(input: Expr, scale: Coefficient) -> Expr:
    return (expr.round(input / scale) * scale).detached()


round.use(round_after_point, decimals=lambda decimals: decimals > 0)
round.use(round_before_point, decimals=lambda decimals: decimals < 0)


@elementwise(ARITHMETIC, example=_EXAMPLE)
def sign(input: Expr) -> Expr:
    """1 for a positive element, -1 for a negative one, and 0 for zero or NaN."""
    return select(input > 0, 1, select(input < 0, -1, 0))


@elementwise(REAL, example=_EXAMPLE | {"other": -1})
def copysign(input: Expr, other: Expr) -> Expr:
    """The magnitude of `input`, with the sign of `other`."""
    return expr.copysign(input, other)


@elementwise(SELECTION, example={"input": [-1.5, 0.0, 2.5], "values": 0.5})
def heaviside(input: Expr, values: Expr) -> Expr:
    """1 where `input` is positive, `values` where it is zero, and 0 elsewhere."""
    return select(input == 0, values, select(input > 0, 1, 0))


def _replacements(dtype: DType, **given: Any) -> dict[str, Number]:
    least, greatest = RANGES[dtype]
    defaults: dict[str, Number] = {"nan": 0, "posinf": greatest, "neginf": least}
    # Integers have nothing to replace, so a replacement need not fit them.
    return {
        name: default
        for name, default in defaults.items()
        if given[name] is None or not is_float(dtype)
    }


@elementwise(SELECTION, example={"input": ["NaN", "-Infinity", 2.5]}, coefficients=_replacements)
def nan_to_num(
    input: Expr,
    nan: Coefficient = 0.0,
    posinf: OptionalCoefficient = None,
    neginf: OptionalCoefficient = None,
) -> Expr:
    """Replace NaN and the infinities; those by default with the dtype's greatest and least."""
    if not input.is_float:
        return input
    infinite = select(input > 0, posinf, neginf)
    return select(abs(input) < math.inf, input, select(input != input, nan, infinite))
