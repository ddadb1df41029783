"""The in-place forms of arithmetic. Each computes its result, and then copies it to the target."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

from .._autograd.mode import is_enabled
from .._autograd.tape import Tracked, edge_to
from ..spec.dtypes import NAMES, bool_, is_float
from ..spec.errors import DTypeError, ShapeError
from ..spec.value import Operand, Value

Target = TypeVar("Target", bound=Tracked)


def _augmented(operator: str) -> Callable[[Target, Operand], Target]:
    def assign(target: Tracked, other: Operand) -> Any:
        before, other = before_writing(target, other)
        result = getattr(before, operator)(other)
        return result if result is NotImplemented else _written(target, result)

    return assign


def before_writing(target: Target, other: Any) -> tuple[Target, Any]:
    """The operands of an update. They are copies if a gradient may need what it overwrites."""
    has_gradient = edge_to(target) or getattr(other, "requires_grad", False) is True
    if not (has_gradient and is_enabled.get()):
        return target, other
    is_shared = isinstance(other, Tracked) and other._view.storage is target._view.storage
    return target.clone(), other.copy() if is_shared else other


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


class InPlace(Tracked):
    __slots__ = ()

    __iadd__ = _augmented("__add__")
    __isub__ = _augmented("__sub__")
    __imul__ = _augmented("__mul__")
    __itruediv__ = _augmented("__truediv__")
    __ifloordiv__ = _augmented("__floordiv__")
    __imod__ = _augmented("__mod__")
    __ipow__ = _augmented("__pow__")
    __iand__ = _augmented("__and__")
    __ior__ = _augmented("__or__")
    __ixor__ = _augmented("__xor__")

    def add_(self, other: Operand, alpha: float = 1) -> Self:
        """`add`, written through this tensor's layout."""
        return _written(self, self.add(other, alpha))

    def sub_(self, other: Operand, alpha: float = 1) -> Self:
        """`sub`, written through this tensor's layout."""
        return _written(self, self.sub(other, alpha))

    def mul_(self, other: Operand) -> Self:
        """`mul`, written through this tensor's layout."""
        before, other = before_writing(self, other)
        return _written(self, before.mul(other))

    def div_(self, other: Operand, rounding_mode: str | None = None) -> Self:
        """`div`, written through this tensor's layout."""
        before, other = before_writing(self, other)
        return _written(self, before.div(other, rounding_mode))

    def zero_(self) -> Self:
        return self.copy_(0)
