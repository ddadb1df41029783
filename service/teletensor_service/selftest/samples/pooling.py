"""Max and average pooling, with fixed windows and with adaptive ones."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from teletensor.spec.dtypes import FLOATS, NUMBERS, Array, int64, is_float

from .compare import by_terms, same_values
from .draw import Draw
from .entry import PYTORCH_NUMBERS, Arguments, Samples
from .values import among, finite, special

# For each pooled dimension, the places that each window reads. Those outside the input are padding.
Windows = list[list[range]]
Sizes = Sequence[int]


def _fixed_windows(
    input: Array, kernel_size: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, ceil: bool
) -> Windows:
    windows = []
    lengths = input.shape[-len(kernel_size) :]
    for length, taps, hop, side, gap in zip(
        lengths, kernel_size, stride, padding, dilation, strict=True
    ):
        span, end = gap * (taps - 1) + 1, length + side
        starts = range(-side, min(end - span + (hop if ceil else 1), length), hop)
        windows.append([range(start, min(start + span, end), gap) for start in starts])
    return windows


def adaptive_windows(length: int, size: int) -> list[range]:
    return [range(i * length // size, math.ceil((i + 1) * length / size)) for i in range(size)]


def _adaptive_windows(input: Array, output_size: Sequence[int | None]) -> Windows:
    pairs = zip(input.shape[-len(output_size) :], output_size, strict=True)
    return [adaptive_windows(length, length if size is None else size) for length, size in pairs]


def _gathered(input: Array, windows: Windows) -> tuple[Array, Array]:
    """Each window's elements in a last dimension, and their indices. Padding has the index -1."""
    rank, indices = len(windows), np.zeros((), int64)
    for dim, (along, length) in enumerate(zip(windows, input.shape[-len(windows) :], strict=True)):
        places = np.full((len(along), max(map(len, along))), -1)
        for row, window in zip(places, along, strict=True):
            row[: len(window)] = [each if 0 <= each < length else -1 for each in window]
        shape = [1] * (2 * rank)
        shape[dim], shape[rank + dim] = places.shape
        places = places.reshape(shape)
        indices = np.where((indices < 0) | (places < 0), -1, indices * length + places)
    indices = indices.reshape(*indices.shape[:rank], -1)
    flat = input.reshape(*input.shape[:-rank], math.prod(input.shape[-rank:]))
    return flat[..., indices], indices


def _maxima(input: Array, windows: Windows, return_indices: bool) -> Any:
    values, indices = _gathered(input, windows)
    best, winners = values[..., 0], np.full(values.shape[:-1], -1)
    for tap in range(indices.shape[-1]):
        value, index = values[..., tap], indices[..., tap]
        wins = (index >= 0) & ((winners < 0) | (value > best) | (value != value))
        best, winners = np.where(wins, value, best), np.where(wins, index, winners)
    return (best, winners) if return_indices else best


def _sums_and_counts(input: Array, windows: Windows) -> tuple[Array, Array]:
    values, indices = _gathered(input, windows)
    return np.where(indices >= 0, values, 0).sum(-1), (indices >= 0).sum(-1)


def _max_pool(input: Array, ceil_mode: bool, return_indices: bool, **window: Sizes) -> Any:
    return _maxima(input, _fixed_windows(input, ceil=ceil_mode, **window), return_indices)


def _adaptive_max_pool(input: Array, output_size: Sizes, return_indices: bool) -> Any:
    return _maxima(input, _adaptive_windows(input, output_size), return_indices)


def _avg_pool(
    input: Array,
    kernel_size: Sizes,
    stride: Sizes,
    padding: Sizes,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None = None,
) -> Any:
    windows = _fixed_windows(input, kernel_size, stride, padding, [1] * len(stride), ceil_mode)
    sums, counts = _sums_and_counts(input, windows)
    if count_include_pad:
        counts = functools.reduce(np.multiply.outer, [np.array([*map(len, e)]) for e in windows])
    return (sums / (divisor_override or counts)).astype(input.dtype)


def _adaptive_avg_pool(input: Array, output_size: Sizes) -> Any:
    return np.divide(*_sums_and_counts(input, _adaptive_windows(input, output_size)))


