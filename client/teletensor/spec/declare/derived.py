"""Gradient rules that are derived from an expression. They run one op for each of its steps."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

from ..dtypes import HALVES, DType, bool_, float32
from ..expr import Expr, differentiate
from ..gradients import filled, zeros_like
from ..value import Value
from .op import GradientRule


def derived_rule(expression: Expr, variable: str) -> GradientRule:
    gradient = differentiate(expression, variable)
    if gradient is None:
        return GradientRule(zeros_like, ())
    needs = tuple(name for name in dict.fromkeys(gradient.variables()) if name != "grad")
    names = ("grad", *needs)
    has_several_steps = len(gradient.primitives()) > 1

    def rule(grad: Value, *saved: Any) -> Value:
        variables = dict(zip(names, (grad, *saved), strict=True))
        if has_several_steps:
            # As in the kernels, all operands get one dtype, and 16-bit floats are rounded once.
            dtype = float32 if grad.dtype in HALVES else grad.dtype
            variables = {name: _cast(each, dtype) for name, each in variables.items()}
        return compute(gradient, variables, variables["grad"])

    return GradientRule(rule, needs)


def compute(expression: Expr, variables: Mapping[str, Any], like: Value) -> Value:
    """The expression, on values and numbers. Constants get the dtype and the device of `like`."""

    def apply(primitive: str, *terms: Any) -> Any:
        # One value sets the dtype of the step. A condition cannot, so `select` starts after it.
        first = primitive == "select"
        if not (isinstance(terms[first], Value) or isinstance(terms[-1], Value)):
            terms = *terms[:-1], filled(like, (), terms[-1])
        return (_WITHOUT_AN_OP.get(primitive) or like._function(primitive))(*terms)

    result: Value = expression.evaluate(variables, apply)
    return result


def _cast(operand: Any, dtype: DType) -> Any:
    is_kept = not isinstance(operand, Value) or operand.dtype in (dtype, bool_)
    return operand if is_kept else operand.to_dtype(dtype)


def normal_cdf(x: Value) -> Value:
    """It is `gelu(x) / x`. Near zero, where that is 0 / 0, its tangent stands in."""
    bounded = x.clamp(-40, 40)
    tangent = 0.5 + x / math.sqrt(2 * math.pi)
    return (x.abs() < 1e-5).where_cond(tangent, bounded.gelu() / bounded)


def _log1p(x: Value) -> Value:
    """The last factor undoes the rounding of `1 + x`."""
    whole = 1 + x
    return ((whole == 1) | (x == math.inf)).where_cond(x, whole.log() * (x / (whole - 1)))


def _rint(x: Value) -> Value:
    whole = x.div(1, "trunc")
    rest = x - whole
    goes_on = (rest.abs() > 0.5) | ((rest.abs() == 0.5) & (whole % 2 == 1))
    return goes_on.where_cond(whole + rest / rest.abs(), whole)


def _copysign(magnitude: Any, sign: Any) -> Value:
    if not isinstance(sign, Value):
        sign = filled(magnitude, (), sign)
    elif not isinstance(magnitude, Value):
        magnitude = filled(sign, (), magnitude)
    is_negative: Value = (sign < 0) | (1 / sign < 0)
    return is_negative.where_cond(-abs(magnitude), abs(magnitude))


def _quotient(a: Any, b: Any) -> Any:
    return (a if isinstance(a, Value) else b)._function("div")(a, b, "trunc")


def _fmod(a: Any, b: Any) -> Any:
    return _copysign(abs(a) % abs(b), a)


# The primitives that no op of the same name computes.
_WITHOUT_AN_OP: dict[str, Callable[..., Any]] = {
    "select": Value.where_cond,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "normal_cdf": normal_cdf,
    "log1p": _log1p,
    "rint": _rint,
    "copysign": _copysign,
    "quotient": _quotient,
    "fmod": _fmod,
}
