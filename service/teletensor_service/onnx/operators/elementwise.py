"""Arithmetic, comparisons, logic, bits and casts."""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from teletensor.spec.composite import Traced
from teletensor.spec.dtypes import (
    HALVES,
    NAMES,
    Array,
    DType,
    bool_,
    convert_into,
    float32,
    float64,
    int64,
    is_float,
)
from teletensor.spec.errors import DTypeError
from teletensor.spec.value import Value

from .on_host import HostFunction, if_small, via_numpy
from .registry import operator
from .values import DTYPES, known


def number_in(value: Value, rank: int) -> Any:
    """The value's one element, if it is known and broadcasts to this rank. Otherwise None."""
    if value._view.storage.elements is None or value.ndim > rank or value.numel() != 1:
        return None
    elements = known(value)
    return None if elements is None else elements.item()


def _operands(a: Value, b: Value) -> tuple[Any, Any]:
    """One that is known goes as a number, which a kernel needs no load for."""
    if a.dtype != b.dtype:
        raise DTypeError(f"the inputs need one dtype; got {NAMES[a.dtype]} and {NAMES[b.dtype]}")
    if (number := number_in(b, a.ndim)) is not None:
        return a, number
    if (number := number_in(a, b.ndim)) is not None:
        return number, b
    return a, b


def _binary(op: str, **options: str) -> Callable[[Value, Value], Value]:
    function = Traced._function(op)

    def binary(a: Value, b: Value) -> Value:
        result: Value = function(*_operands(a, b), **options)
        return result

    return binary


def _unary(op: str) -> Callable[[Value], Value]:
    function = Traced._function(op)

    def unary(x: Value) -> Value:
        result: Value = function(x)
        return result

    return unary


_SAME_NAME = (
    *("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Sin", "Sinh", "Tan"),
    *("Exp", "Expm1", "Log", "Log1p", "IsNaN", "Sign"),
    *("Mish", "Relu", "Sigmoid", "Softsign", "Tanh", "HardSwish"),
)
_UNARY: dict[str, tuple[str, HostFunction | None]] = {
    **{name: (name.lower(), None) for name in _SAME_NAME},
    "Abs": ("abs", via_numpy(np.abs)),
    "Neg": ("neg", via_numpy(np.negative)),
    "Sqrt": ("sqrt", via_numpy(np.sqrt, "f")),
    "Reciprocal": ("reciprocal", via_numpy(np.reciprocal, "f")),
    "Floor": ("floor", via_numpy(np.floor, "f")),
    "Ceil": ("ceil", via_numpy(np.ceil, "f")),
    "Round": ("round", via_numpy(np.rint, "f")),
    "Not": ("logical_not", via_numpy(np.logical_not, "b")),
    "BitwiseNot": ("bitwise_not", None),
}
for _name, (_op, _on_host) in _UNARY.items():
    operator(_name, on_host=_on_host)(_unary(_op))

_BINARY: dict[str, tuple[str, HostFunction | None]] = {
    "Add": ("add", via_numpy(np.add)),
    "Sub": ("sub", via_numpy(np.subtract)),
    "Mul": ("mul", via_numpy(np.multiply)),
    "Equal": ("eq", via_numpy(np.equal, "biuf")),
    "Less": ("lt", via_numpy(np.less)),
    "LessOrEqual": ("le", via_numpy(np.less_equal)),
    "Greater": ("gt", via_numpy(np.greater)),
    "GreaterOrEqual": ("ge", via_numpy(np.greater_equal)),
    "And": ("logical_and", via_numpy(np.logical_and, "b")),
    "Or": ("logical_or", via_numpy(np.logical_or, "b")),
    "Xor": ("logical_xor", via_numpy(np.logical_xor, "b")),
    "BitwiseAnd": ("bitwise_and", None),
    "BitwiseOr": ("bitwise_or", None),
    "BitwiseXor": ("bitwise_xor", None),
}
for _name, (_op, _on_host) in _BINARY.items():
    operator(_name, on_host=_on_host)(_binary(_op))

_add, _maximum, _minimum = _binary("add"), _binary("maximum"), _binary("minimum")
_divide, _divide_toward_zero = _binary("div"), _binary("div", rounding_mode="trunc")
_fmod, _remainder = _binary("fmod"), _binary("remainder")


@operator("Identity", on_host=np.asarray)
def identity(x: Value) -> Value:
    return x


@operator("Erf")
def erf(x: Value) -> Value:
    return cast_like(x.erf(), x)


def _div_on_host(a: Array, b: Array) -> Any:
    return np.divide(a, b) if a.dtype.kind == "f" else np.subtract(a, np.fmod(a, b)) // b


