"""The elementwise ops' expressions, and fusions of them, on vectors. A bool is a byte, 0 or 1."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from teletensor.spec.declare.formulas import FORMULAS
from teletensor.spec.dtypes import HALVES, DType, bool_, float32

from ..fusion import CAST, FusedStep
from .native import error_functions, exponentials, trigonometry
from .native.casts import cast, loaded_type
from .native.lanes import Lanes, repeat_while, select, select_rarely

# Up to this, float64 holds the whole quotient of two float32 numbers, times the divisor, exactly.
_MOST_EXACT_QUOTIENT = 2.0**27


def _divide_integers(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """The quotient toward zero, and the remainder. The processor traps on 0, and may on -1."""
    is_special = b.equals(0) | b.equals(-1) if b.is_signed else b.equals(0)
    quotient, rest = a.divided(select(is_special, b.like(1), b))
    return select(is_special, a * b, quotient), rest


def _quotient(a: Lanes, b: Lanes) -> Lanes:
    return (a / b).intrinsic("trunc") if a.is_float else _divide_integers(a, b)[0]


def _fmod(a: Lanes, b: Lanes) -> Lanes:
    if not a.is_float:
        return _divide_integers(a, b)[1]
    if a.bits == 64:
        return a.from_library("fmod", b)
    x, y = a.as_float64(), b.as_float64()
    rest = (x - (x / y).intrinsic("trunc") * y).as_float32().with_sign_of(a)
    is_inexact = (abs(a) > abs(b) * _MOST_EXACT_QUOTIENT) | abs(b).equals(math.inf)
    return select_rarely(is_inexact, lambda: a.from_library("fmod", b), rest)


def _pow(a: Lanes, b: Lanes) -> Lanes:
    if a.is_float:
        return exponentials.pow(a, b)

    def use_lowest_bit(result: Lanes, square: Lanes, bits: Lanes) -> tuple[Lanes, ...]:
        return select((bits & 1).differs(0), result * square, result), square * square, bits >> 1

    # A negative exponent leaves zero but for 1 and -1, whose powers follow from its lowest bit.
    start = a.like(1), a, select(b < 0, b & 1, b)
    result, *_ = repeat_while(lambda *now: now[2].differs(0), use_lowest_bit, *start)
    return select((b < 0) & a.differs(1) & (a.differs(-1)), 0, result)


def _is_within_width(shift: Lanes) -> Lanes:
    """LLVM leaves a shift by any other amount undefined."""
    return (shift >= 0) & (shift < shift.bits)


def _shift_left(a: Lanes, b: Lanes) -> Lanes:
    return select(_is_within_width(b), a << b, 0)


def _shift_right(a: Lanes, b: Lanes) -> Lanes:
    return select(_is_within_width(b), a >> b, a >> (a.bits - 1) if a.is_signed else 0)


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
    "abs": abs,
    "round": lambda x: x.intrinsic("rint"),
    "floor": lambda x: x.intrinsic("floor"),
    "trunc": lambda x: x.intrinsic("trunc"),
    "shift_left": _shift_left,
    "shift_right": _shift_right,
    "copysign": Lanes.with_sign_of,
    "sqrt": lambda x: x.intrinsic("sqrt"),
    "eq": Lanes.equals,
    "ne": Lanes.differs,
    "lt": operator.lt,
    "le": operator.le,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "select": _select,
    "quotient": _quotient,
    "fmod": _fmod,
    "pow": _pow,
    "exp": exponentials.exp,
    "exp2": exponentials.exp2,
    "expm1": exponentials.expm1,
    "log": exponentials.log,
    "log2": exponentials.log2,
    "log10": exponentials.log10,
    "log1p": exponentials.log1p,
    "sin": trigonometry.sin,
    "cos": trigonometry.cos,
    "tan": trigonometry.tan,
    "asin": trigonometry.asin,
    "acos": trigonometry.acos,
    "atan": trigonometry.atan,
    "atan2": trigonometry.atan2,
    "hypot": trigonometry.hypot,
    "sinh": trigonometry.sinh,
    "cosh": trigonometry.cosh,
    "tanh": trigonometry.tanh,
    "asinh": trigonometry.asinh,
    "acosh": trigonometry.acosh,
    "atanh": trigonometry.atanh,
    "erf": error_functions.erf,
    "erfc": error_functions.erfc,
    "erfinv": error_functions.erfinv,
    "normal_cdf": error_functions.normal_cdf,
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


class FusedFormula(NamedTuple):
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
