"""Python's operators, and the in-place forms of arithmetic."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .._gradients.tape import is_enabled
from ..spec.dtypes import NAMES, bool_, is_float
from ..spec.errors import DTypeError, ShapeError
from .calls import Handle
from .signatures import Operand, OpMethods

if TYPE_CHECKING:
    from .tensor import Tensor

Method = Callable[[Any, Operand], "Tensor"]


def _forward(op: str, **options: str) -> Method:
    def operator(left: Any, right: Any) -> Any:
        if _is_foreign(left) or _is_foreign(right):
            return NotImplemented
        return getattr(OpMethods, op)(left, right, **options)

    return operator


def _is_foreign(value: object) -> bool:
    """Whether Python should look elsewhere, as it must for `tensor == None`."""
    is_known = isinstance(value, Handle | int | float | list | tuple)
    return not (is_known or hasattr(value, "__array__") or hasattr(value, "__dlpack__"))


def _logical(op: str) -> Method:
    """PyTorch's work on the bits of integers, which would give something else."""

    def operator(left: Any, right: Any) -> Any:
        for each in (left, right):
            _check_bool(each, op)
        return _forward(op)(left, right)

    return operator


def _check_bool(value: Any, op: str) -> None:
    if type(value) is not bool and not str(getattr(value, "dtype", "")).endswith("bool"):
        raise DTypeError(f"&, |, ^ and ~ take only bool operands; for others, call {op}")


def _family(forward: Method) -> tuple[Method, Method, Method]:
    """It, its reflection, and its augmented assignment."""

    def assign(target: Any, other: Operand) -> Any:
        result = forward(*_before_writing(target, other))
        return result if result is NotImplemented else _written(target, result)

    return forward, lambda right, left: forward(left, right), assign


def _before_writing(target: Any, other: Any) -> tuple[Any, Any]:
    """The operands of an update. A gradient may need the values that it overwrites."""
    wants_one = target.requires_grad or getattr(other, "requires_grad", False) is True
    if not (wants_one and is_enabled.get()):
        return target, other
    is_shared = isinstance(other, Handle) and other._view.storage is target._view.storage
    return target.clone(), other.copy() if is_shared else other


def _written(target: "Tensor", result: "Tensor") -> "Tensor":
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


class Operators(OpMethods):
    __slots__ = ()

    __add__, __radd__, __iadd__ = _family(_forward("add"))
    __sub__, __rsub__, __isub__ = _family(_forward("sub"))
    __mul__, __rmul__, __imul__ = _family(_forward("mul"))
    __truediv__, __rtruediv__, __itruediv__ = _family(_forward("div"))
    __floordiv__, __rfloordiv__, __ifloordiv__ = _family(_forward("div", rounding_mode="floor"))
    __mod__, __rmod__, __imod__ = _family(_forward("remainder"))
    __pow__, __rpow__, __ipow__ = _family(_forward("pow"))
    __matmul__, __rmatmul__ = _family(_forward("matmul"))[:2]
    __and__, __rand__, __iand__ = _family(_logical("logical_and"))
    __or__, __ror__, __ior__ = _family(_logical("logical_or"))
    __xor__, __rxor__, __ixor__ = _family(_logical("logical_xor"))
    __lt__, __le__, __gt__, __ge__ = _forward("lt"), _forward("le"), _forward("gt"), _forward("ge")
    __eq__, __ne__ = _forward("eq"), _forward("ne")  # type: ignore[assignment]
    # As in PyTorch, a tensor is a key by its identity.
    __hash__ = object.__hash__

    def __neg__(self) -> "Tensor":
        return self.neg()

    def __pos__(self: Any) -> "Tensor":
        return self  # type: ignore[no-any-return]

    def __abs__(self) -> "Tensor":
        return self.abs()

    def __invert__(self) -> "Tensor":
        _check_bool(self, "logical_not")
        return self.logical_not()

    def add_(self: Any, other: Operand, alpha: float = 1) -> "Tensor":
        """`add`, written through this tensor's layout. So are the three below."""
        return _written(self, self.add(other, alpha))

    def sub_(self: Any, other: Operand, alpha: float = 1) -> "Tensor":
        return _written(self, self.sub(other, alpha))

    def mul_(self: Any, other: Operand) -> "Tensor":
        return _written(self, OpMethods.mul(*_before_writing(self, other)))

    def div_(self: Any, other: Operand, rounding_mode: str | None = None) -> "Tensor":
        return _written(self, OpMethods.div(*_before_writing(self, other), rounding_mode))

    def zero_(self) -> "Tensor":
        return self.copy_(0)

    def where_cond(self, on_true: Operand, on_false: Operand) -> "Tensor":
        """`on_true` where this bool tensor is true, else `on_false`."""
        return OpMethods.where(self, on_true, on_false)

    def where(self, condition: Operand, other: Operand) -> "Tensor":
        """As in PyTorch, the method keeps this tensor where `condition` is true."""
        return OpMethods.where(condition, self, other)