@operator("Div", on_host=via_numpy(_div_on_host))
def div(a: Value, b: Value) -> Value:
    return _divide(a, b) if is_float(a.dtype) else _divide_toward_zero(a, b)


_MOD_ON_HOST = via_numpy(np.remainder, "iu"), via_numpy(np.fmod, "iu")


@operator("Mod", on_host=lambda a, b, fmod=0: _MOD_ON_HOST[fmod](a, b))
def mod(a: Value, b: Value, *, fmod: Literal[0, 1] = 0) -> Value:
    if fmod:
        return _fmod(a, b)
    # A zero has the divisor's sign too.
    return _remainder(a, b).copysign(b) if is_float(a.dtype) else _remainder(a, b)


# These powers need only multiplications or a square root, which round alike everywhere.
_EXACT_POWERS: dict[float, HostFunction] = {
    1: via_numpy(np.positive),
    2: via_numpy(np.square),
    3: via_numpy(lambda x: np.multiply(np.square(x), x)),
    0.5: via_numpy(np.sqrt, "f"),
}


def _pow_on_host(base: Array, exponent: Array) -> Array | None:
    if base.dtype in HALVES:
        return None
    if exponent.size == 1 and exponent.ndim <= base.ndim and exponent.item() in _EXACT_POWERS:
        return _EXACT_POWERS[exponent.item()](base)
    if base.dtype.kind == "i" and exponent.dtype == base.dtype and (exponent >= 0).all():
        return if_small(np.power(base, exponent))
    return None


@operator("Pow", on_host=_pow_on_host)
def power(base: Value, exponent: Value) -> Value:
    number = number_in(exponent, base.ndim)
    if number == 1:
        return base
    if number in (2, 3):
        return base.pow(int(number))
    if is_float(base.dtype) and number is not None:
        return base.pow(number)
    if base.dtype == exponent.dtype:
        return base.pow(exponent)
    if not is_float(base.dtype) and not is_float(exponent.dtype):
        return cast_like(as_dtype(base, int64).pow(as_dtype(exponent, int64)), base)
    dtype = float32 if is_float(base.dtype) and exponent.dtype.itemsize <= 2 else float64
    dtype = float64 if base.dtype == float64 else dtype
    return cast_like(as_dtype(base, dtype).pow(as_dtype(exponent, dtype)), base)


@operator("BitShift")
def bit_shift(x: Value, y: Value, *, direction: Literal["LEFT", "RIGHT"]) -> Value:
    return x << y if direction == "LEFT" else x >> y


@operator("Max", on_host=via_numpy(lambda a, b=None: a if b is None else np.maximum(a, b), "iu"))
def maximum(*inputs: Value) -> Value:
    return functools.reduce(_maximum, inputs)


@operator("Min", on_host=via_numpy(lambda a, b=None: a if b is None else np.minimum(a, b), "iu"))
def minimum(*inputs: Value) -> Value:
    return functools.reduce(_minimum, inputs)


@operator("Sum")
def total(*inputs: Value) -> Value:
    return functools.reduce(_add, inputs)


@operator("Mean")
def mean(*inputs: Value) -> Value:
    return total(*inputs) / len(inputs)


@operator("IsInf")
def is_inf(x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    if detect_negative:
        return x.isinf() if detect_positive else x.isneginf()
    return x.isposinf() if detect_positive else x > math.inf


def _where_on_host(condition: Array, x: Array, y: Array) -> Array | None:
    is_valid = condition.dtype == bool_ and x.dtype == y.dtype
    return if_small(np.where(condition, x, y)) if is_valid else None


@operator("Where", on_host=_where_on_host)
def where(condition: Value, x: Value, y: Value) -> Value:
    return condition.where_cond(*_operands(x, y))


def as_dtype(x: Value, dtype: DType) -> Value:
    return x if x.dtype == dtype else x.to_dtype(dtype)


def _as_on_host(x: Array, dtype: DType) -> Array:
    if x.dtype == dtype:
        return x
    converted = np.empty(x.shape, dtype)
    convert_into(converted, x)
    return converted


# `saturate` and `round_mode` matter only for the 8-bit floats, which are refused.
@operator(
    "Cast",
    on_host=lambda x, to, **unused: _as_on_host(x, DTYPES[to]),
    lacks=lambda attributes: None if attributes.get("to") in DTYPES else "to that dtype",
)
def cast(x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    return as_dtype(x, DTYPES[to])


@operator("CastLike", on_host=lambda x, like, **unused: _as_on_host(x, like.dtype))
def cast_like(x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    return as_dtype(x, like.dtype)
