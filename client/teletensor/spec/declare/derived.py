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
    return (x * -math.sqrt(0.5)).erfc() * 0.5


def _quotient(a: Any, b: Any) -> Any:
    return (a if isinstance(a, Value) else b)._function("div")(a, b, "trunc")


# The primitives that no op of the same name computes.
_WITHOUT_AN_OP: dict[str, Callable[..., Any]] = {
    "select": Value.where_cond,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "normal_cdf": normal_cdf,
    "quotient": _quotient,
}
