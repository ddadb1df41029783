"""PyTorch's further views, which split, move and relate dimensions."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Self

from . import views
from .dtypes import is_float
from .errors import ArgumentError, ShapeError
from .function_forms import also_function, other_keywords
from .layout import Layout, Shape, broadcast_shapes, check_shape
from .viewable import Sizes, Viewable

# Each part is a Python object.
_MOST_PARTS = 2**24


class ShapeMethods(Viewable):
    __slots__ = ()

    # Metadata

    def dim(self) -> int:
        return self.ndim

    def stride(self, dim: int | None = None) -> Any:
        """The strides, or that of one dimension."""
        return self.strides if dim is None else self.strides[self._sized_dim("stride", dim)]

    def storage_offset(self) -> int:
        return self.offset

    def element_size(self) -> int:
        return self.dtype.itemsize

    @also_function
    def is_floating_point(self) -> bool:
        return is_float(self.dtype)

    ndimension, nelement = dim, Viewable.numel

    # Parts

    @also_function
    @other_keywords(axis="dim")
    def select(self, dim: int, index: int) -> Self:
        at = self._sized_dim("select", dim)
        layout = views.index(
            self._view.layout, (*[slice(None)] * at, views.integer("index", index))
        )
        return self._with_layout(layout)

    @also_function
    @other_keywords(axis="dim")
    def unbind(self, dim: int = 0) -> tuple[Self, ...]:
        return tuple(self.movedim(self._sized_dim("unbind", dim), 0).__iter__())

    @also_function
    @other_keywords(axis="dim", split_size_or_sections="split_size")
    def split(self, split_size: Sizes, dim: int = 0) -> tuple[Self, ...]:
        """Parts of this size, of which the last may be smaller; or of each of these sizes."""
        length = self.shape[at := self._sized_dim("split", dim)]
        if isinstance(split_size, Sequence):
            sizes = views.integers("a size", [split_size])
            if sum(sizes) != length or min(sizes, default=0) < 0:
                raise ShapeError(f"split: the sizes {list(sizes)} must add up to {length}")
            return self._parts(at, [0, *itertools.accumulate(sizes)])
        size = views.integer("split_size", split_size)
        if size < min(length, 1):
            raise ArgumentError(
                f"split: a dimension of {length} cannot be cut into parts of {size}"
            )
        return self._parts(at, range(0, max(length, 1) + max(size, 1), max(size, 1)))

    @also_function
    def split_with_sizes(self, split_sizes: Sequence[int], dim: int = 0) -> tuple[Self, ...]:
        return self.split([*split_sizes], dim)

    @also_function
    @other_keywords(axis="dim")
    def chunk(self, chunks: int, dim: int = 0) -> tuple[Self, ...]:
        """At most this many parts of one size, but for the last."""
        length, chunks = self.shape[self._sized_dim("chunk", dim)], _count("chunks", chunks)
        return self.split(-(-length // chunks) if length else [0] * chunks, dim)

    @also_function
    @other_keywords(axis="dim")
    def tensor_split(self, indices_or_sections: Any, dim: int = 0) -> tuple[Self, ...]:
        """This many parts, whose sizes differ by at most 1; or parts cut at these indices."""
        length = self.shape[at := self._sized_dim("tensor_split", dim)]
        given = getattr(indices_or_sections, "tolist", lambda: indices_or_sections)()
        if isinstance(given, Sequence):
            return self._parts(at, [0, *views.integers("an index", [given]), length])
        size, larger = divmod(length, count := _count("sections", given))
        return self._parts(at, [n * size + min(n, larger) for n in range(count + 1)])

    @also_function
    def hsplit(self, indices_or_sections: Any) -> tuple[Self, ...]:
        return self._split_evenly("hsplit", indices_or_sections, int(self.ndim > 1), 1)

    @also_function
    def vsplit(self, indices_or_sections: Any) -> tuple[Self, ...]:
        return self._split_evenly("vsplit", indices_or_sections, 0, 2)

    @also_function
    def dsplit(self, indices_or_sections: Any) -> tuple[Self, ...]:
        return self._split_evenly("dsplit", indices_or_sections, 2, 3)

    def _split_evenly(self, name: str, parts: Any, dim: int, least_rank: int) -> tuple[Self, ...]:
        if self.ndim < least_rank:
            raise ShapeError(f"{name}: needs {least_rank} dimensions; got {list(self.shape)}")
        if isinstance(parts, int) and self.shape[dim] % _count("sections", parts):
            raise ShapeError(f"{name}: {parts} does not divide {self.shape[dim]}")
        return self.tensor_split(parts, dim)

    def _parts(self, dim: int, bounds: Sequence[int]) -> tuple[Self, ...]:
        _count("the number of parts", max(len(bounds) - 1, 1))
        before, layout = [slice(None)] * dim, self._view.layout
        keys = ((*before, slice(*each)) for each in itertools.pairwise(bounds))
        return tuple(self._with_layout(views.index(layout, key)) for key in keys)

    def _sized_dim(self, name: str, dim: int) -> int:
        if not self.ndim:
            raise ShapeError(f"{name}: a tensor of rank 0 has no dimension")
        return views.dimension_of(self._view.layout, dim)

    # Windows and diagonals

    def unfold(self, dimension: int, size: int, step: int) -> Self:
        """Each window of `size` elements, `step` apart, along a new last dimension."""
        shape, strides, offset = self._view.layout
        at, size = views.dimension_of(self._view.layout, dimension), views.integer("size", size)
        length, stride = (shape[at], strides[at]) if shape else (1, 1)
        if not 0 <= size <= length or (step := views.integer("step", step)) < 1:
            raise ShapeError(f"unfold: no windows of {size}, {step} apart, fit in {length}")
        if shape:
            count = (length - size) // step + 1
            shape = (*shape[:at], count, *shape[at + 1 :])
            strides = (*strides[:at], stride * min(step, length + 1), *strides[at + 1 :])
        check_shape((*shape, size))
        return self._with_layout(Layout((*shape, size), (*strides, stride), offset))

    @also_function
    def diagonal(self, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Self:
        """It replaces the two dimensions, and comes last. Positive offsets lie above."""
        (shape, strides, start), offset = self._view.layout, views.integer("offset", offset)
        rows, columns = (self._sized_dim("diagonal", each) for each in (dim1, dim2))
        if rows == columns:
            raise ArgumentError(f"diagonal: dim1 and dim2 both name dimension {rows}")
        down, across = max(-offset, 0), max(offset, 0)
        length = max(min(shape[rows] - down, shape[columns] - across), 0)
        kept = [dim for dim in range(self.ndim) if dim not in (rows, columns)]
        shape = (*(shape[dim] for dim in kept), length)
        start += 0 if 0 in shape else down * strides[rows] + across * strides[columns]
        strides = (*(strides[dim] for dim in kept), strides[rows] + strides[columns])
        return self._with_layout(Layout(shape, strides, start))

    # Moving and reshaping dimensions

    @also_function
    def movedim(self, source: Sizes, destination: Sizes) -> Self:
        sources, targets = (
            [views.dimension_of(self._view.layout, dim) for dim in views.integers("a dim", [each])]
            for each in (source, destination)
        )
        if not len(sources) == len(targets) == len(set(sources)) == len(set(targets)):
            raise ArgumentError(f"movedim: cannot move the dimensions {sources} to {targets}")
        moved = dict(zip(targets, sources, strict=True))
        others = (dim for dim in range(self.ndim) if dim not in sources)
        return self.permute([moved[d] if d in moved else next(others) for d in range(self.ndim)])

    @also_function
    def moveaxis(self, source: Sizes, destination: Sizes) -> Self:
        return self.movedim(source, destination)

    @also_function
    def swapaxes(self, axis0: int, axis1: int) -> Self:
        return self.transpose(axis0, axis1)

    @also_function
    def swapdims(self, dim0: int, dim1: int) -> Self:
        return self.transpose(dim0, dim1)

    @also_function
    @other_keywords(axis="dim")
    def unflatten(self, dim: int, sizes: Sequence[int]) -> Self:
        """One dimension as several, of which one size may be -1."""
        at, shape = self._sized_dim("unflatten", dim), self.shape
        parts = views.resolve_shape(Layout((shape[at],), (1,)), views.integers("a size", [sizes]))
        return self.view(*shape[:at], *parts, *shape[at + 1 :])

    @also_function
    def ravel(self) -> Self:
        flat = self.reshape(-1)
        return flat if flat.is_contiguous() else flat.copy()

    def view_as(self, other: Viewable) -> Self:
        return self.view(other.shape)

    def reshape_as(self, other: Viewable) -> Self:
        return self.reshape(other.shape)

    def expand_as(self, other: Viewable) -> Self:
        return self.expand(other.shape)

    def sum_to_size(self, *size: Sizes) -> Self:
        """The sum over the dimensions in which this shape would broadcast to the tensor's."""
        shape = views.integers("a size", size)
        if shape == self.shape:
            return self if shape else self.sum()
        views.expand(Layout.row_major(shape), self.shape)
        added = self.ndim - len(shape)
        dims = [d for d, n in enumerate(self.shape) if d < added or shape[d - added] != n]
        return self.sum(dims).reshape(shape)

    # Ops whose sizes may also be given one by one

    def repeat(self, *sizes: Sizes, repeats: Sizes | None = None) -> Self:
        return self._with_integers("repeat", sizes, repeats)

    def tile(self, *counts: Sizes, dims: Sizes | None = None) -> Self:
        return self._with_integers("tile", counts, dims)

    def flip(self, *flipped: Sizes, dims: Sizes | None = None) -> Self:
        return self._with_integers("flip", flipped, dims)

    def _with_integers(self, op: str, given: Sequence[Sizes], named: Sizes | None) -> Self:
        integers = views.integers("an integer", given if named is None else [*given, named])
        result: Self = self._function(op)(self, integers)
        return result

    # Functions of several tensors

    @staticmethod
    @also_function
    def broadcast_tensors(*tensors: Any) -> tuple[Any, ...]:
        shape = broadcast_shapes(**{f"tensor {n}": each.shape for n, each in enumerate(tensors)})
        return tuple(each.expand(shape) for each in tensors)

    @staticmethod
    @also_function
    def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Any, ...]:
        """Each vector, broadcast along the others' dimensions. "xy" swaps the first two."""
        vectors = _unpacked(tensors)
        if indexing not in (None, "ij", "xy") or any(each.ndim > 1 for each in vectors):
            raise ArgumentError("meshgrid: takes vectors, and the indexing 'ij' or 'xy'")
        shape, dims = [each.numel() for each in vectors], range(len(vectors))
        shapes = ([size if d == own else 1 for d, size in enumerate(shape)] for own in dims)
        grids = (each.view(to).expand(shape) for each, to in zip(vectors, shapes, strict=True))
        return tuple(g.transpose(0, 1) if indexing == "xy" and g.ndim > 1 else g for g in grids)

    @staticmethod
    @also_function
    def atleast_1d(*tensors: Any) -> Any:
        return _with_rank(tensors, 1)

    @staticmethod
    @also_function
    def atleast_2d(*tensors: Any) -> Any:
        return _with_rank(tensors, 2)

    @staticmethod
    @also_function
    def atleast_3d(*tensors: Any) -> Any:
        return _with_rank(tensors, 3)


def _count(what: str, value: object) -> int:
    count = views.integer(what, value)
    if not 1 <= count <= _MOST_PARTS:
        raise ArgumentError(f"{what} must be from 1 to {_MOST_PARTS}; got {count}")
    return count


def _unpacked(tensors: Sequence[Any]) -> Sequence[Any]:
    """The tensors of a call that may be spelled `f(a, b)` or `f([a, b])`."""
    return tensors[0] if len(tensors) == 1 and isinstance(tensors[0], list | tuple) else tensors


def _with_rank(tensors: Sequence[Any], rank: int) -> Any:
    given = _unpacked(tensors)
    grown = tuple(each.view(_grown(each.shape, rank)) for each in given)
    return grown[0] if given is tensors and len(grown) == 1 else grown


def _grown(shape: Shape, rank: int) -> Shape:
    """A vector becomes a row, and a third dimension comes last."""
    if len(shape) >= rank:
        return shape
    matrix = shape if len(shape) == 2 else (1, math.prod(shape))
    return (*matrix, 1)[:rank] if rank > 1 else (1,)
