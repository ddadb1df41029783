"""Scaling each row of a tensor by what the row holds."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from teletensor.spec.dtypes import FLOATS, HALVES, Array, DType, float32

from .draw import Draw
from .entry import Arguments, Samples
from .values import finite, masked, special


def _shifted(input: Array, dim: int) -> Array:
    return np.asarray(input - input.max(dim, keepdims=True, initial=-np.inf))


def plain_softmax(input: Array, dim: int) -> Array:
    weights = np.exp(_shifted(input, dim))
    return np.asarray(weights / weights.sum(dim, keepdims=True))


def _log_softmax(input: Array, dim: int) -> Array:
    shifted = _shifted(input, dim)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(dim, keepdims=True)))


def _row_means(x: Array, normalized_shape: list[int]) -> Any:
    return x.sum(tuple(range(-len(normalized_shape), 0)), keepdims=True) / np.prod(normalized_shape)


def _less_each_rows_first(x: Any, normalized_shape: list[int]) -> Any:
    """This changes no layer norm, but a row of equal elements then gives exact zeros."""
    return x - x[(..., *[slice(1)] * len(normalized_shape))]


def plain_layer_norm(
    input: Array, normalized_shape: list[int], weight: Any = 1, bias: Any = 0, eps: float = 1e-5
) -> Array:
    x = _less_each_rows_first(input, normalized_shape)
    x = x - _row_means(x, normalized_shape)
    return np.asarray(x / np.sqrt(_row_means(x * x, normalized_shape) + eps) * weight + bias)


def _layer_norm_in_pytorch(torch: Any, input: Any, normalized_shape: list[int], **rest: Any) -> Any:
    shifted = _less_each_rows_first(input, normalized_shape)
    return torch.nn.functional.layer_norm(shifted, normalized_shape, **rest)


def _rms_norm(input: Array, normalized_shape: list[int], eps: float, weight: Any = 1) -> Any:
    return input / np.sqrt(_row_means(input * input, normalized_shape) + eps) * weight


def _draw_rms_norm(draw: Draw) -> Arguments:
    return _draw_layer_norm(draw) | {"bias": None, "eps": draw.pick(1e-6, 0.1)}


def _draw_softmax(draw: Draw) -> Arguments:
    shape, values = draw.shape(), draw.pick(finite, finite, special, masked)
    return {"input": draw.tensor(shape, values), "dim": draw.dim(len(shape))}


def _draw_layer_norm(draw: Draw) -> Arguments:
    shape = draw.shape(1)
    last = list(shape[draw.dim(len(shape)) :])
    # A 16-bit input may have a float32 weight and bias.
    dtype = draw.other_dtype(draw.dtype, draw.dtype, float32) if draw.dtype in HALVES else None
    return {
        "input": draw.tensor(shape, special if draw.chance(0.2) else finite),
        "normalized_shape": last,
        "weight": draw.maybe(draw.tensor(last, dtype=dtype)),
        "bias": draw.maybe(draw.tensor(last, dtype=dtype)),
        "eps": draw.pick(None, 0.1),
    }


def _softmax_cases(draw: Draw) -> dict[str, Arguments]:
    x = draw.tensor((2, 9, 300))
    return {"rows": {"input": x, "dim": 2}, "columns": {"input": x[:, ::-1, :50], "dim": 1}}


def _far_from_zero(rng: Generator, dtype: DType, count: int) -> Array:
    return rng.uniform(9900, 10_100, count).astype(dtype)


def _layer_norm_cases(draw: Draw) -> dict[str, Arguments]:
    rest = {"normalized_shape": [150], "weight": draw.tensor((150,)), "bias": draw.tensor((150,))}
    return {
        "rows": {"input": draw.tensor((11, 150)), **rest},
        "far from zero, transposed": {"input": draw.tensor((150, 11), _far_from_zero).T, **rest},
    }


def _like_softmax(reference: Callable[[Array, int], Array]) -> Samples:
    return Samples(
        reference,
        [_draw_softmax],
        dtypes=FLOATS,
        count=40,
        pytorch_dtypes=FLOATS,
        cases=_softmax_cases,
    )


SAMPLES = {
    "softmax": _like_softmax(plain_softmax),
    "log_softmax": _like_softmax(_log_softmax),
    "layer_norm": Samples(
        plain_layer_norm,
        [_draw_layer_norm],
        dtypes=FLOATS,
        count=40,
        pytorch=_layer_norm_in_pytorch,
        pytorch_dtypes=FLOATS,
        cases=_layer_norm_cases,
    ),
    "rms_norm": Samples(_rms_norm, [_draw_rms_norm], dtypes=FLOATS, pytorch_dtypes=FLOATS),
}
