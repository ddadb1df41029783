"""`Value`: what composite ops and gradient rules compute with.

A value is a view of some storage, with PyTorch's views, operators and methods. What an op does to
it is up to the subclass: the client's `Tensor` queues a step, and a traced value adds a node to a
graph. So one function serves both.
"""

from collections.abc import Callable
from typing import Any, Self, TypeAlias, TypeVar

from numpy.typing import ArrayLike

from .dtypes import float16, float32
from .function_forms import also_function
from .methods import OpMethods
from .shape_methods import ShapeMethods

AnyValue = TypeVar("AnyValue", bound="Value")
# A tensor, an array of any library, a nested list or a number.
Operand: TypeAlias = OpMethods | ArrayLike
# A dtype of NumPy's or PyTorch's, or a name such as "bf16".
DTypeLike: TypeAlias = Any


def is_operand(other: object) -> bool:
    """If it is not, Python should look elsewhere, as it must for `tensor == None`."""
    is_known = isinstance(other, (Value, int, float, list, tuple))
    return is_known or hasattr(other, "__array__") or hasattr(other, "__dlpack__")


def _operator(
    op: str, *, reflected: bool = False, **options: str
) -> Callable[[AnyValue, Operand], AnyValue]:
    def operator(self: "Value", other: Operand) -> Any:
        if not is_operand(other):
            return NotImplemented
        left, right = (other, self) if reflected else (self, other)
        return self._function(op)(left, right, **options)

    return operator


class Value(ShapeMethods):
    __slots__ = ()
    # With an array on its left, an operator is ours and not NumPy's.
    __array_priority__ = 1000

    # Copies and casts

    @also_function
    def clone(self) -> Self:
        """A row-major copy in a storage of its own."""
        return self.copy()

    def contiguous(self) -> Self:
        return self if self.is_contiguous() else self.copy()

    def float(self) -> Self:
        return self.to_dtype(float32)

    def half(self) -> Self:
        return self.to_dtype(float16)

    # Operators

    __add__ = _operator("add")
    __radd__ = _operator("add", reflected=True)
    __sub__ = _operator("sub")
    __rsub__ = _operator("sub", reflected=True)
    __mul__ = _operator("mul")
    __rmul__ = _operator("mul", reflected=True)
    __truediv__ = _operator("div")
    __rtruediv__ = _operator("div", reflected=True)
    __floordiv__ = _operator("div", rounding_mode="floor")
    __rfloordiv__ = _operator("div", reflected=True, rounding_mode="floor")
    __mod__ = _operator("remainder")
    __rmod__ = _operator("remainder", reflected=True)
    __pow__ = _operator("pow")
    __rpow__ = _operator("pow", reflected=True)
    __matmul__ = _operator("matmul")
    __rmatmul__ = _operator("matmul", reflected=True)
    __and__ = _operator("bitwise_and")
    __rand__ = _operator("bitwise_and", reflected=True)
    __or__ = _operator("bitwise_or")
    __ror__ = _operator("bitwise_or", reflected=True)
    __xor__ = _operator("bitwise_xor")
    __rxor__ = _operator("bitwise_xor", reflected=True)
    __lshift__ = _operator("bitwise_left_shift")
    __rlshift__ = _operator("bitwise_left_shift", reflected=True)
    __rshift__ = _operator("bitwise_right_shift")
    __rrshift__ = _operator("bitwise_right_shift", reflected=True)
    __lt__, __le__ = _operator("lt"), _operator("le")
    __gt__, __ge__ = _operator("gt"), _operator("ge")
    __eq__, __ne__ = _operator("eq"), _operator("ne")  # type: ignore[assignment]
    # As in PyTorch, a tensor is a key by its identity.
    __hash__ = object.__hash__

    def __neg__(self) -> Self:
        return self.neg()

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> Self:
        return self.abs()

    def __invert__(self) -> Self:
        return self.bitwise_not()

    def where_cond(self, on_true: Operand, on_false: Operand) -> Self:
        """`on_true` where this bool tensor is true, else `on_false`."""
        chosen: Self = self._function("where")(self, on_true, on_false)
        return chosen

    def where(self, condition: Operand, other: Operand) -> Self:
        """As in PyTorch, the method keeps this tensor where `condition` is true."""
        chosen: Self = self._function("where")(condition, self, other)
        return chosen
