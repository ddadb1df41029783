"""The elementwise ops' expressions, as functions on vectors. A bool is a byte, 0 or 1."""

import functools
import operator
from collections.abc import Callable

from teletensor.spec.declare import formulas

from .native.functions import exp, log1p, normal_cdf, tanh
from .native.lanes import Lanes, select


def _divide_integers(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """The quotient toward zero, and the remainder. The processor traps on 0, and may on -1."""
    is_special = b.equals(0) | b.equals(-1) if b.is_signed else b.equals(0)
    quotient, rest = a.divided(select(is_special, b.like(1), b))
    return select(is_special, a * b, quotient), rest


def _quotient(a: Lanes, b: Lanes) -> Lanes:
    return (a / b).intrinsic("trunc") if a.is_float else _divide_integers(a, b)[0]


def _fmod(a: Lanes, b: Lanes) -> Lanes:
    return a.from_library("fmod", b) if a.is_float else _divide_integers(a, b)[1]


def _pow(a: Lanes, b: Lanes) -> Lanes:
    if a.is_float:
        return a.from_library("pow", b)
    result, square = a.like(1), a
    for bit in range(a.bits):
        result = select(((b >> bit) & 1).differs(0), result * square, result)
        square = square * square
    # For 1 and -1, a negative exponent's bits have given the right power too.
    return select((b < 0) & a.differs(1) & a.differs(-1), 0, result)


def _select(condition: Lanes, if_true: Lanes, if_false: Lanes) -> Lanes:
    """The condition may be a mask, which is loaded as bytes."""
    return select(condition if condition.bits == 1 else condition.differs(0), if_true, if_false)


# Each of `expr.PRIMITIVES`, on vectors.
PRIMITIVES: dict[str, Callable[..., Lanes]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "abs": lambda x: x.intrinsic("fabs") if x.is_float else select(x < 0, -x, x),
    "rint": lambda x: x.intrinsic("rint"),
    "copysign": lambda a, b: a.intrinsic("copysign", b),
    "sqrt": lambda x: x.intrinsic("sqrt"),
    "eq": Lanes.equals,
    "ne": Lanes.differs,
    "lt": operator.lt,
    "le": operator.le,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "select": _select,
    "exp": exp,
    "tanh": tanh,
    "normal_cdf": normal_cdf,
    "quotient": _quotient,
    "log": lambda x: x.from_library("log"),
    "log1p": log1p,
    "sin": lambda x: x.from_library("sin"),
    "cos": lambda x: x.from_library("cos"),
    "fmod": _fmod,
    "pow": _pow,
}


def _emit(definition: formulas.Definition, *operands: Lanes) -> Lanes:
    # Only a mask has another type than the rest, and it comes first.
    model = operands[-1]
    return definition.expression(is_float=model.is_float).evaluate(
        dict(zip(definition.operand_names, operands, strict=True)),
        lambda primitive, *terms: PRIMITIVES[primitive](*map(model.like, terms)),
    )


FORMULAS: dict[str, Callable[..., Lanes]] = {
    name: functools.partial(_emit, definition) for name, definition in formulas.FORMULAS.items()
}
