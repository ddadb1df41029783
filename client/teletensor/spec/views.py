"""Each view as a function from one layout to another, with PyTorch's rules."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from .errors import ArgumentError, IndexOutOfRangeError, LayoutError, ShapeError, shown
from .layout import Layout, Shape, check_shape, dimension
from .tensors import parse_layout, parse_shape

# A model takes the same views at every step.
_cached = functools.lru_cache(maxsize=512)


def integer(what: str, value: Any) -> int:
    try:
        if not isinstance(value, bool):
            return operator.index(value)
    except TypeError:
        pass
    raise ArgumentError(f"{what} must be an integer; got {shown(value)}")


def integers(what: str, given: Sequence[Any]) -> Shape:
    """The integers of a call that may be spelled `f(2, 3)` or `f((2, 3))`."""
    if (
        len(given) == 1
        and type(given[0]) is not int
        and (isinstance(given[0], Sequence) or getattr(given[0], "shape", ()) != ())
    ):
        given = given[0]
    return tuple([each if type(each) is int else integer(what, each) for each in given])


def dimension_of(layout: Layout, dim: Any, extra: int = 0) -> int:
    return dimension(layout.shape, integer("a dimension", dim), extra)


def _with_dims(layout: Layout, dims: Sequence[int]) -> Layout:
    shape, strides, offset = layout
    return Layout(tuple([shape[d] for d in dims]), tuple([strides[d] for d in dims]), offset)


@_cached
def permute(layout: Layout, dims: Shape) -> Layout:
    order = [dimension_of(layout, dim) for dim in dims]
    if sorted(order) != list(range(len(layout.shape))):
        raise ShapeError(
            f"permute: {list(dims)} must name each dimension of {list(layout.shape)} once"
        )
    return _with_dims(layout, order)


def transpose(layout: Layout, dim0: int, dim1: int) -> Layout:
    return _swapped(layout, integer("a dimension", dim0), integer("a dimension", dim1))


@_cached
def _swapped(layout: Layout, dim0: int, dim1: int) -> Layout:
    a, b = dimension_of(layout, dim0), dimension_of(layout, dim1)
    order = list(range(len(layout.shape)))
    if a != b:
        order[a], order[b] = b, a
    return _with_dims(layout, order)


def squeeze(layout: Layout, dims: Shape | None) -> Layout:
    every = range(len(layout.shape))
    chosen = every if dims is None else [dimension_of(layout, dim) for dim in dims]
    return _with_dims(layout, [d for d in every if layout.shape[d] != 1 or d not in chosen])


def unsqueeze(layout: Layout, dim: int) -> Layout:
    (shape, strides, offset), at = layout, dimension_of(layout, dim, extra=1)
    step = shape[at] * strides[at] if at < len(shape) else 1
    grown = Layout((*shape[:at], 1, *shape[at:]), (*strides[:at], step, *strides[at:]), offset)
    check_shape(grown.shape)
    return grown


def narrow(layout: Layout, dim: int, start: int, length: int) -> Layout:
    shape, strides, offset = layout
    if not shape:
        raise ShapeError("narrow: a tensor of rank 0 has no dimension to narrow")
    at, start, length = (
        dimension_of(layout, dim),
        integer("start", start),
        integer("length", length),
    )
    first = start + shape[at] if start < 0 else start
    if first < 0 or length < 0 or first + length > shape[at]:
        raise IndexOutOfRangeError(
            f"narrow: {shown(length)} elements from {shown(start)} do not fit dimension {at} "
            f"of {list(shape)}"
        )
    narrowed = (*shape[:at], length, *shape[at + 1 :])
    return Layout(narrowed, strides, offset if 0 in narrowed else offset + first * strides[at])


def expand(layout: Layout, sizes: Shape) -> Layout:
    """-1 keeps a size."""
    added = len(sizes) - len(layout.shape)
    pairs = list(zip(layout.shape, sizes[added:], strict=False))
    shape = sizes[:added] + tuple(old if new == -1 else new for old, new in pairs)
    if added < 0 or any(old != 1 and new not in (old, -1) for old, new in pairs):
        raise ShapeError(f"{list(layout.shape)} does not broadcast to {list(sizes)}")
    if shape and min(shape) < 0:
        raise ShapeError(f"sizes must not be negative, but for -1 to keep one; got {list(sizes)}")
    check_shape(shape)
    return layout.broadcast_to(shape)


@_cached
def resolve_shape(layout: Layout, sizes: Shape) -> Shape:
    """`sizes` with its -1 worked out, if they hold as many elements as the layout does."""
    count, shape = layout.numel(), sizes
    if sizes.count(-1) == 1 and (others := -math.prod(sizes)) > 0:
        shape = tuple([count // others if size == -1 else size for size in sizes])
    if math.prod(shape) != count or (shape and min(shape) < 0):
        raise ShapeError(
            f"cannot arrange the {count} elements of {list(layout.shape)} as {list(sizes)}"
        )
    check_shape(shape)
    return shape


def flattened_shape(layout: Layout, start_dim: int, end_dim: int) -> Shape:
    first, end, shape = (
        dimension_of(layout, start_dim),
        dimension_of(layout, end_dim) + 1,
        layout.shape,
    )
    if first >= end:
        raise ShapeError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
    return (*shape[:first], math.prod(shape[first:end]), *shape[end:])


@_cached
def reshape(layout: Layout, shape: Shape) -> Layout | None:
    """The same elements in the same order under a resolved shape; None if no strides give that."""
    if layout.is_row_major():
        return Layout.row_major(shape, layout.offset)
    # Dimensions that continue one another form a run, which new dimensions may split freely.
    runs: list[tuple[int, int]] = []
    for size, stride in zip(layout.shape, layout.strides, strict=True):
        if size != 1:
            continues = runs and runs[-1][1] == size * stride
            runs.append((size * runs.pop()[0] if continues else size, stride))
    strides, left, step = [], 1, 1
    for size in reversed(shape):
        if left == 1 and size != 1:
            left, step = runs.pop()
        if left % size:
            return None
        strides.append(step)
        left, step = left // size, step * size
    return Layout(shape, tuple(reversed(strides)), layout.offset)


@_cached
def view(layout: Layout, sizes: Shape) -> Layout:
    viewed = reshape(layout, resolve_shape(layout, sizes))
    if viewed is None:
        raise LayoutError(f"view: no strides show {layout} as {list(sizes)}; reshape copies it")
    return viewed


def as_strided(storage_size: int, shape: Shape, strides: Shape, offset: int) -> Layout:
    fields = {"strides": list(strides), "offset": integer("storage_offset", offset)}
    return parse_layout(parse_shape(list(shape)), fields, storage_size)


def index(layout: Layout, key: Any) -> Layout:
    """The layout that NumPy's basic indexing gives."""
    items = key if isinstance(key, tuple) else (key,)
    (sizes, steps, offset), dim = layout, 0
    unnamed = len(sizes) - sum([item is not None and item is not ... for item in items])
    if unnamed < 0:
        raise IndexOutOfRangeError(f"too many indices for shape {list(sizes)}: {shown(key)}")
    shape: list[int] = []
    strides: list[int] = []
    has_ellipsis = False
    for item in items:
        if item is None:
            shape.append(1)
            strides.append(sizes[dim] * steps[dim] if dim < len(sizes) else 1)
        elif item is ...:
            if has_ellipsis:
                raise ArgumentError("an index may hold only one '...'")
            shape += sizes[dim : dim + unnamed]
            strides += steps[dim : dim + unnamed]
            dim, has_ellipsis = dim + unnamed, True
        elif isinstance(item, slice):
            taken = _sliced(item, sizes[dim])
            shape.append(len(taken))
            # A step that is never taken may be too large to send.
            strides.append(steps[dim] * (taken.step if len(taken) > 1 else 1))
            offset, dim = offset + taken.start * steps[dim], dim + 1
        else:
            offset, dim = offset + _position(item, sizes, dim) * steps[dim], dim + 1
    whole = (*shape, *sizes[dim:])
    check_shape(whole)
    return Layout(whole, (*strides, *steps[dim:]), layout.offset if 0 in whole else offset)


def _sliced(item: slice, size: int) -> range:
    try:
        return range(size)[item]
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"{error}; got {item}") from None


def _position(item: Any, sizes: Shape, dim: int) -> int:
    try:
        at = integer("an index", item)
    except ArgumentError:
        raise ArgumentError(
            f"an index is an integer, a slice, '...' or None; got {shown(item)}"
        ) from None
    if not -sizes[dim] <= at < sizes[dim]:
        raise IndexOutOfRangeError(f"index {shown(at)} is outside dimension {dim} of {list(sizes)}")
    return at % sizes[dim]
