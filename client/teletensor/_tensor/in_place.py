"""The in-place forms of the elementwise ops. Each computes its result, and copies it over."""

import inspect
from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np

from .._autograd.mode import is_enabled
from .._autograd.tape import Tracked, edge_to
from ..spec.dtypes import NAMES, bool_, is_float
from ..spec.errors import ArgumentError, DTypeError, ShapeError
from ..spec.methods import InPlaceMethods
from ..spec.ops import Elementwise, Op
from ..spec.python_names import IN_PLACE_FORMS
from ..spec.value import Operand, Value, is_operand
from .dispatch import described

Target = TypeVar("Target", bound=Tracked)


def _in_place_form(op: Elementwise) -> Callable[..., Any]:
    def method(*args: Any, **kwargs: Any) -> Any:
        given = op.by_name(args, kwargs)
        target = given["input"]
        if op.saves_operands:
            given = dict(zip(given, before_writing(*given.values()), strict=True))
        return _written(target, target._function(op.name)(**given))

    described(method, op)
    method.__name__ = method.__qualname__ = f"{op.name}_"
    method.__doc__ = f"`{op.name}`, written through this tensor's layout."
    return method


def _augmented(method: str, **options: str) -> Callable[[Target, Operand], Target]:
    def assign(target: Tracked, other: Operand) -> Any:
        return getattr(target, method)(other, **options) if is_operand(other) else NotImplemented

    return assign


def before_writing(target: Tracked, *others: Any) -> list[Any]:
    """The operands of an update. If it has a gradient, those that it overwrites are copies."""
    operands, storage = [target, *others], target._view.storage
    if not is_enabled.get() or not any(isinstance(e, Tracked) and edge_to(e) for e in operands):
        return operands
    return [
        each.clone() if isinstance(each, Tracked) and each._view.storage is storage else each
        for each in operands
    ]


def _written(target: Target, result: Value) -> Target:
    if result.shape != target.shape:
        raise ShapeError(f"a result of {list(result.shape)} does not fit {list(target.shape)}")
    is_lossy = (
        is_float(result.dtype) > is_float(target.dtype) or target.dtype == bool_ != result.dtype
    )
    if is_lossy:
        raise DTypeError(
            f"a {NAMES[result.dtype]} result cannot be written to {NAMES[target.dtype]}"
        )
    return target.copy_(result)


def with_inplace(function: Callable[..., Any], op: Op) -> Callable[..., Any]:
    """An activation's function, with one more parameter that chooses its in-place form."""
    count = len(op.parameters)

    def activation(*args: Any, inplace: bool = False, **kwargs: Any) -> Any:
        if len(args) == count + 1:
            args, inplace = args[:count], args[count]
        if not inplace:
            return function(*args, **kwargs)
        given = op.by_name(args, kwargs)
        if not isinstance(target := given.pop("input", None), Tracked):
            raise ArgumentError(f"{op.name}: with inplace, input must be a Tensor")
        return getattr(target, f"{op.name}_")(**given)

    signature = inspect.signature(described(activation, op))
    *own, device = signature.parameters.values()
    flag = inspect.Parameter("inplace", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=False)
    activation.__signature__ = signature.replace(parameters=[*own, flag, device])  # type: ignore[attr-defined]
    return activation


class InPlace(Tracked, InPlaceMethods):
    __slots__ = ()

    __iadd__ = _augmented("add_")
    __isub__ = _augmented("sub_")
    __imul__ = _augmented("mul_")
    __itruediv__ = _augmented("div_")
    __ifloordiv__ = _augmented("div_", rounding_mode="floor")
    __imod__ = _augmented("remainder_")
    __ipow__ = _augmented("pow_")
    __iand__ = _augmented("bitwise_and_")
    __ior__ = _augmented("bitwise_or_")
    __ixor__ = _augmented("bitwise_xor_")
    __ilshift__ = _augmented("bitwise_left_shift_")
    __irshift__ = _augmented("bitwise_right_shift_")

    def fill_(self, value: Operand) -> Self:
        """Set every element to a number, or to a tensor of rank 0."""
        given: Any = value
        if shape := given.shape if isinstance(given, Value) else np.shape(given):
            raise ShapeError(f"fill_: value must have rank 0; got {list(shape)}. Use copy_")
        return self.copy_(value)

    def zero_(self) -> Self:
        return self.copy_(0)


for _name, _op in IN_PLACE_FORMS.items():
    setattr(InPlace, _name, _in_place_form(_op))
