"""Ops that compute each element from the operands' elements at the same place.

Each rule names a formula, which every backend has under that name, and the dtype to compute it in.
"""

import enum
import math
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np

from ..dtypes import (
    ALL,
    FLOATS,
    HALVES,
    NAMES,
    NUMBERS,
    RANGES,
    Array,
    DType,
    bool_,
    convert_into,
    float32,
    float64,
    int64,
    is_float,
    result_type,
)
from ..errors import ArgumentError, DTypeError, shown
from ..layout import View, broadcast_shapes
from ..numbers import Number
from .declare import OPS, op
from .kinds import Condition, ElementOrOperand, Operand, Scalar, choice
from .meta import Result

MOST_OPERANDS = 3


class Formula(NamedTuple):
    name: str
    # The tensors are cast to it, but for the condition of `where`. The 16-bit floats are then
    # computed in float32, and rounded once.
    dtype: DType
    # One for each of the formula's operands, which counts where that is no tensor. In `dtype`, but
    # in float32 for the 16-bit floats.
    numbers: Array


class Family(enum.Enum):
    # The result has the operands' common dtype.
    ARITHMETIC = enum.auto()
    # The same, but integers and bools give float32.
    REAL = enum.auto()
    # The same, and a number is first rounded to that dtype.
    SELECTION = enum.auto()
    # As a selection, but it gives bool, and takes any integer.
    COMPARISON = enum.auto()
    # Whatever is not zero is true.
    LOGIC = enum.auto()


class Row(NamedTuple):
    family: Family
    operands: int
    doc: str
    dtypes: tuple[DType, ...] = ALL
    # Instructions for each element, roughly.
    cost: int = 1


_NAN = " NaN in either gives NaN."
# The formulas. Those with a docstring are declared as ops here, and the rest by the rules below.
FORMULAS = {
    "add": Row(Family.ARITHMETIC, 2, ""),
    "add_scaled": Row(Family.ARITHMETIC, 3, "", NUMBERS),
    "sub": Row(Family.ARITHMETIC, 2, "", NUMBERS),
    "sub_scaled": Row(Family.ARITHMETIC, 3, "", NUMBERS),
    "mul": Row(Family.ARITHMETIC, 2, "The product of `input` and `other`."),
    "div": Row(Family.REAL, 2, ""),
    "div_trunc": Row(Family.ARITHMETIC, 2, "", NUMBERS, 8),
    "div_floor": Row(Family.ARITHMETIC, 2, "", NUMBERS, 32),
    "remainder": Row(
        Family.ARITHMETIC, 2, "What floor division leaves, with the sign of `other`.", NUMBERS, 32
    ),
    "pow": Row(Family.ARITHMETIC, 2, "", NUMBERS, 32),
    "square": Row(Family.ARITHMETIC, 1, "", NUMBERS),
    "maximum": Row(Family.SELECTION, 2, "The greater of `input` and `other`." + _NAN),
    "minimum": Row(Family.SELECTION, 2, "The lesser of `input` and `other`." + _NAN),
    "where": Row(Family.SELECTION, 3, ""),
    "neg": Row(Family.ARITHMETIC, 1, "Each element with the other sign.", NUMBERS),
    "abs": Row(Family.ARITHMETIC, 1, "The magnitude of each element.", NUMBERS),
    "relu": Row(Family.ARITHMETIC, 1, "Zero in place of each negative element.", NUMBERS),
    "sqrt": Row(Family.REAL, 1, "The square root of each element."),
    "rsqrt": Row(Family.REAL, 1, "One over the square root of each element."),
    "exp": Row(Family.REAL, 1, "e to the power of each element.", cost=4),
    "log": Row(Family.REAL, 1, "The natural logarithm of each element.", cost=16),
    "sin": Row(Family.REAL, 1, "The sine of each element, in radians.", cost=16),
    "cos": Row(Family.REAL, 1, "The cosine of each element, in radians.", cost=16),
    "tanh": Row(Family.REAL, 1, "The hyperbolic tangent of each element.", cost=4),
    "sigmoid": Row(Family.REAL, 1, "`1 / (1 + exp(-input))`.", cost=4),
    "silu": Row(Family.REAL, 1, "`input * sigmoid(input)`.", FLOATS, 4),
    "gelu": Row(Family.REAL, 1, "", FLOATS, 4),
    "gelu_tanh": Row(Family.REAL, 1, "", FLOATS, 4),
    "eq": Row(Family.COMPARISON, 2, "Whether `input` equals `other`."),
    "ne": Row(Family.COMPARISON, 2, "Whether `input` differs from `other`, as NaN always does."),
    "lt": Row(Family.COMPARISON, 2, "Whether `input` is less than `other`."),
    "le": Row(Family.COMPARISON, 2, "Whether `input` is at most `other`."),
    "gt": Row(Family.COMPARISON, 2, "Whether `input` is greater than `other`."),
    "ge": Row(Family.COMPARISON, 2, "Whether `input` is at least `other`."),
    "logical_and": Row(Family.LOGIC, 2, "Whether neither `input` nor `other` is zero."),
    "logical_or": Row(Family.LOGIC, 2, "Whether `input` or `other` is not zero."),
    "logical_xor": Row(Family.LOGIC, 2, "Whether just one of `input` and `other` is zero."),
    "logical_not": Row(Family.LOGIC, 1, "Whether each element is zero."),
}
_FOR_BOOLS = {"add": "logical_or", "mul": "logical_and"}
_POWERS = {2: "square", 0.5: "sqrt", -0.5: "rsqrt"}
_UNARY_EXAMPLE = {"input": [0.25, 1.0, 4.0]}
_BINARY_EXAMPLE = {**_UNARY_EXAMPLE, "other": [[2], [4]]}

