"""Operators that put a tensor together: from pieces of others, or from a few numbers."""

import math
from typing import Any, Literal

import numpy as np

from teletensor.spec.composite import created
from teletensor.spec.dtypes import HALVES, Array, float32, float64, int64, is_float
from teletensor.spec.errors import ArgumentError, DTypeError, ShapeError, shown
from teletensor.spec.layout import check_shape
from teletensor.spec.value import Value

from .axes import along, axes_in, axis_in
from .elementwise import cast_like, number_in
from .registry import HostArray, Int, Ints, operator
from .shapes import check_rank
from .values import DTYPES, MOST_HOST_ELEMENTS, constant


def _concat_on_host(*inputs: Array, axis: int) -> Array | None:
    if sum([each.size for each in inputs]) > MOST_HOST_ELEMENTS:
        return None
    try:
        return np.concatenate(inputs, axis, casting="no")
    except (TypeError, ValueError):
        return None


@operator("Concat", on_host=_concat_on_host)
def concat(*inputs: Value, axis: int) -> Value:
    at = axis_in(axis, max(each.ndim for each in inputs))
    if any(each.dtype != inputs[0].dtype for each in inputs):
        raise DTypeError("the inputs need one dtype")
    return inputs[0] if len(inputs) == 1 else inputs[0].cat(list(inputs), at)


def _tiled_shape(data: Value | Array, repeats: Ints) -> tuple[int, ...]:
    if len(repeats) != data.ndim or min(repeats, default=0) < 0:
        raise ShapeError(
            f"repeats must hold a count for each axis of {list(data.shape)}; "
            f"got {shown(list(repeats))}"
        )
    return tuple(map(math.prod, zip(data.shape, repeats, strict=True)))


def _tile_on_host(data: Array, repeats: Ints) -> Array | None:
    count = math.prod(_tiled_shape(data, repeats))
    return np.tile(data, repeats) if 0 < count <= MOST_HOST_ELEMENTS else None


@operator("Tile", on_host=_tile_on_host)
def tile(data: Value, repeats: Ints) -> Value:
    shape = _tiled_shape(data, repeats)
    if 0 in shape:
        return constant(0, data.dtype).expand(shape)
    if all(1 in pair for pair in zip(data.shape, repeats, strict=True)):
        return data.expand(shape)
    return data.repeat(repeats)


_ZERO = np.zeros(1, float32)


def _filled_on_host(shape: Ints, *, value: Array = _ZERO) -> Array | None:
    check_rank(len(shape))
    check_shape(shape)
    return np.full(shape, value.reshape(())) if math.prod(shape) <= MOST_HOST_ELEMENTS else None


@operator("ConstantOfShape", on_host=_filled_on_host)
def constant_of_shape(shape: Ints, *, value: Array = _ZERO) -> Value:
    check_rank(len(shape))
    check_shape(shape)
    return constant(value.reshape(())).expand(shape)


