"""Elementwise ops on the bits of integers."""

from ..declare.formulas import ARITHMETIC, elementwise
from ..dtypes import INTEGERS, bool_
from ..expr import Expr
from .comparisons import logical_and, logical_not, logical_or, logical_xor

_INPUT = {"input": {"dtype": "int32", "data": [5, 12, -1]}}
_EXAMPLE = _INPUT | {"other": 3}


@elementwise(ARITHMETIC, INTEGERS, example=_EXAMPLE, for_bools=logical_and)
def bitwise_and(input: Expr, other: Expr) -> Expr:
    """`input & other`."""
    return input & other


@elementwise(ARITHMETIC, INTEGERS, example=_EXAMPLE, for_bools=logical_or)
def bitwise_or(input: Expr, other: Expr) -> Expr:
    """`input | other`."""
    return input | other


@elementwise(ARITHMETIC, INTEGERS, example=_EXAMPLE, for_bools=logical_xor)
def bitwise_xor(input: Expr, other: Expr) -> Expr:
    """`input ^ other`."""
    return input ^ other


@elementwise(ARITHMETIC, (bool_, *INTEGERS), example=_INPUT, for_bools=logical_not)
def bitwise_not(input: Expr) -> Expr:
    """`~input`: every bit of an integer inverted, or a bool's opposite."""
    return input ^ -1


@elementwise(ARITHMETIC, INTEGERS, example=_EXAMPLE)
def bitwise_left_shift(input: Expr, other: Expr) -> Expr:
    """`input << other`. A negative `other` shifts all the bits out."""
    return input << other


@elementwise(ARITHMETIC, INTEGERS, example=_EXAMPLE)
def bitwise_right_shift(input: Expr, other: Expr) -> Expr:
    """`input >> other`. The sign stays. A negative `other` shifts all bits out."""
    return input >> other
