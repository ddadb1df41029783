"""Scalar expressions, in which the elementwise ops are written.

An expression is a graph of a few primitives. Each backend knows how to print just those, so any
new expression runs on every device. `differentiate` gives its gradient, as another expression.

All the numbers in one expression have the same type, a float or an integer that wraps. A
comparison gives a truth value, which only `select`, `&`, `|` and `^` take.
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
    **dict.fromkeys(("add", "sub", "mul", "div", "neg", "abs", "rint", "copysign", "sqrt"), 1),
    **dict.fromkeys(("eq", "ne", "lt", "le", "and", "or", "xor", "select"), 1),
    **dict.fromkeys(("exp", "tanh", "normal_cdf"), 4),
    "quotient": 8,
    **dict.fromkeys(("log", "log1p", "sin", "cos"), 16),
    **dict.fromkeys(("fmod", "pow"), 32),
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


def _function(primitive: str) -> Callable[[Term], Expr]:
    return lambda x: _apply(primitive, x)


# These take only floats, and are C's. `normal_cdf` is the standard normal distribution's.
rint, sqrt, exp, log, log1p = map(_function, ("rint", "sqrt", "exp", "log", "log1p"))
sin, cos, tanh, normal_cdf = map(_function, ("sin", "cos", "tanh", "normal_cdf"))


def _same(change: Expr, *_: Term) -> Expr:
    return change


def _negated(change: Expr, *_: Term) -> Expr:
    return -change


# For each operand of a primitive, how a change `d` in it changes the result. Each function takes
# `d`, the result and all the operands. A primitive that is not here is piecewise constant.
_DERIVATIVES: dict[str, list[Callable[..., Expr]]] = {
    "add": [_same, _same],
    "sub": [_same, _negated],
    "mul": [lambda d, out, a, b: d * b, lambda d, out, a, b: d * a],
    "div": [lambda d, out, a, b: d / b, lambda d, out, a, b: -d * (_apply("div", a, b) / b)],
    "neg": [_negated],
    "abs": [lambda d, out, x: select(x < 0, -d, select(x > 0, d, 0))],
    "copysign": [lambda d, out, a, b: select(out == a, d, -d)],
    "sqrt": [lambda d, out, x: d / (2 * out)],
    "exp": [lambda d, out, x: d * out],
    "log": [lambda d, out, x: d / x],
    "log1p": [lambda d, out, x: d / (1 + x)],
    "sin": [lambda d, out, x: d * cos(x)],
    "cos": [lambda d, out, x: -d * sin(x)],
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
