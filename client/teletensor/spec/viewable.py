"""A value's metadata, and the views that all others are made of."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, overload

from . import views
from .dtypes import DType
from .errors import ShapeError
from .function_forms import also_function, other_keywords
from .layout import HostView, Layout, Shape, View
from .methods import OpMethods

Sizes = int | Sequence[int]


class Viewable(OpMethods):
    __slots__ = ("_view",)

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

    @also_function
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

    @also_function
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

    @also_function
    @other_keywords(dims="*")
    def permute(self, *dims: Sizes) -> Self:
        return self._with_layout(
            views.permute(self._view.layout, views.integers("a dimension", dims))
        )

    @other_keywords(size="*")
    def view(self, *shape: Sizes) -> Self:
        """The same elements in another shape, with at most one -1. It never copies."""
        return self._with_layout(views.view(self._view.layout, views.integers("a size", shape)))

    @also_function
    @other_keywords(shape="*")
    def reshape(self, *shape: Sizes) -> Self:
        """As `view`, but of a copy where the strides allow no view."""
        sizes = views.resolve_shape(self._view.layout, views.integers("a size", shape))
        layout = views.reshape(self._view.layout, sizes)
        return (
            self.copy()._with_layout(Layout.row_major(sizes))
            if layout is None
            else self._with_layout(layout)
        )

    @also_function
    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> Self:
        return self.reshape(views.flattened_shape(self._view.layout, start_dim, end_dim))

    @also_function
    @other_keywords(axis="dim")
    def squeeze(self, dim: Sizes | None = None) -> Self:
        dims = None if dim is None else views.integers("a dimension", [dim])
        return self._with_layout(views.squeeze(self._view.layout, dims))

    @also_function
    @other_keywords(axis="dim")
    def unsqueeze(self, dim: int) -> Self:
        return self._with_layout(views.unsqueeze(self._view.layout, dim))

    @also_function
    def narrow(self, dim: int, start: int, length: int) -> Self:
        return self._with_layout(views.narrow(self._view.layout, dim, start, length))

    @other_keywords(size="*")
    def expand(self, *sizes: Sizes) -> Self:
        """Repeat dimensions of size 1, and add some in front, with stride 0. -1 keeps a size."""
        return self._with_layout(views.expand(self._view.layout, views.integers("a size", sizes)))

    @also_function
    @other_keywords(size="*")
    def broadcast_to(self, *shape: Sizes) -> Self:
        return self.expand(*shape)

    def broadcast_left(self, *dims: Sizes) -> Self:
        """Add dimensions of these sizes in front, with stride 0."""
        return self.expand(views.integers("a size", dims) + self.shape)

    @also_function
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