Value = Number | View[Any]


def computed_dtypes(name: str) -> tuple[DType, ...]:
    """Those that a backend needs the formula in."""
    row = FORMULAS[name]
    if row.family is Family.LOGIC:
        return (bool_,)
    if row.family is Family.REAL:
        return FLOATS
    return NUMBERS if name in _FOR_BOOLS else row.dtypes


def _apply(name: str, **operands: Value) -> Result:
    """Neither `condition` nor `alpha` has a say in the dtype."""
    row = FORMULAS[name]
    tensors = {key: each for key, each in operands.items() if isinstance(each, View)}
    if not tensors:
        raise ArgumentError(f"one of {' and '.join(map(repr, operands))} must be a tensor")
    shape = broadcast_shapes(**{key: each.shape for key, each in tensors.items()})
    voters = [each for key, each in operands.items() if key not in ("condition", "alpha")]
    dtype = _computed_dtype(row, voters)
    if dtype == bool_:
        name = _FOR_BOOLS.get(name, name)
    if dtype not in computed_dtypes(name):
        raise DTypeError(f"it is not defined for {NAMES[dtype]}; cast with to_dtype")
    numbers = np.zeros(MOST_OPERANDS, float32 if dtype in HALVES else dtype)
    for index, (key, value) in enumerate(operands.items()):
        if key not in tensors:
            numbers[index] = _number(key, value, dtype, row.family)
    result = bool_ if row.family is Family.COMPARISON else dtype
    if dtype in HALVES and name in ("mul", "div"):
        # A factor of rank 0, such as a count or a loss scale, may not fit 16 bits.
        has_factor = any(not each.ndim and each.dtype != dtype for each in tensors.values())
        dtype = float32 if has_factor else dtype
    formula = Formula(name, dtype, numbers)
    copied = sum(each.layout.numel() for each in tensors.values() if _is_transposed(each))
    return Result(result, shape, formula, row.cost, dtype, temporary_bytes=copied * dtype.itemsize)


def _is_transposed(operand: View[Any]) -> bool:
    strides = operand.layout.strides
    return 1 in strides and 0 not in strides and strides[-1] != 1


def _computed_dtype(row: Row, operands: list[Value]) -> DType:
    if row.family is Family.LOGIC:
        return bool_
    tensors = [(each.dtype, each.ndim) for each in operands if isinstance(each, View)]
    numbers = [each for each in operands if not isinstance(each, View)]
    dtype = result_type(tensors, numbers)
    if is_float(dtype):
        return dtype
    if row.family is Family.REAL:
        return float32
    low, high = RANGES[dtype]
    if row.family is Family.COMPARISON and not all(low <= each <= high for each in numbers):
        fits = dtype.itemsize < int64.itemsize and all(abs(each) < 2**63 for each in numbers)
        return int64 if fits else float64
    return dtype


