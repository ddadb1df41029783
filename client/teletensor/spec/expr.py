"""Scalar expressions, in which the elementwise ops are written.

An expression is a graph of a few primitives. Each backend knows how to print just those, so any
new expression runs on every device. `differentiate` gives its gradient, as another expression.

All the numbers in one expression have the same type, a float or an integer that wraps. A
comparison gives a truth value, which only `select`, `&`, `|` and `^` take. Those three operators
also work on the bits of integers.
"""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn, TypeAlias, TypeVar

Term: TypeAlias = "Expr | float"
Printed = TypeVar("Printed")

# Every primitive, and roughly how many instructions it takes for each element.
PRIMITIVES = {
    **dict.fromkeys(("add", "sub", "mul", "div", "neg", "abs", "copysign", "sqrt"), 1),
    **dict.fromkeys(("round", "floor", "trunc", "shift_left", "shift_right"), 1),
    **dict.fromkeys(("eq", "ne", "lt", "le", "and", "or", "xor", "select"), 1),
    **dict.fromkeys(("exp", "tanh", "normal_cdf"), 4),
    "quotient": 8,
    **dict.fromkeys(("exp2", "expm1", "log", "log2", "log10", "log1p", "hypot"), 16),
    **dict.fromkeys(("sin", "cos", "tan", "asin", "acos", "atan", "atan2"), 16),
    **dict.fromkeys(("sinh", "cosh", "asinh", "acosh", "atanh", "erf", "erfc"), 16),
    **dict.fromkeys(("fmod", "pow", "erfinv"), 32),
}


def _operator(primitive: str) -> Callable[["Expr", Term], "Expr"]:
    return lambda left, right: _apply(primitive, left, right)


def _reflected(primitive: str) -> Callable[["Expr", Term], "Expr"]:
    return lambda right, left: _apply(primitive, left, right)


@dataclass(frozen=True, eq=False)
class Expr:
    """A primitive applied to expressions and numbers. With no operands, it is a variable."""

    name: str
    operands: tuple[Term, ...] = ()
    # An expression is traced once for floats and once for integers, so it may branch on this.
    is_float: bool = True
    has_gradient: bool = True

    __add__, __radd__ = _operator("add"), _reflected("add")
    __sub__, __rsub__ = _operator("sub"), _reflected("sub")
    __mul__, __rmul__ = _operator("mul"), _reflected("mul")
    __truediv__, __rtruediv__ = _operator("div"), _reflected("div")
    __pow__, __rpow__ = _operator("pow"), _reflected("pow")
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rshift__ = _operator("shift_left"), _operator("shift_right")
    __lt__, __gt__ = _operator("lt"), _reflected("lt")
    __le__, __ge__ = _operator("le"), _reflected("le")
    __eq__, __ne__ = _operator("eq"), _operator("ne")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> "Expr":
        return _apply("neg", self)

    def __abs__(self) -> "Expr":
        return _apply("abs", self)

    def __bool__(self) -> NoReturn:
        raise TypeError("an expression has no value to branch on; use select")

    def detached(self) -> "Expr":
        """The same value, with a gradient of zero."""
        return replace(self, has_gradient=False)

    @functools.cached_property
    def parts(self) -> tuple["Expr", ...]:
        """Each part of the expression once, after its operands. The last is the whole."""
        before = [part for each in self.operands if isinstance(each, Expr) for part in each.parts]
        return (*dict.fromkeys(before), self)

    def is_truth_value(self) -> bool:
        if self.name in ("and", "or", "xor"):
            return any(isinstance(each, Expr) and each.is_truth_value() for each in self.operands)
        return self.name in ("eq", "ne", "lt", "le")

    def primitives(self) -> list[str]:
        """The primitive of each step that computes it."""
        return [part.name for part in self.parts if part.operands]

    def variables(self) -> list[str]:
        return [part.name for part in self.parts if not part.operands]

    def evaluate(self, variables: Mapping[str, Printed], apply: Callable[..., Printed]) -> Printed:
        """Call `apply(primitive, *operands)` for each step. Numbers are passed as they are."""
        values: dict[Term, Printed] = {}
        for part in self.parts:
            # A number is no key of `values`, so it stands for itself.
            operands = map(values.get, part.operands, part.operands)
            values[part] = apply(part.name, *operands) if part.operands else variables[part.name]
        return values[self]


def _apply(primitive: str, *operands: Term) -> Expr:
    return Expr(primitive, operands, any(e.is_float for e in operands if isinstance(e, Expr)))


def select(condition: Expr, if_true: Term, if_false: Term) -> Expr:
    return _apply("select", condition, if_true, if_false)


def quotient(a: Term, b: Term) -> Expr:
    """`a / b`, rounded toward zero. An integer divided by zero gives 0."""
    return _apply("quotient", a, b)


def fmod(a: Term, b: Term) -> Expr:
    """What `quotient` leaves, exactly, with the sign of `a`. An integer divided by zero gives 0."""
    return _apply("fmod", a, b)


def copysign(magnitude: Term, sign: Term) -> Expr:
    return _apply("copysign", magnitude, sign)


def atan2(y: Term, x: Term) -> Expr:
    return _apply("atan2", y, x)


def hypot(a: Term, b: Term) -> Expr:
    return _apply("hypot", a, b)


def _function(primitive: str) -> Callable[[Term], Expr]:
    return lambda x: _apply(primitive, x)


