"""Reading and writing by index."""

import math
from typing import Any, Literal

from teletensor.spec.composite import created
from teletensor.spec.dtypes import Array, int64
from teletensor.spec.errors import ArgumentError, ShapeError
from teletensor.spec.value import Value

from .axes import along, axis_in
from .on_host import if_small
from .registry import Int, operator
from .shapes import check_rank
from .values import constant, known

Reduction = Literal["none", "add", "mul", "max", "min", "mean"]
_REDUCTIONS: dict[str, Any] = {
    "add": "sum",
    "mul": "prod",
    "max": "amax",
    "min": "amin",
    "mean": "mean",
}


def _gather_on_host(data: Array, indices: Array, *, axis: int = 0) -> Array | None:
    if not data.size or indices.dtype.kind != "i":
        return None
    at = axis_in(axis, data.ndim)
    try:
        return if_small(data.take(indices, at))
    except IndexError:
        return None


@operator("Gather", on_host=_gather_on_host)
def gather(data: Value, indices: Value, *, axis: int = 0) -> Value:
    at = axis_in(axis, data.ndim)
    check_rank(data.ndim + indices.ndim - 1)
    if indices.numel() == 1 and (elements := known(indices)) is not None:
        return data[(*along(at, elements.item()), *[None] * indices.ndim)]
    if _are_known_from_front(indices) and indices.ndim == 1:
        return data.index_select(at, indices)
    return data.index([indices], [at])


def _are_known_from_front(indices: Value) -> bool:
    # A view that repeats elements may be too vast to search.
    elements = known(indices) if indices.is_contiguous() else None
    return elements is not None and bool(elements.min(initial=0) >= 0)


def _from_front(indices: Value, size: int) -> Value:
    """An index that is out of range stays so, for the kernel to refuse."""
    if _are_known_from_front(indices):
        return indices
    wide = indices.to_dtype(int64)
    return ((wide < 0) & (wide >= -size)).where_cond(wide + size, wide)


def _check_ranks(data: Value, indices: Value) -> None:
    if indices.ndim != data.ndim:
        raise ShapeError(f"indices {list(indices.shape)} needs the rank of {list(data.shape)}")


@operator("GatherElements")
def gather_elements(data: Value, indices: Value, *, axis: int = 0) -> Value:
    _check_ranks(data, indices)
    at = axis_in(axis, data.ndim)
    return data.gather(at, _from_front(indices, data.shape[at]))


def _positions(shape: tuple[int, ...], axis: int) -> Value:
    """0, 1, 2 and so on along one axis, in a form that broadcasts to the shape."""
    return created("arange", start=shape[axis]).view(shape[axis], *[1] * (len(shape) - axis - 1))


def _coordinates(indices: Value, most: int) -> list[Value]:
    if not indices.ndim or not 1 <= indices.shape[-1] <= most:
        raise ShapeError(
            f"the last size of indices must be from 1 to {most}; got {list(indices.shape)}"
        )
    return [indices[..., axis] for axis in range(indices.shape[-1])]


@operator("GatherND")
def gather_nd(data: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    if not 0 <= batch_dims < indices.ndim or data.shape[:batch_dims] != indices.shape[:batch_dims]:
        raise ShapeError(
            f"{list(data.shape)} and {list(indices.shape)} do not share {batch_dims} batch axes"
        )
    coordinates = _coordinates(indices, data.ndim - batch_dims)
    batch = [_positions(indices.shape[:-1], axis) for axis in range(batch_dims)]
    return data.index(batch + coordinates)


@operator("ScatterElements")
def scatter_elements(
    data: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: Reduction = "none"
) -> Value:
    _check_ranks(data, indices)
    if updates.shape != indices.shape:
        raise ShapeError(f"updates must be {list(indices.shape)}; got {list(updates.shape)}")
    at = axis_in(axis, data.ndim)
    places = _from_front(indices, data.shape[at])
    if reduction == "none":
        return data.scatter(at, places, updates)
    return data.scatter_reduce(at, places, updates, _REDUCTIONS[reduction])


@operator("ScatterND")
def scatter_nd(
    data: Value, indices: Value, updates: Value, *, reduction: Reduction = "none"
) -> Value:
    if indices.shape[-1:] == (0,):
        # An index with no coordinates stands for the whole tensor.
        zeros = constant(0, int64).expand(*indices.shape[:-1], 1)
        return scatter_nd(data[None], zeros, updates, reduction=reduction)[0]
    coordinates = _coordinates(indices, data.ndim)
    indexed, rest = data.shape[: len(coordinates)], data.shape[len(coordinates) :]
    if updates.shape != (due := indices.shape[:-1] + rest):
        raise ShapeError(f"updates must be {list(due)}; got {list(updates.shape)}")
    if reduction in ("none", "add"):
        return data.index_put(coordinates, updates, reduction == "add")
    # Looking up each row's number checks every coordinate against its own axis.
    rows = created("arange", start=math.prod(indexed)).view(indexed).index(coordinates).flatten()
    table = data.reshape(math.prod(indexed), math.prod(rest))
    source = updates.reshape(len(rows), math.prod(rest))
    return table.index_reduce(0, rows, source, _REDUCTIONS[reduction]).reshape(data.shape)


@operator("TensorScatter")
def tensor_scatter(
    past_cache: Value,
    update: Value,
    write_indices: Value | None = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> Value:
    at, shape = axis_in(axis, past_cache.ndim), past_cache.shape
    others = [each[:at] + each[at + 1 :] for each in (shape, update.shape)]
    if not at or others[0] != others[1] or update.shape[at] > shape[at]:
        raise ShapeError(f"update {list(update.shape)} does not fit {list(shape)} along axis {at}")
    places = _positions(update.shape, at)
    if write_indices is not None:
        places = places + write_indices.reshape(shape[0], *[1] * (len(shape) - 1))
    if mode == "circular":
        places = places % shape[at]
    return past_cache.scatter(at, places.expand(update.shape), update)


@operator("ReverseSequence")
def reverse_sequence(
    data: Value,
    sequence_lens: Value,
    *,
    batch_axis: Literal[0, 1] = 1,
    time_axis: Literal[0, 1] = 0,
) -> Value:
    if batch_axis == time_axis or data.ndim < 2:
        raise ShapeError("it needs a batch axis and another one for time")
    lengths = sequence_lens.reshape(data.shape[batch_axis], *[1] * (data.ndim - batch_axis - 1))
    times = _positions(data.shape, time_axis)
    places = ((times < lengths) | (lengths < 0)).where_cond(lengths - 1 - times, times)
    return data.gather(time_axis, places.expand(data.shape))


@operator("OneHot")
def one_hot(indices: Value, depth: Int, values: Value, *, axis: int = -1) -> Value:
    if depth < 1 or values.shape != (2,):
        raise ArgumentError(
            f"it needs a positive depth and two values; got {depth} and {list(values.shape)}"
        )
    check_rank(indices.ndim + 1)
    at = axis_in(axis, indices.ndim + 1)
    hot = indices.to_dtype(int64).unsqueeze(at)
    classes = _positions((*hot.shape[:at], depth, *hot.shape[at + 1 :]), at)
    return ((hot < 0).where_cond(hot + depth, hot) == classes).where_cond(values[1], values[0])
