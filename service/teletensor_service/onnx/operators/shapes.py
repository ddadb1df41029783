"""Reading a shape, and the operators that are views.

Values and arrays have the same methods for most of them, so one function is also its `on_host`.
"""

import itertools
import math
from typing import TypeVar

import numpy as np

from teletensor.spec.dtypes import Array, int64
from teletensor.spec.errors import ArgumentError, ShapeError, shown
from teletensor.spec.layout import MAX_RANK, broadcast_shapes, check_shape
from teletensor.spec.value import Value

from .axes import along, axes_in, axis_in
from .registry import Ints, operator
from .values import MOST_HOST_ELEMENTS, unsupported

Tensor = TypeVar("Tensor", Value, Array)


def check_rank(rank: int) -> None:
    if rank > MAX_RANK:
        raise unsupported(f"a tensor of more than {MAX_RANK} dimensions")


def shape_of(data: Value | Array, *, start: int = 0, end: int | None = None) -> Array:
    return np.array(data.shape[start:end], int64)


def size_of(data: Value | Array) -> Array:
    return np.array(math.prod(data.shape), int64)


def reshape(data: Tensor, shape: Ints, *, allowzero: int = 0) -> Tensor:
    check_rank(len(shape))
    if not allowzero and 0 in shape:
        if 0 in shape[data.ndim :]:
            raise ShapeError(f"a 0 in {list(shape)} has no size of {list(data.shape)} to copy")
        shape = tuple([size or data.shape[axis] for axis, size in enumerate(shape)])
    if shape and min(shape) < -1:
        raise ShapeError(f"a size is at least -1; got {list(shape)}")
    try:
        return data if shape == data.shape else data.reshape(shape)
    except ValueError:
        raise ShapeError(f"cannot arrange {list(data.shape)} as {list(shape)}") from None


def flatten(data: Tensor, *, axis: int = 1) -> Tensor:
    at = axis if axis == data.ndim else axis_in(axis, data.ndim)
    return data.reshape(math.prod(data.shape[:at]), math.prod(data.shape[at:]))


def squeeze(data: Tensor, axes: Ints | None = None) -> Tensor:
    shape = data.shape
    if not axes:
        return data.reshape([size for size in shape if size != 1])
    dropped = axes_in(axes, len(shape))
    if any(shape[axis] != 1 for axis in dropped):
        raise ShapeError(f"the axes {list(axes)} of {list(shape)} must have size 1")
    return data.reshape([size for axis, size in enumerate(shape) if axis not in dropped])


def unsqueeze(data: Tensor, axes: Ints) -> Tensor:
    shape = list(data.shape)
    check_rank(rank := len(shape) + len(axes))
    for axis in [axis_in(axes[0], rank)] if len(axes) == 1 else sorted(axes_in(axes, rank)):
        shape.insert(axis, 1)
    return data.reshape(shape)


def _slice(size: int, start: int, end: int, step: int) -> slice:
    """Going backward from before the first element, ONNX starts at it, where Python takes none."""
    if not step:
        raise ArgumentError("a step must not be 0")
    return slice(max(start, -size), end, step)


def sliced(
    data: Tensor, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> Tensor:
    shape, count = data.shape, len(starts)
    places = axes_in(range(count) if axes is None else axes, len(shape))
    steps = (1,) * count if steps is None else steps
    if not count == len(ends) == len(places) == len(steps):
        raise ShapeError("starts, ends, axes and steps must be equally long")
    key = [slice(None)] * len(shape)
    for axis, start, end, step in zip(places, starts, ends, steps, strict=True):
        key[axis] = _slice(shape[axis], start, end, step)
    return data[tuple(key)] if count else data


operator("Shape", on_host=shape_of)(shape_of)
operator("Size", on_host=size_of)(size_of)
operator("Reshape", on_host=reshape)(reshape)
operator("Flatten", on_host=flatten)(flatten)
operator("Squeeze", on_host=squeeze)(squeeze)
operator("Unsqueeze", on_host=unsqueeze)(unsqueeze)
operator("Slice", on_host=sliced)(sliced)


def _order(rank: int, perm: tuple[int, ...] | None) -> tuple[int, ...]:
    if perm is None:
        return tuple(range(rank))[::-1]
    if len(perm) != rank or sorted(perm) != list(range(rank)):
        raise ShapeError(f"perm must name each of {rank} axes once; got {shown(list(perm))}")
    return perm


@operator("Transpose", on_host=lambda data, perm=None: data.transpose(_order(data.ndim, perm)))
def transpose(data: Value, *, perm: tuple[int, ...] | None = None) -> Value:
    return data.permute(_order(data.ndim, perm))


def _expanded_shape(data: Value | Array, shape: Ints) -> tuple[int, ...]:
    check_rank(len(shape))
    check_shape(shape)
    return broadcast_shapes(input=data.shape, shape=shape)


def _expand_on_host(data: Array, shape: Ints) -> Array | None:
    shape = _expanded_shape(data, shape)
    return np.full(shape, data) if math.prod(shape) <= MOST_HOST_ELEMENTS else None


@operator("Expand", on_host=_expand_on_host)
def expand(data: Value, shape: Ints) -> Value:
    return data.expand(_expanded_shape(data, shape))


def split_up(
    data: Tensor,
    split: Ints | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
    output_count: int,
) -> list[Tensor]:
    length = data.shape[at := axis_in(axis, data.ndim)]
    if num_outputs not in (None, output_count):
        raise ArgumentError(f"num_outputs is {num_outputs}, but the node has {output_count}")
    sizes: tuple[int, ...] = split or ()
    if not sizes:
        if num_outputs is None and length % output_count:
            raise ShapeError(f"an axis of {length} does not split into {output_count} equal parts")
        size = -(-length // output_count)
        ends = [min(size * part, length) for part in range(output_count + 1)]
    elif len(sizes) != output_count or min(sizes) < 0 or sum(sizes) != length:
        raise ShapeError(
            f"split must hold {output_count} sizes that add up to {length}; "
            f"got {shown(list(sizes))}"
        )
    else:
        ends = [0, *itertools.accumulate(sizes)]
    return [data[along(at, slice(*bounds))] for bounds in itertools.pairwise(ends)]


operator("Split", on_host=split_up)(split_up)
