"""Elementwise ops whose results are bools."""

import math
from typing import Any

from .. import expr
from ..declare.formulas import COMPARISON, LOGIC, REAL, Coefficient, elementwise, formula
from ..declare.kinds import Flag
from ..dtypes import DType
from ..errors import ArgumentError, shown
from ..expr import Expr

# Logic


@elementwise(LOGIC)
def logical_and(input: Expr, other: Expr) -> Expr:
    """Whether neither `input` nor `other` is zero."""
    return (input != 0) & (other != 0)


@elementwise(LOGIC)
def logical_or(input: Expr, other: Expr) -> Expr:
    """Whether `input` or `other` is not zero."""
    return (input != 0) | (other != 0)


@elementwise(LOGIC)
def logical_xor(input: Expr, other: Expr) -> Expr:
    """Whether just one of `input` and `other` is zero."""
    return (input != 0) ^ (other != 0)


@elementwise(LOGIC)
def logical_not(input: Expr) -> Expr:
    """Whether each element is zero."""
    return input == 0


# Comparisons


@elementwise(COMPARISON)
def eq(input: Expr, other: Expr) -> Expr:
    """Whether `input` equals `other`."""
    return input == other


@elementwise(COMPARISON)
def ne(input: Expr, other: Expr) -> Expr:
    """Whether `input` differs from `other`, as NaN always does."""
    return input != other


@elementwise(COMPARISON)
def lt(input: Expr, other: Expr) -> Expr:
    """Whether `input` is less than `other`."""
    return input < other


@elementwise(COMPARISON)
def le(input: Expr, other: Expr) -> Expr:
    """Whether `input` is at most `other`."""
    return input <= other


@elementwise(COMPARISON)
def gt(input: Expr, other: Expr) -> Expr:
    """Whether `input` is greater than `other`."""
    return input > other


@elementwise(COMPARISON)
def ge(input: Expr, other: Expr) -> Expr:
    """Whether `input` is at least `other`."""
    return input >= other


def _check_tolerances(dtype: DType, rtol: float, atol: float, **others: Any) -> None:
    if not (rtol >= 0 and atol >= 0):
        raise ArgumentError(f"rtol and atol must be at least 0; got {shown(rtol)}, {shown(atol)}")


@elementwise(REAL, check=_check_tolerances)
def isclose(
    input: Expr,
    other: Expr,
    rtol: Coefficient = 1e-5,
    atol: Coefficient = 1e-8,
    equal_nan: Flag = False,
) -> Expr:
    """Whether `abs(input - other) <= atol + rtol * abs(other)`.

    An infinity is close only to itself, and NaN only to NaN, with `equal_nan`.
    """
    distance = abs(input - other)
    return (input == other) | ((distance < math.inf) & (distance <= atol + abs(other * rtol)))


@formula(REAL)
def isclose_or_both_nan(input: Expr, other: Expr, rtol: Coefficient, atol: Coefficient) -> Expr:
    is_close = isclose.definition.function(input, other, rtol, atol)
    return is_close | ((input != input) & (other != other))


isclose.use(isclose_or_both_nan, equal_nan=bool)


# Kinds of number


def _never(integer: Expr) -> Expr:
    return integer != integer


@elementwise(COMPARISON)
def isnan(input: Expr) -> Expr:
    """Whether each element is NaN."""
    return input != input


@elementwise(COMPARISON)
def isinf(input: Expr) -> Expr:
    """Whether each element is infinite."""
    return abs(input) == math.inf if input.is_float else _never(input)


@elementwise(COMPARISON)
def isposinf(input: Expr) -> Expr:
    """Whether each element is plus infinity."""
    return input == math.inf if input.is_float else _never(input)


@elementwise(COMPARISON)
def isneginf(input: Expr) -> Expr:
    """Whether each element is minus infinity."""
    return input == -math.inf if input.is_float else _never(input)


@elementwise(COMPARISON)
def isfinite(input: Expr) -> Expr:
    """Whether each element is neither infinite nor NaN."""
    return abs(input) < math.inf if input.is_float else input == input


@elementwise(COMPARISON)
def signbit(input: Expr) -> Expr:
    """Whether each element has a minus sign, as -0.0 does."""
    return (expr.copysign(1, input) if input.is_float else input) < 0
