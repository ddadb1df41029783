"""The elementwise ops' expressions, and fusions of them, on vectors. A bool is a byte, 0 or 1."""

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from teletensor.spec.declare.formulas import FORMULAS
from teletensor.spec.dtypes import HALVES, DType, bool_, float32

from ..fusion import CAST, FusedStep
from .native.casts import cast, loaded_type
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


def _emit(formula: str, *operands: Lanes) -> Lanes:
    # Only a mask has another type than the rest, and it comes first.
    definition, model = FORMULAS[formula], operands[-1]
    result = definition.expression(is_float=model.is_float).evaluate(
        dict(zip(definition.operand_names, operands, strict=True)),
        lambda primitive, *terms: PRIMITIVES[primitive](*map(model.like, terms)),
    )
    if result.bits > 1:
        return result
    as_bytes = loaded_type(bool_, result.value.type.count)
    return Lanes(result.builder, result.builder.zext(result.value, as_bytes))


def _cast(value: Lanes, source: DType, target: DType) -> Lanes:
    converted = cast(value.builder, value.value, source, target)
    return Lanes(value.builder, converted, is_signed=target.kind not in "bu")


class Steps(NamedTuple):
    """A fusion's steps as a loop's formula. Equal steps are equal formulas, and share a loop."""

    steps: tuple[FusedStep, ...]

    def __call__(self, operands: Sequence[tuple[Lanes, DType]]) -> Lanes:
        values = {~number: each for number, each in enumerate(operands)}
        for number, (formula, dtype, arguments) in enumerate(self.steps):
            terms = [_cast(*values[value], cast_to) for value, cast_to in arguments]
            result = terms[0] if formula == CAST else _emit(formula, *terms)
            if number < len(self.steps) - 1 and result.is_float:
                # Without the fence LLVM would fuse one op's product into the next op's sum, and
                # then `a * b - a * b` would not be zero.
                result = result.intrinsic("arithmetic.fence")
                result = _cast(result, float32, dtype) if dtype in HALVES else result
            values[number] = result, dtype
        return result


def cost_of(steps: Sequence[FusedStep]) -> int:
    """Roughly how many instructions each element takes."""
    return sum([1 if step.formula == CAST else FORMULAS[step.formula].cost for step in steps])