@operator("Range")
def arange(
    start: HostArray, limit: HostArray, delta: HostArray, *, stash_type: Literal[1] = 1
) -> Value | Array:
    dtype, first, end, step = start.dtype, start.item(), limit.item(), delta.item()
    if not step or not all(map(math.isfinite, (first, end, step))):
        raise ArgumentError(f"cannot count from {first} to {end} in steps of {step}")
    if is_float(dtype):
        count = math.ceil(max(min((end - first) / step, 2.0**63), 0))
    else:
        count = max(-((first - end) // step), 0)
    check_shape((count,))
    if not is_float(dtype):
        if count <= MOST_HOST_ELEMENTS:
            return np.array(range(first, end, step), dtype)
        return created("arange", start=first, end=end, step=step, dtype=dtype)
    if count <= MOST_HOST_ELEMENTS and dtype not in HALVES:
        return np.asarray(first + np.arange(count) * step, dtype)
    ramp: Value = created("arange", start=count, dtype=float64) * step + first
    return ramp.to_dtype(dtype)


@operator(
    "EyeLike", lacks=lambda given: None if given.get("dtype", 1) in DTYPES else "of that dtype"
)
def eye_like(data: Value, *, dtype: int | None = None, k: int = 0) -> Value:
    if data.ndim != 2:
        raise ShapeError(f"the input must be a matrix; got {list(data.shape)}")
    rows, columns = (created("arange", start=size) for size in data.shape)
    return (columns - rows[:, None] == k).to_dtype(data.dtype if dtype is None else DTYPES[dtype])


@operator("Trilu")
def trilu(data: Value, k: Int | None = None, *, upper: int = 1) -> Value:
    reach = sum(data.shape[-2:])
    diagonal = max(min(k or 0, reach), -reach)
    return data.triu(diagonal) if upper else data.tril(diagonal)


_PAD_MODES: dict[str, Any] = {"reflect": "reflect", "edge": "replicate", "wrap": "circular"}


def _last_first(amounts: list[tuple[int, int]]) -> list[int]:
    """The amounts as our `pad` takes them."""
    return [amount for pair in reversed(amounts) for amount in pair]


def _pad_axis(data: Value, axis: int, before: int, after: int, mode: str) -> Value:
    """Along one axis, with the input's own elements, however far the padding reaches."""
    size = data.shape[axis]
    if not size:
        raise ShapeError(f"an empty axis has no elements to {mode}-pad with")
    mode = "edge" if size == 1 else mode
    if mode == "edge" or max(before, after) < size:
        if axis == data.ndim - 1:
            return data.pad([before, after], _PAD_MODES[mode])
        if axis >= data.ndim - 3:
            return data.pad([0, 0] * (data.ndim - 1 - axis) + [before, after], _PAD_MODES[mode])
    places = created("arange", start=-before, end=size + after, dtype=int64)
    if mode == "edge":
        places = places.clamp(0, size - 1)
    elif mode == "wrap":
        places = places % size
    else:
        places = size - 1 - abs(places % (2 * size - 2) - (size - 1))
    return data.index_select(axis, places)


@operator("Pad")
def pad(
    data: Value,
    pads: Ints,
    constant_value: Value | None = None,
    axes: Ints | None = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> Value:
    padded = range(data.ndim) if axes is None else axes_in(axes, data.ndim)
    if len(pads) != 2 * len(padded):
        raise ShapeError(f"pads must hold {2 * len(padded)} amounts; got {len(pads)}")
    amounts = [(0, 0)] * data.ndim
    for axis, before, after in zip(padded, pads, pads[len(padded) :], strict=False):
        size = data.shape[axis]
        first, end = max(-before, 0), size - max(-after, 0)
        if size + before + after < 0:
            raise ShapeError(f"an axis of {size} is too short to pad by {[before, after]}")
        if before < 0 or after < 0:
            data = data[along(axis, slice(first, max(first, end)))]
        # A cut that is longer than the axis takes the rest from the other end's padding.
        is_cut_away = end < first
        amounts[axis] = (
            (0, size + before + after) if is_cut_away else (max(before, 0), max(after, 0))
        )
    if not any(map(any, amounts)):
        return data
    if mode != "constant":
        for axis, (before, after) in enumerate(amounts):
            data = _pad_axis(data, axis, before, after, mode) if before or after else data
        return data
    if constant_value is None or not constant_value.numel():
        return data.pad(_last_first(amounts))
    fill = cast_like(constant_value.view(()), data)
    if (number := number_in(fill, 0)) is not None:
        return data.pad(_last_first(amounts), value=int(number) if type(number) is bool else number)
    is_inside = constant(True).expand(data.shape).pad(_last_first(amounts))
    return is_inside.where_cond(data.pad(_last_first(amounts)), fill)


def _image_shape(data: Value, blocksize: int) -> tuple[int, ...]:
    if data.ndim != 4 or blocksize < 1:
        raise ShapeError(
            f"it needs 4 axes and a positive blocksize; got {list(data.shape)} and {blocksize}"
        )
    return data.shape


@operator("DepthToSpace")
def depth_to_space(data: Value, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Value:
    batch, channels, height, width = _image_shape(data, side := blocksize)
    depth = channels // side**2
    if mode == "DCR":
        blocks = data.reshape(batch, side, side, depth, height, width).permute(0, 3, 4, 1, 5, 2)
    else:
        blocks = data.reshape(batch, depth, side, side, height, width).permute(0, 1, 4, 2, 5, 3)
    return blocks.reshape(batch, depth, height * side, width * side)


@operator("SpaceToDepth")
def space_to_depth(data: Value, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Value:
    batch, channels, height, width = _image_shape(data, side := blocksize)
    blocks = data.reshape(batch, channels, height // side, side, width // side, side)
    moved = blocks.permute((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return moved.reshape(batch, channels * side**2, height // side, width // side)
