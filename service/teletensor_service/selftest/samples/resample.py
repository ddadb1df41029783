"""Interpolation, and the passes along one dimension. The references multiply by whole matrices."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from teletensor.spec.dtypes import FLOATS, Array

from .draw import Draw
from .entry import Arguments, Samples
from .pooling import adaptive_windows
from .values import not_negative

_MODES_BY_RANK = {1: ["linear"], 2: ["bilinear", "bicubic"], 3: ["trilinear"]}
_UNALIGNED_MODES = ("nearest", "nearest-exact", "area")


def _cubic(distance: Array) -> Any:
    near, far = np.polyval([1.25, -2.25, 0, 1], distance), np.polyval([1, -5, 8, -4], distance)
    return np.where(distance <= 1, near, -0.75 * far)


def _resizing(
    length: int, size: int, mode: str, step: float | None = None, align_corners: bool = False
) -> Array:
    """The matrix from `length` elements to `size`."""
    matrix, rows = np.zeros((size, length)), np.arange(size)
    step = step or length / size
    if mode == "area":
        for row, window in zip(matrix, adaptive_windows(length, size), strict=True):
            row[window] = 1 / len(window)
    elif mode.startswith("nearest"):
        places = (rows + 0.5 * (mode != "nearest")).astype(np.float32) * np.float32(step)
        matrix[rows, np.minimum(places.astype(int), length - 1)] = 1
    else:
        places = np.linspace(0, length - 1, size) if align_corners else (rows + 0.5) * step - 0.5
        for tap in (-1, 0, 1, 2) if mode.endswith("cubic") else (0, 1):
            read = np.floor(places).astype(int) + tap
            distance = abs(places - read)
            weights = _cubic(distance) if mode.endswith("cubic") else 1 - distance
            matrix[rows, read.clip(0, length - 1)] += weights
    return matrix


def _applied(matrix: Array, input: Array, dim: int) -> Array:
    return np.moveaxis(np.moveaxis(input, dim, -1) @ matrix.T, -1, dim)


def _pool_matrix(
    length: int,
    size: int,
    kernel_size: int,
    stride: int,
    padding: int,
    count_include_pad: bool,
    divisor: int | None = None,
) -> Array:
    places = np.arange(-padding, length + padding)
    starts = np.arange(size)[:, None] * stride - padding
    is_read = (starts <= places) & (places < starts + kernel_size)
    inside = is_read[:, padding : padding + length]
    counts = (is_read if count_include_pad else inside).sum(1, keepdims=True)
    return np.asarray(inside / (divisor or counts))


def _one_pass(matrix_for: Any) -> dict[str, Any]:
    """The reference and PyTorch's stand-in, for the pass whose matrix this function gives."""

    def matrix(length: int, size: int, transposed: bool, options: Arguments) -> Any:
        if transposed:
            return matrix_for(size, length, **options).T
        return matrix_for(length, size, **options)

    def reference(input: Array, dim: int, size: int, transposed: bool, **options: Any) -> Array:
        return _applied(matrix(input.shape[dim], size, transposed, options), input, dim)

    def pytorch(torch: Any, input: Any, dim: int, size: int, transposed: bool, **rest: Any) -> Any:
        weights = torch.tensor(matrix(input.shape[dim], size, transposed, rest), dtype=input.dtype)
        return (input.movedim(dim, -1) @ weights.T).movedim(-1, dim)

    return {"reference": reference, "pytorch": pytorch, "dtypes": FLOATS, "pytorch_dtypes": FLOATS}


def _interpolate(
    input: Array,
    mode: str,
    size: Sequence[int] | None = None,
    scale_factor: Sequence[float] = (),
    align_corners: bool = False,
    recompute_scale_factor: bool = False,
) -> Array:
    for number, length in enumerate(input.shape[2:]):
        count = size[number] if size else int(length * scale_factor[number])
        step = None if size or recompute_scale_factor else 1 / scale_factor[number]
        input = _applied(_resizing(length, count, mode, step, align_corners), input, 2 + number)
    return input


def _draw_pass(draw: Draw, length: int, size: int) -> Arguments:
    outer, inner = draw.sizes(30, 70, products=200)
    is_transposed = draw.chance(0.5)
    length, size = (size, length) if is_transposed else (length, size)
    shape = [outer, length] if draw.chance(0.4) else [outer, length, inner]
    input = draw.tensor(shape, not_negative)
    return {"input": input, "dim": 1, "size": size, "transposed": is_transposed}


def _draw_resize_dim(draw: Draw) -> Arguments:
    length, size = draw.sizes(1500, 1500, products=20_000)
    mode = draw.pick("linear", "cubic", *_UNALIGNED_MODES)
    aligned = mode not in _UNALIGNED_MODES and draw.chance(0.5)
    options = {"mode": mode, "step": draw.pick(None, None, 0.7), "align_corners": aligned}
    return _draw_pass(draw, length, size) | options


def _draw_pool_dim(draw: Draw) -> Arguments:
    taps, stride, size = draw.sizes(300, 5, 100, products=2000)
    padding = draw.pick(0, taps // 2)
    length = (size - 1) * stride + draw.pick(1, taps, taps + stride)
    options = {"kernel_size": taps, "stride": stride, "padding": padding}
    options |= {"count_include_pad": draw.chance(0.5)}
    return _draw_pass(draw, length, size) | options | {"divisor": draw.pick(None, None, 3)}


def _draw_interpolate(draw: Draw) -> Arguments:
    rank = draw.integer(1, 3)
    batch, channels, *lengths = draw.sizes(2, 4, *[20] * rank, products=1000)
    mode = draw.pick(*_UNALIGNED_MODES, *_MODES_BY_RANK[rank] * 2)
    input = draw.tensor([batch, channels, *(each + 1 for each in lengths)], not_negative)
    aligned = None if mode in _UNALIGNED_MODES else draw.chance(0.5)
    arguments = {"input": input, "mode": mode, "align_corners": aligned}
    if draw.chance(0.5):
        return arguments | {"size": [draw.size(20) for _ in lengths]}
    factors = [draw.pick(0.6, 1.0, 1.7, 2.0) for _ in lengths]
    return arguments | {"scale_factor": factors, "recompute_scale_factor": draw.chance(0.5)}


SAMPLES = {
    "_resize_dim": Samples(
        draws=[_draw_resize_dim], count=3, float32_count=40, **_one_pass(_resizing)
    ),
    "_pool_dim": Samples(
        draws=[_draw_pool_dim], count=3, float32_count=20, **_one_pass(_pool_matrix)
    ),
    "interpolate": Samples(
        _interpolate,
        [_draw_interpolate],
        dtypes=FLOATS,
        count=12,
        pytorch_dtypes=FLOATS,
    ),
}
