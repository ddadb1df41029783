"""Ops whose shape depends on the data. A draw cannot see its data, so it gives any size."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from teletensor.spec.dtypes import Array, DType, bool_, float32, float64, int64

from .compare import same_values
from .draw import Draw
from .entry import PYTORCH_NUMBERS, Arguments, Samples
from .values import among, special


def _fitted(found: Any, size: int, fill: Any, dim: int = 0) -> Array:
    """Cut or padded to `size` along `dim`."""
    rows = np.moveaxis(np.asarray(found), dim, 0)[:size]
    padding = np.broadcast_to(fill, (size - len(rows), *rows.shape[1:])).astype(rows.dtype)
    return np.moveaxis(np.concatenate([rows, padding]), 0, dim)


def _nonzero(input: Array, size: int, fill_value: int = -1) -> Array:
    return _fitted(np.argwhere(input != 0), size, fill_value)


def _masked_select(input: Array, mask: Array, size: int) -> Array:
    return _fitted(input[np.broadcast_to(mask, input.shape)], size, input.ravel()[:1].sum())


def _bincount(input: Array, size: int, weights: Array | None = None) -> Array:
    if weights is None or not input.size:
        return np.bincount(input.astype(int64), minlength=size)
    sums = np.zeros(size, float32 if weights.dtype == float32 else float64)
    np.add.at(sums, input.astype(int64), weights.astype(sums.dtype))
    return sums


def _repeat_interleave(input: Array, repeats: Any, dim: int | None = None, **_: int) -> Array:
    return np.repeat(input, repeats, dim)


def _distinct(
    is_sorted: bool,
    input: Array,
    size: int,
    dim: int | None = None,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> tuple[Array, ...]:
    slices = input.ravel() if dim is None else np.moveaxis(input, dim, 0)
    keys = [each.ravel().tolist() for each in slices]
    firsts: list[int] = []
    inverse = np.zeros(len(keys), int64)
    for place in sorted(range(len(keys)), key=keys.__getitem__) if is_sorted else range(len(keys)):
        if not firsts or keys[place] != keys[firsts[-1]]:
            firsts.append(place)
        inverse[place] = len(firsts) - 1
    values = input.take(_fitted(np.array(firsts, int64), size, sum(firsts[-1:])), dim)
    places, counts = inverse.reshape(input.shape if dim is None else -1), np.bincount(inverse)
    return values, *[places] * return_inverse, *[_fitted(counts, size, 0)] * return_counts


def _mostly_zero(rng: np.random.Generator, dtype: DType, count: int) -> Array:
    numbers = special(rng, dtype, count)
    numbers[rng.random(count) < rng.choice([0.5, 0.99])] = 0
    return numbers


def _draw_size(draw: Draw, most: int) -> int:
    return draw.size(min(most, 100_000)) if most else 0


def _draw_nonzero(draw: Draw) -> Arguments:
    shape = draw.shape()
    return {"input": draw.tensor(shape, _mostly_zero), "size": _draw_size(draw, math.prod(shape))}


def _draw_masked_select(draw: Draw) -> Arguments:
    shape = draw.shape(most=3000)
    mask = draw.tensor(draw.broadcastable(shape), dtype=bool_)
    return {"input": draw.tensor(shape), "mask": mask, "size": _draw_size(draw, math.prod(shape))}


def _draw_one_hot(draw: Draw) -> Arguments:
    classes = draw.size(20)
    return {"input": draw.indices(draw.shape(most=300), classes), "num_classes": classes}


def _draw_bincount(draw: Draw, has_weights: bool = False) -> Arguments:
    """The weights are whole, so that their sums are exact in any order."""
    count, size = draw.size(300), draw.size(20)
    weights = draw.tensor([count], among(0, 1, 3)) if has_weights else None
    return {"input": draw.indices([count], size), "weights": weights, "size": size}


def _draw_repeat_interleave(draw: Draw, is_tensor: bool = False) -> Arguments:
    shape, times = draw.shape(1, most=500), draw.integer(0, 3)
    dim = draw.maybe(draw.dim(len(shape)))
    size = math.prod(shape) if dim is None else shape[dim]
    repeats = draw.tensor([size], among(times), int64) if is_tensor else times
    return {
        "input": draw.tensor(shape),
        "repeats": repeats,
        "dim": dim,
        "output_size": size * times,
    }


def _draw_distinct(draw: Draw, has_dim: bool = False) -> Arguments:
    shape = (draw.size(20), draw.size(3), draw.size(3)) if has_dim else draw.shape(most=300)
    dim = draw.pick(0, 0, -2) if has_dim else None
    return {
        "input": draw.tensor(shape, among(0, 1) if has_dim else among(-2, 0, 1, 5, 90)),
        "dim": dim,
        "return_inverse": draw.chance(0.7),
        "return_counts": True,
        "size": _draw_size(draw, min(math.prod(shape), 8)),
    }


def _draw_isin(draw: Draw, tested: int) -> Arguments:
    return {
        "elements": draw.tensor(draw.shape(most=300), among(*range(40))),
        "test_elements": draw.tensor((2, tested), among(*range(1, 39))),
        "invert": draw.chance(0.5),
    }


def _isin(elements: Array, test_elements: Array, invert: bool) -> Any:
    return (elements[..., None] == test_elements.ravel()).any(-1) != invert


def _torch_nonzero(torch: Any, input: Any, size: int, fill_value: int = -1) -> Any:
    found = input.nonzero()[:size]
    return torch.cat([found, found.new_full((size - len(found), input.ndim), fill_value)])


def _torch_masked_select(torch: Any, input: Any, mask: Any, size: int) -> Any:
    return torch.cat([input.masked_select(mask), input.flatten()[:1].repeat(size)])[:size]


def _torch_distinct(name: str) -> Callable[..., Any]:
    def call(torch: Any, input: Any, size: int, dim: int | None = None, **flags: bool) -> Any:
        values, *inverse, counts = getattr(torch, name)(input, dim=dim, **flags)
        kept = torch.arange(size).clamp(max=len(counts) - 1)
        counts = torch.cat([counts, counts.new_zeros(size)])[:size]
        return values.index_select(dim or 0, kept), *inverse, counts

    return call


def _distinct_samples(name: str, is_sorted: bool) -> Samples:
    return Samples(
        lambda **arguments: _distinct(is_sorted, **arguments),
        [_draw_distinct, lambda draw: _draw_distinct(draw, has_dim=True)],
        same_values,
        count=2,
        pytorch=_torch_distinct(name),
        views=["transposed"],
    )


SAMPLES = {
    "nonzero_static": Samples(
        _nonzero,
        [lambda draw: _draw_nonzero(draw) | {"fill_value": draw.maybe(7)}],
        count=8,
        pytorch=_torch_nonzero,
    ),
    **{
        name: Samples(_nonzero, [_draw_nonzero], count=1, pytorch=_torch_nonzero)
        for name in ("nonzero", "argwhere")
    },
    "masked_select": Samples(
        _masked_select, [_draw_masked_select], same_values, count=2, pytorch=_torch_masked_select
    ),
    "one_hot": Samples(
        lambda input, num_classes: np.eye(num_classes, dtype=int64)[input],
        [_draw_one_hot],
        count=2,
        pytorch=lambda torch, input, **rest: torch.nn.functional.one_hot(input.long(), **rest),
    ),
    "bincount": Samples(
        _bincount,
        [_draw_bincount, lambda draw: _draw_bincount(draw, has_weights=True)],
        same_values,
        count=1,
        pytorch=lambda torch, input, size, weights=None: input.long().bincount(weights, size),
    ),
    "repeat_interleave": Samples(
        _repeat_interleave,
        [_draw_repeat_interleave, lambda draw: _draw_repeat_interleave(draw, is_tensor=True)],
        same_values,
        count=2,
    ),
    "isin": Samples(
        _isin,
        [lambda draw: _draw_isin(draw, 1), lambda draw: _draw_isin(draw, 10)],
        count=1,
        pytorch_dtypes=PYTORCH_NUMBERS,
    ),
    "unique": _distinct_samples("unique", is_sorted=True),
    "unique_consecutive": _distinct_samples("unique_consecutive", is_sorted=False),
}
