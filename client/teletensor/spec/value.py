"""`Value`: what composite ops and gradient rules compute with.

A value is a view of some storage, with PyTorch's views, operators and methods. What an op does to
it is up to the subclass: the client's `Tensor` queues a step, and a traced value adds a node to a
graph. So one function serves both.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, TypeAlias, TypeVar, overload

from numpy.typing import ArrayLike

from . import views
from .dtypes import DType, float16, float32
from .errors import DTypeError, ShapeError
from .function_forms import also_function
from .layout import HostView, Layout, Shape, View
from .methods import OpMethods

AnyValue = TypeVar("AnyValue", bound="Value")
# A tensor, an array of any library, a nested list or a number.
Operand: TypeAlias = OpMethods | ArrayLike
# A dtype of NumPy's or PyTorch's, or a name such as "bf16".
DTypeLike: TypeAlias = Any
Sizes = int | Sequence[int]


def _is_operand(other: object) -> bool:
    """If it is not, Python should look elsewhere, as it must for `tensor == None`."""
    is_known = isinstance(other, (Value, int, float, list, tuple))
    return is_known or hasattr(other, "__array__") or hasattr(other, "__dlpack__")


def _check_bool(operand: Any, op: str) -> None:
    """In PyTorch these operators work on the bits of integers, which would give another result."""
    if type(operand) is not bool and not str(getattr(operand, "dtype", "")).endswith("bool"):
        raise DTypeError(f"&, |, ^ and ~ take only bool operands; for others, call {op}")


def _operator(
    op: str, *, reflected: bool = False, **options: str
) -> Callable[[AnyValue, Operand], AnyValue]:
    is_logical = op.startswith("logical_")

    def operator(self: "Value", other: Operand) -> Any:
        if is_logical:
            _check_bool(self, op)
            _check_bool(other, op)
        if not _is_operand(other):
            return NotImplemented
        left, right = (other, self) if reflected else (self, other)
        return self._function(op)(left, right, **options)

    return operator


class Value(OpMethods):
    __slots__ = ("_view",)
    # With an array on its left, an operator is ours and not NumPy's.
    __array_priority__ = 1000

    def __init__(self, view: View[Any]) -> None:
        self._view = view

    # What a subclass supplies

    @staticmethod
    def _function(op: str) -> Callable[..., Any]:
        """The op as a plain function, whose first operand need not be a value."""
        raise NotImplementedError

    def _new(self, elements: HostView) -> Self:
        """A row-major copy of host memory, on this value's device."""
        raise NotImplementedError

    def _with_layout(self, layout: Layout) -> Self:
        """Another view of the same storage."""
        return type(self)(View(self._view.dtype, layout, self._view.storage))

    # Metadata

    @property
    def shape(self) -> Shape:
        return self._view.shape

    @property
    def strides(self) -> Shape:
        """The step in the storage for each dimension, in elements."""
        return self._view.layout.strides

    @property
    def offset(self) -> int:
        """The position of the first element in the storage."""
        return self._view.layout.offset

    @property
    def dtype(self) -> DType:
        return self._view.dtype

    @property
    def ndim(self) -> int:
        return self._view.ndim

    @overload
    def size(self) -> Shape: ...
    @overload
    def size(self, dim: int) -> int: ...
    def size(self, dim: int | None = None) -> Shape | int:
        if dim is None:
            return self.shape
        if not self.shape:
            raise ShapeError("a tensor of rank 0 has no dimension to measure")
        return self.shape[views.dimension_of(self._view.layout, dim)]

    def numel(self) -> int:
        return self._view.layout.numel()

    def is_contiguous(self) -> bool:
        """Whether the elements lie row-major, without gaps."""
        return self._view.layout.is_row_major()

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor of rank 0 has no length")
        return self.shape[0]

    # Views

    def t(self) -> Self:
        """Swap the last two dimensions, if there are two."""
        return self.transpose(-2, -1) if self.ndim >= 2 else self[...]

    @property
    def mT(self) -> Self:
        """The last two dimensions swapped."""
        if self.ndim < 2:
            raise ShapeError(f"mT needs two dimensions; got shape {list(self.shape)}")
        return self.transpose(-2, -1)

    @property
    def T(self) -> Self:
        """All dimensions reversed."""
        return self.permute(range(self.ndim)[::-1])

    @also_function
    def transpose(self, dim0: int, dim1: int) -> Self:
        return self._with_layout(views.transpose(self._view.layout, dim0, dim1))

    def permute(self, *dims: Sizes) -> Self:
        return self._with_layout(
            views.permute(self._view.layout, views.integers("a dimension", dims))
        )

    def view(self, *shape: Sizes) -> Self:
        """The same elements in another shape, with at most one -1. It never copies."""
        return self._with_layout(views.view(self._view.layout, views.integers("a size", shape)))

    def reshape(self, *shape: Sizes) -> Self:
        """As `view`, but of a copy where the strides allow no view."""
        sizes = views.resolve_shape(self._view.layout, views.integers("a size", shape))
        layout = views.reshape(self._view.layout, sizes)
        return (
            self.clone()._with_layout(Layout.row_major(sizes))
            if layout is None
            else self._with_layout(layout)
        )

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> Self:
        return self.reshape(views.flattened_shape(self._view.layout, start_dim, end_dim))

    def squeeze(self, dim: Sizes | None = None) -> Self:
        dims = None if dim is None else views.integers("a dimension", [dim])
        return self._with_layout(views.squeeze(self._view.layout, dims))

    def unsqueeze(self, dim: int) -> Self:
        return self._with_layout(views.unsqueeze(self._view.layout, dim))

    def narrow(self, dim: int, start: int, length: int) -> Self:
        return self._with_layout(views.narrow(self._view.layout, dim, start, length))

    def expand(self, *sizes: Sizes) -> Self:
        """Repeat dimensions of size 1, and add some in front, with stride 0. -1 keeps a size."""
        return self._with_layout(views.expand(self._view.layout, views.integers("a size", sizes)))

    def broadcast_to(self, *shape: Sizes) -> Self:
        return self.expand(*shape)

    def broadcast_left(self, *dims: Sizes) -> Self:
        """Add dimensions of these sizes in front, with stride 0."""
        return self.expand(views.integers("a size", dims) + self.shape)

    def as_strided(
        self, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
    ) -> Self:
        """Any layout inside the storage. The offset is this view's own by default."""
        shape, strides = views.integers("a size", [size]), views.integers("a stride", [stride])
        offset = self._view.layout.offset if storage_offset is None else storage_offset
        return self._with_layout(views.as_strided(self._view.storage.size, shape, strides, offset))

    def __getitem__(self, key: Any) -> Self:
        return self._with_layout(views.index(self._view.layout, key))

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    # Copies and casts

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
    __and__ = _operator("logical_and")
    __rand__ = _operator("logical_and", reflected=True)
    __or__ = _operator("logical_or")
    __ror__ = _operator("logical_or", reflected=True)
    __xor__ = _operator("logical_xor")
    __rxor__ = _operator("logical_xor", reflected=True)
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
        _check_bool(self, "logical_not")
        return self.logical_not()

    def where_cond(self, on_true: Operand, on_false: Operand) -> Self:
        """`on_true` where this bool tensor is true, else `on_false`."""
        chosen: Self = self._function("where")(self, on_true, on_false)
        return chosen

    def where(self, condition: Operand, other: Operand) -> Self:
        """As in PyTorch, the method keeps this tensor where `condition` is true."""
        chosen: Self = self._function("where")(condition, self, other)
        return chosen
