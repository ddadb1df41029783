"""A tensor is a storage plus a layout. Sizes, strides and offsets count elements."""

import functools
import math
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from .dtypes import Array, DType
from .errors import IndexOutOfRangeError, LayoutError, ShapeError, shown

Shape = tuple[int, ...]
AnyStorage = TypeVar("AnyStorage")

MAX_RANK = 32
# Any count up to this, times the widest element's 8 bytes, fits a signed 64-bit integer.
MAX_COUNT = 2**60 - 1
# Finding an overlap is hard in general. With these, it takes milliseconds at most.
_MOST_SOLVER_WORK: Any = 10_000
_MOST_MARKED = 2**20
# A named tuple's own constructor is a Python function, and takes twice as long.
_new_tuple = tuple.__new__


@functools.lru_cache(maxsize=1024)
def _row_major_strides(shape: Shape) -> Shape:
    strides: Shape = ()
    step = 1
    for size in shape[::-1]:
        strides = (step, *strides)
        step *= int(size) or 1
    return strides


class Layout(NamedTuple):
    shape: Shape
    strides: Shape
    offset: int = 0

    @classmethod
    def row_major(cls, shape: Shape, offset: int = 0) -> "Layout":
        return _new_tuple(cls, (shape, _row_major_strides(shape), offset))

    def __str__(self) -> str:
        return f"shape {list(self.shape)}, strides {list(self.strides)}, offset {self.offset}"

    def numel(self) -> int:
        return math.prod(self.shape)

    def is_row_major(self) -> bool:
        if self.strides == _row_major_strides(self.shape):
            return True
        step = 1
        for size, stride in zip(reversed(self.shape), reversed(self.strides), strict=True):
            if size != 1 and stride != step:
                return 0 in self.shape
            step *= size
        return True

    def span(self) -> tuple[int, int]:
        """The half-open range of the storage that the view reaches into; (0, 0) if it is empty."""
        if 0 in self.shape:
            return 0, 0
        low = high = self.offset
        for size, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                low += (size - 1) * stride
            else:
                high += (size - 1) * stride
        return low, high + 1

    def check_within(self, count: int) -> None:
        """Raise unless the layout is well formed and stays inside a storage of `count` elements."""
        if len(self.strides) != len(self.shape):
            raise LayoutError(f"there must be one stride for each dimension; got {self}")
        low, high = self.span()
        if low < 0 or high > count:
            reached = low if low < 0 else high - 1
            raise LayoutError(f"{self} reaches element {reached} of a buffer that holds {count}")
        if self.offset < 0:
            raise LayoutError(f"offset must not be negative; got {self.offset}")

    def overlaps_itself(self) -> bool:
        """Whether two logical elements share one physical element. Exact."""
        if 0 in self.shape:
            return False
        dims = sorted((abs(step), n) for n, step in zip(self.shape, self.strides, strict=True))
        reach, nested = 1, True
        for step, size in dims:
            nested = nested and (size == 1 or step >= reach)
            reach += (size - 1) * step
        if nested or self.numel() > reach:
            return not nested
        steps, sizes = zip(*dims, strict=True)
        return _interleaved_overlap(Layout(sizes, steps), reach)

    def check_writable(self) -> None:
        if self.overlaps_itself():
            raise LayoutError(f"cannot write to a view whose elements overlap: {self}")

    def broadcast_to(self, shape: Shape) -> "Layout":
        """The same elements under `shape`, to which this layout's shape must broadcast."""
        if shape == self.shape:
            return self
        if not self.shape:
            return _new_tuple(Layout, (shape, (0,) * len(shape), self.offset))
        kept = (0 if n == 1 else step for n, step in zip(self.shape, self.strides, strict=True))
        return Layout(shape, (0,) * (len(shape) - len(self.shape)) + tuple(kept), self.offset)


class View(Generic[AnyStorage]):
    """A tensor. Shape rules never look at `storage`; on the host it is a flat NumPy array."""

    __slots__ = ("dtype", "layout", "ndim", "shape", "storage")

    def __init__(self, dtype: DType, layout: Layout, storage: AnyStorage) -> None:
        self.dtype = dtype
        self.layout = layout
        self.shape = layout.shape
        self.ndim = len(layout.shape)
        self.storage = storage


HostView = View[Array]


def as_array(view: HostView) -> Array:
    """The logical elements as a NumPy array over the same memory."""
    shape, strides, offset = view.layout
    if 0 in shape:
        return np.empty(shape, view.dtype)
    # Strides count elements; NumPy's count bytes.
    size = view.dtype.itemsize
    raw = view.storage.view(np.uint8)
    return np.ndarray(shape, view.dtype, raw, offset * size, [step * size for step in strides])


def _interleaved_overlap(layout: Layout, reach: int) -> bool:
    """Dimensions that interleave may still miss each other. The strides are not negative."""
    # It lies over no real memory, and nothing reads it.
    phantom = np.lib.stride_tricks.as_strided(np.empty(1, bool), layout.shape, layout.strides)
    try:
        # Two elements that meet differ first in some dimension, and only their distance matters.
        starts = (phantom[(0,) * dim] for dim in range(phantom.ndim))
        return any(np.shares_memory(a[:1], a[1:], max_work=_MOST_SOLVER_WORK) for a in starts)
    except np.exceptions.TooHardError:
        if reach > _MOST_MARKED:
            raise LayoutError(f"cannot tell whether the elements of {layout} overlap") from None
    touched = np.zeros(reach, bool)
    as_array(View(touched.dtype, layout, touched))[...] = True
    return int(np.count_nonzero(touched)) < layout.numel()


def check_shape(shape: Shape) -> None:
    """Raise unless kernels can count the elements of `shape` without overflow."""
    if len(shape) > MAX_RANK:
        raise LayoutError(f"a tensor has at most {MAX_RANK} dimensions; got {len(shape)}")
    if shape and min(shape) < 0:
        raise LayoutError(f"sizes must not be negative; got shape {list(shape)}")
    if math.prod(filter(None, shape)) > MAX_COUNT:
        raise LayoutError(f"the sizes of shape {list(shape)} overflow when multiplied")


def dimension(shape: Shape, dim: int, extra: int = 0) -> int:
    """`dim`, counted from the front. As in PyTorch, rank 0 takes 0 and -1."""
    rank = max(len(shape) + extra, 1)
    if not -rank <= dim < rank:
        raise IndexOutOfRangeError(
            f"dimension {shown(dim)} is outside [{-rank}, {rank - 1}]; got shape {list(shape)}"
        )
    return dim % rank


def broadcast_shapes(**shapes: Shape) -> Shape:
    """The shape that all the named shapes broadcast to."""
    result = [1] * max(map(len, shapes.values()))
    for shape in shapes.values():
        for dim, size in enumerate(shape, len(result) - len(shape)):
            if result[dim] == 1:
                result[dim] = size
            elif size not in (1, result[dim]):
                got = ", ".join(f"{name} {list(each)}" for name, each in shapes.items())
                raise ShapeError(f"shapes do not broadcast; got {got}")
    return tuple(result)
