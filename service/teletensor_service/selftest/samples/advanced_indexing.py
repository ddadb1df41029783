"""Indexing with several tensors at once."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from teletensor.spec.dtypes import Array, DType, float64, int8, int32, int64
from teletensor.spec.errors import IndexOutOfRangeError

from .compare import same_values
from .draw import Draw
from .entry import Arguments, Samples
from .indexing import index_count, with_long_index
from .values import Values, special


def _key(input: Array, indices: list[Array], dims: list[int] | None) -> tuple[Any, ...]:
    key: list[Any] = [slice(None)] * input.ndim
    for dim, index in zip(dims or range(len(indices)), indices, strict=True):
        size = np.int64(input.shape[dim])
        for place in np.argwhere((index < -size) | (index >= size))[:1].tolist():
            raise IndexOutOfRangeError(f"index {index[tuple(place)]} at position {place}")
        key[dim] = index.astype(int64)
    return tuple(key)


def _index(input: Array, indices: list[Array], dims: list[int] | None = None) -> Any:
    return input[_key(input, indices, dims)]


def _index_put(
    input: Array,
    indices: list[Array],
    values: Array,
    accumulate: bool = False,
    dims: list[int] | None = None,
) -> Array:
    result, key = input.copy(), _key(input, indices, dims)
    if accumulate:
        np.add.at(result, key, np.broadcast_to(values, result[key].shape))
    else:
        result[key] = values
    return result


def _index_fill(input: Array, dim: int, index: Array, value: Any) -> Array:
    return _index_put(input, [index], np.asarray(value, input.dtype), dims=[dim])


def _put(input: Array, index: Array, source: Array, accumulate: bool) -> Array:
    flat = _index_put(input.ravel(), [index.ravel()], source.ravel(), accumulate)
    return flat.reshape(input.shape)


def _within(size: int) -> Values:
    """Indices from both ends."""

    def values(rng: np.random.Generator, dtype: DType, count: int) -> Array:
        most = min(max(size, 1), np.iinfo(dtype).max)
        return rng.integers(-most, most, count).astype(dtype)

    return values


def _draw_index(draw: Draw, shape: Sequence[int], size: int) -> Any:
    if draw.chance(0.3):
        return draw.indices(shape, size)
    return draw.tensor(shape, _within(size), int64)


def _draw_key(draw: Draw) -> tuple[Arguments, tuple[int, ...]]:
    """The arguments of `index`, and the end of the shape that it gives."""
    shape = draw.shape(1, most=500)
    dims = sorted(each % len(shape) for each in draw.dims(len(shape)))
    points = [draw.size(3), index_count(draw, math.prod(shape[each] for each in dims))]
    shapes = [points, *([draw.pick(1, points[1])] if points[1] else [0] for _ in dims[1:])]
    indices = [_draw_index(draw, each, shape[dim]) for dim, each in zip(dims, shapes, strict=True)]
    arguments = {"input": draw.tensor(shape, writable=True), "indices": indices, "dims": dims}
    is_adjacent = dims[-1] - dims[0] < len(dims)
    return arguments, (*points * is_adjacent, *shape[dims[-1] + 1 :])


def _draw_index_put(draw: Draw) -> Arguments:
    """Where indices repeat a GPU chooses freely, so only sums get values that differ.

    The gradient tests draw in float64, and only a sum has a gradient at repeated indices.
    """
    (arguments, shape), accumulate = _draw_key(draw), draw.dtype == float64 or draw.chance(0.5)
    values = draw.tensor(draw.broadcastable(shape) if accumulate else ())
    return arguments | {"values": values, "accumulate": accumulate}


def _draw_index_fill(draw: Draw) -> Arguments:
    shape = draw.shape(1, most=500)
    dim = draw.dim(len(shape))
    return {
        "input": draw.tensor(shape, special),
        "dim": dim,
        "index": draw.indices([index_count(draw, shape[dim])], shape[dim]),
        "value": draw.element() if draw.chance(0.5) else draw.tensor(()),
    }


def _draw_take(draw: Draw, adds: bool = False) -> Arguments:
    shape = draw.shape(most=500)
    wanted = [2, index_count(draw, math.prod(shape))]
    taken = {"input": draw.tensor(shape), "index": _draw_index(draw, wanted, math.prod(shape))}
    return taken | {"source": draw.tensor(wanted[::-1]), "accumulate": True} if adds else taken


def _draw_take_along_dim(draw: Draw) -> Arguments:
    shape = draw.shape(1, most=500)
    dim, wanted = draw.dim(len(shape)), [draw.pick(1, each) for each in shape]
    wanted[dim] = index_count(draw, shape[dim])
    return {"input": draw.tensor(shape), "indices": draw.indices(wanted, shape[dim]), "dim": dim}


def _index_cases(draw: Draw) -> dict[str, Arguments]:
    x = draw.tensor((9, 5, 32))
    rows, columns = draw.tensor((4, 1), _within(9), int8), draw.tensor((6,), _within(5), int32)
    return {
        "neighbours": {"input": x, "indices": [rows, columns]},
        "apart and reversed": {"input": x.mT[::-1], "indices": [rows, columns], "dims": [0, 2]},
        "a bad index": {"input": x, "indices": [rows, np.array([-5, -6, 5])]},
    }


def _torch_key(input: Any, indices: list[Any], dims: list[int]) -> list[Any]:
    by_dim = dict(zip(dims, indices, strict=True))
    return [by_dim[dim].long() if dim in by_dim else None for dim in range(input.ndim)]


def _torch_index_put(
    torch: Any, input: Any, indices: list[Any], values: Any, accumulate: bool, dims: list[int]
) -> Any:
    return torch.ops.aten.index_put(input, _torch_key(input, indices, dims), values, accumulate)


SAMPLES = {
    "index": Samples(
        _index,
        [lambda draw: _draw_key(draw)[0]],
        same_values,
        pytorch=lambda torch, input, **key: torch.ops.aten.index(input, _torch_key(input, **key)),
        cases=_index_cases,
    ),
    **{
        name: Samples(_index_put, [_draw_index_put], count=4, pytorch=_torch_index_put)
        for name in ("index_put", "index_put_")
    },
    "index_fill": Samples(
        _index_fill, [_draw_index_fill], same_values, count=2, pytorch=with_long_index("index_fill")
    ),
    "take": Samples(
        lambda input, index: _index(input.ravel(), [index]),
        [_draw_take],
        same_values,
        count=2,
        pytorch=with_long_index("take"),
    ),
    "put": Samples(
        _put, [lambda draw: _draw_take(draw, adds=True)], count=2, pytorch=with_long_index("put")
    ),
    "take_along_dim": Samples(
        lambda input, indices, dim: np.take_along_axis(input, indices.astype(int64), dim),
        [_draw_take_along_dim],
        same_values,
        count=2,
        pytorch=lambda torch, input, indices, dim: input.take_along_dim(indices.long(), dim),
    ),
}