# These take only floats. `round` rounds ties to even, and `normal_cdf` is the standard normal
# distribution's.
round, floor, trunc, sqrt = map(_function, ("round", "floor", "trunc", "sqrt"))
exp, exp2, expm1 = map(_function, ("exp", "exp2", "expm1"))
log, log2, log10, log1p = map(_function, ("log", "log2", "log10", "log1p"))
sin, cos, tan = map(_function, ("sin", "cos", "tan"))
asin, acos, atan = map(_function, ("asin", "acos", "atan"))
sinh, cosh, tanh = map(_function, ("sinh", "cosh", "tanh"))
asinh, acosh, atanh = map(_function, ("asinh", "acosh", "atanh"))
erf, erfc, erfinv, normal_cdf = map(_function, ("erf", "erfc", "erfinv", "normal_cdf"))

# The slope of `erf` at zero.
_ERF_SLOPE = 2 / math.sqrt(math.pi)


def _same(change: Expr, *_: Term) -> Expr:
    return change


def _negated(change: Expr, *_: Term) -> Expr:
    return -change


def _over_squared_radius(change: Expr, y: Expr, x: Expr) -> Expr:
    """As in PyTorch, an angle's gradient is zero at the origin."""
    squared = y * y + x * x
    return select(squared == 0, 0, change / squared)


# For each operand of a primitive, how a change `d` in it changes the result. Each function takes
# `d`, the result and all the operands. A primitive that is not here is piecewise constant.
_DERIVATIVES: dict[str, list[Callable[..., Expr]]] = {
    "add": [_same, _same],
    "sub": [_same, _negated],
    "mul": [lambda d, out, a, b: d * b, lambda d, out, a, b: d * a],
    "div": [lambda d, out, a, b: d / b, lambda d, out, a, b: -d * (_apply("div", a, b) / b)],
    "neg": [_negated],
    "abs": [lambda d, out, x: select(x < 0, -d, select(x > 0, d, 0))],
    "copysign": [lambda d, out, a, b: select(out == 0, 0, select(out == a, d, -d))],
    "sqrt": [lambda d, out, x: d / (2 * out)],
    "exp": [lambda d, out, x: d * out],
    "exp2": [lambda d, out, x: d * out * math.log(2)],
    "expm1": [lambda d, out, x: d * exp(x)],
    "log2": [lambda d, out, x: d / (x * math.log(2))],
    "log10": [lambda d, out, x: d / (x * math.log(10))],
    "log": [lambda d, out, x: d / x],
    "log1p": [lambda d, out, x: d / (1 + x)],
    "sin": [lambda d, out, x: d * cos(x)],
    "cos": [lambda d, out, x: -d * sin(x)],
    "tan": [lambda d, out, x: d * (1 + out * out)],
    "asin": [lambda d, out, x: d / sqrt(1 - x * x)],
    "acos": [lambda d, out, x: -d / sqrt(1 - x * x)],
    "atan": [lambda d, out, x: d / (1 + x * x)],
    "atan2": [
        lambda d, out, y, x: _over_squared_radius(d * x, y, x),
        lambda d, out, y, x: _over_squared_radius(-d * y, y, x),
    ],
    "hypot": [lambda d, out, a, b: d * (a / out), lambda d, out, a, b: d * (b / out)],
    "sinh": [lambda d, out, x: d * cosh(x)],
    "cosh": [lambda d, out, x: d * sinh(x)],
    "asinh": [lambda d, out, x: d / sqrt(x * x + 1)],
    "acosh": [lambda d, out, x: d / sqrt(x * x - 1)],
    "atanh": [lambda d, out, x: d / (1 - x * x)],
    "erf": [lambda d, out, x: d * exp(-x * x) * _ERF_SLOPE],
    "erfc": [lambda d, out, x: d * exp(-x * x) * -_ERF_SLOPE],
    "erfinv": [lambda d, out, x: d * exp(out * out) / _ERF_SLOPE],
    "tanh": [lambda d, out, x: d * (1 - out * out)],
    "normal_cdf": [lambda d, out, x: d * exp(-0.5 * x * x) / math.sqrt(2 * math.pi)],
    "fmod": [_same, lambda d, out, a, b: -d * quotient(a, b)],
    "pow": [lambda d, out, a, b: d * (b * a ** (b - 1)), lambda d, out, a, b: d * (out * log(a))],
}


def differentiate(expression: Expr, variable: str) -> Expr | None:
    """The gradient for one variable, or None if it is zero everywhere.

    It has two further variables: `grad`, the gradient for the result, and `out`, the result.
    `grad` is carried forward from the variable, which for a scalar function gives the same product
    as going backward. That way, an infinity in the branch that `select` leaves out does no harm.
    """
    changes: dict[Term, Expr] = {}
    for part in expression.parts:
        given: list[Any] = [changes.get(each) for each in part.operands]
        if not part.has_gradient:
            continue
        if not part.operands and part.name == variable:
            changes[part] = Expr("grad")
        elif part.name == "select" and any(each is not None for each in given[1:]):
            branches = [0 if each is None else each for each in given[1:]]
            changes[part] = _apply("select", part.operands[0], *branches)
        else:
            out = Expr("out") if part is expression else part
            rules = zip(_DERIVATIVES.get(part.name, []), given, strict=False)
            terms = [
                rule(change, out, *part.operands) for rule, change in rules if change is not None
            ]
            if terms:
                changes[part] = sum(terms[1:], terms[0])
    return changes.get(expression)