def _number(key: str, value: Any, dtype: DType, family: Family) -> Number:
    if family is Family.LOGIC:
        return bool(value)
    low, high = RANGES[dtype]
    if not is_float(dtype):
        if isinstance(value, float) or not low <= value <= high:
            raise ArgumentError(
                f"{key} {shown(value)} does not fit {NAMES[dtype]}, which holds the integers "
                f"{low} to {high}"
            )
        return int(value)
    if abs(value) > RANGES[float64][1]:
        return math.inf if value > 0 else -math.inf
    is_rounded = family in (Family.SELECTION, Family.COMPARISON) or dtype not in HALVES
    rounded = np.empty((), dtype if is_rounded else float32)
    convert_into(rounded, np.array(float(value)))
    return float(rounded)


def _declare(name: str, row: Row) -> None:
    def unary(input: Operand) -> Result:
        return _apply(name, input=input)

    def binary(input: ElementOrOperand, other: ElementOrOperand) -> Result:
        return _apply(name, input=input, other=other)

    rule: Callable[..., Result] = unary if row.operands == 1 else binary
    rule.__name__, rule.__doc__ = name, row.doc
    example = _UNARY_EXAMPLE if row.operands == 1 else _BINARY_EXAMPLE
    op(example=example, dtypes=row.dtypes if row.operands == 1 else ALL)(rule)


def _is_one(alpha: Number) -> bool:
    return type(alpha) is int and alpha == 1


@op(example=_BINARY_EXAMPLE)
def add(input: ElementOrOperand, other: ElementOrOperand, alpha: Scalar = 1) -> Result:
    """`input + alpha * other`."""
    if _is_one(alpha):
        return _apply("add", input=input, other=other)
    return _apply("add_scaled", input=input, other=other, alpha=alpha)


@op(example=_BINARY_EXAMPLE)
def sub(input: ElementOrOperand, other: ElementOrOperand, alpha: Scalar = 1) -> Result:
    """`input - alpha * other`."""
    if _is_one(alpha):
        return _apply("sub", input=input, other=other)
    return _apply("sub_scaled", input=input, other=other, alpha=alpha)


@op(example=_BINARY_EXAMPLE)
def div(
    input: ElementOrOperand,
    other: ElementOrOperand,
    rounding_mode: Annotated[str, choice("trunc", "floor")] | None = None,
) -> Result:
    """`input / other`.

    Integers give float32, unless `rounding_mode` is `"trunc"` or `"floor"`. With either, an integer
    divided by zero gives 0.
    """
    return _apply(f"div_{rounding_mode}" if rounding_mode else "div", input=input, other=other)


@op(example={**_UNARY_EXAMPLE, "exponent": 2})
def pow(input: ElementOrOperand, exponent: ElementOrOperand) -> Result:
    """`input` to the power of `exponent`.

    For integers, a negative number as the exponent is an error, and a negative element truncates
    the result toward zero.
    """
    result = _apply("pow", input=input, exponent=exponent)
    if isinstance(exponent, View):
        return result
    if exponent < 0 and not is_float(result.dtype):
        raise ArgumentError(f"integers cannot be raised to the negative power {exponent}")
    return result._replace(params=result.params._replace(name=_POWERS.get(exponent, "pow")))


@op(example=_UNARY_EXAMPLE, dtypes=FLOATS)
def gelu(input: Operand, approximate: Annotated[str, choice("none", "tanh")] = "none") -> Result:
    """`input` times the normal distribution's CDF, or with `"tanh"` its usual approximation."""
    return _apply("gelu" if approximate == "none" else "gelu_tanh", input=input)


@op(example={"condition": [True, False, True], **_UNARY_EXAMPLE, "other": 0})
def where(condition: Condition, input: ElementOrOperand, other: ElementOrOperand) -> Result:
    """`input` where `condition` is true, else `other`."""
    if condition.dtype != bool_:
        raise DTypeError(f"condition must be bool; got {NAMES[condition.dtype]}")
    return _apply("where", condition=condition, input=input, other=other)


for _name, _row in FORMULAS.items():
    if _row.doc:
        _declare(_name, _row)

ELEMENTWISE = tuple(each for each in OPS.values() if each.rule.__module__ == __name__)


def formulas_of(name: str) -> list[str]:
    """Those that the op of this name may ask for."""
    others = [_FOR_BOOLS[name]] if name in _FOR_BOOLS else [*_POWERS.values()] * (name == "pow")
    return [each for each in FORMULAS if each == name or each.startswith(f"{name}_")] + others
