"""Elementwise trigonometric and hyperbolic functions."""

import math

from .. import expr
from ..declare.formulas import ARITHMETIC, REAL, elementwise
from ..dtypes import FLOATS
from ..expr import Expr, select

_WITHIN_ONE = {"input": [-0.5, 0.0, 0.75]}


@elementwise(REAL)
def sin(input: Expr) -> Expr:
    """The sine of each element, in radians."""
    return expr.sin(input)


@elementwise(REAL)
def cos(input: Expr) -> Expr:
    """The cosine of each element, in radians."""
    return expr.cos(input)


@elementwise(REAL)
def tan(input: Expr) -> Expr:
    """The tangent of each element, in radians."""
    return expr.tan(input)


@elementwise(REAL, example=_WITHIN_ONE)
def asin(input: Expr) -> Expr:
    """The inverse of `sin`, from -pi / 2 to pi / 2."""
    return expr.asin(input)


@elementwise(REAL, example=_WITHIN_ONE)
def acos(input: Expr) -> Expr:
    """The inverse of `cos`, from 0 to pi."""
    return expr.acos(input)


@elementwise(REAL)
def atan(input: Expr) -> Expr:
    """The inverse of `tan`, from -pi / 2 to pi / 2."""
    return expr.atan(input)


@elementwise(REAL)
def atan2(input: Expr, other: Expr) -> Expr:
    """The angle of the point whose y is `input` and whose x is `other`, from -pi to pi."""
    return expr.atan2(input, other)


@elementwise(ARITHMETIC, FLOATS)
def hypot(input: Expr, other: Expr) -> Expr:
    """`sqrt(input ** 2 + other ** 2)`, without overflow on the way."""
    return expr.hypot(input, other)


@elementwise(REAL)
def sinc(input: Expr) -> Expr:
    """`sin(pi * input) / (pi * input)`, and 1 at zero."""
    angle = input * math.pi
    return select(input == 0, 1, expr.sin(angle) / angle)


@elementwise(REAL)
def deg2rad(input: Expr) -> Expr:
    """Degrees as radians."""
    return input * (math.pi / 180)


@elementwise(REAL)
def rad2deg(input: Expr) -> Expr:
    """Radians as degrees."""
    return input * (180 / math.pi)


@elementwise(REAL)
def sinh(input: Expr) -> Expr:
    """The hyperbolic sine of each element."""
    return expr.sinh(input)


@elementwise(REAL)
def cosh(input: Expr) -> Expr:
    """The hyperbolic cosine of each element."""
    return expr.cosh(input)


@elementwise(REAL)
def tanh(input: Expr) -> Expr:
    """The hyperbolic tangent of each element."""
    return expr.tanh(input)


@elementwise(REAL)
def asinh(input: Expr) -> Expr:
    """The inverse of `sinh`."""
    return expr.asinh(input)


@elementwise(REAL, example={"input": [1.0, 2.0, 4.0]})
def acosh(input: Expr) -> Expr:
    """The inverse of `cosh` that is not negative."""
    return expr.acosh(input)


@elementwise(REAL, example=_WITHIN_ONE)
def atanh(input: Expr) -> Expr:
    """The inverse of `tanh`."""
    return expr.atanh(input)