def _lead_and_sizes(draw: Draw, rank: int) -> tuple[list[int], list[int], list[int]]:
    """The batch and the channels, a small size for each dimension, and a larger one."""
    batch, channels, *sizes = draw.sizes(3, 40, *[4] * rank, *[8] * (rank - 1), 90, products=8000)
    lead = [channels] if batch == 1 and draw.chance(0.5) else [batch, channels]
    return lead, sizes[:rank], sizes[rank:]


def _draw_windows(draw: Draw, rank: int, most_dilation: int) -> tuple[list[int], Arguments]:
    lead, taps, extras = _lead_and_sizes(draw, rank)
    dilation = [draw.pick(1, most_dilation) for _ in taps]
    shape = [*lead, *(d * (k - 1) + n for d, k, n in zip(dilation, taps, extras, strict=True))]
    return shape, {
        "kernel_size": taps,
        "stride": [draw.size(4) for _ in taps],
        "padding": [draw.pick(0, each // 2) for each in taps],
        "dilation": dilation if most_dilation > 1 else None,
        "ceil_mode": draw.chance(0.5),
    }


def _with_ties(draw: Draw, shape: Sizes) -> Arguments:
    tied = among(-np.inf, -np.inf, 1) if is_float(draw.dtype) else among(0, 0, 1)
    input = draw.tensor(shape, draw.pick(special, tied))
    return {"input": input, "return_indices": draw.chance(0.6)}


def _draw_max_pool(rank: int, draw: Draw) -> Arguments:
    shape, options = _draw_windows(draw, rank, 2)
    return _with_ties(draw, shape) | options


def _draw_avg_pool(rank: int, draw: Draw) -> Arguments:
    shape, options = _draw_windows(draw, rank, 1)
    values = finite if is_float(draw.dtype) else among(*range(-50, 50))
    options["count_include_pad"] = draw.chance(0.5)
    if rank > 1 and draw.chance(0.3):
        options["divisor_override"] = draw.integer(1, 7)
    return {"input": draw.tensor(shape, values), **options}


def _draw_adaptive(draw: Draw, rank: int) -> tuple[list[int], Arguments]:
    lead, small, large = _lead_and_sizes(draw, rank)
    lengths = [each * draw.pick(1, 2) + 1 for each in large]
    sizes = [draw.pick(1, each, each + 2, None if rank > 1 else 2) for each in small]
    return [*lead, *lengths], {"output_size": sizes}


def _draw_adaptive_max(rank: int, draw: Draw) -> Arguments:
    shape, options = _draw_adaptive(draw, rank)
    return _with_ties(draw, shape) | options


def _draw_adaptive_avg(rank: int, draw: Draw) -> Arguments:
    shape, options = _draw_adaptive(draw, rank)
    return {"input": draw.tensor(shape), **options}


def _of_rank(rank: int) -> dict[str, Samples]:
    """Images go straight to the kernels, so they get the most calls."""
    counts: dict[str, Any] = {"count": 2, "float32_count": 30 if rank == 2 else 8}
    averaged, partial = (*FLOATS, int64), functools.partial
    return {
        f"max_pool{rank}d": Samples(
            _max_pool,
            [partial(_draw_max_pool, rank)],
            same_values,
            NUMBERS,
            pytorch_dtypes=PYTORCH_NUMBERS if rank > 1 else FLOATS,
            **counts,
        ),
        f"adaptive_max_pool{rank}d": Samples(
            _adaptive_max_pool, [partial(_draw_adaptive_max, rank)], same_values, FLOATS, **counts
        ),
        f"avg_pool{rank}d": Samples(
            _avg_pool,
            [partial(_draw_avg_pool, rank)],
            by_terms,
            averaged,
            pytorch_dtypes=averaged if rank < 3 else averaged[2:],
            **counts,
        ),
        f"adaptive_avg_pool{rank}d": Samples(
            _adaptive_avg_pool, [partial(_draw_adaptive_avg, rank)], by_terms, FLOATS, **counts
        ),
    }


SAMPLES = _of_rank(1) | _of_rank(2) | _of_rank(3)
