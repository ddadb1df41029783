"""Ops that are made of vector norms."""

from collections.abc import Callable
from typing import Any

import numpy as np

from teletensor.spec.dtypes import FLOATS, Array, float32, float64

from .draw import Draw
from .entry import Arguments, Samples
from .values import not_negative


def _norm(x: Array, p: float, dim: int, keepdim: bool = False) -> Any:
    return np.linalg.norm(x, p, dim, keepdim)


def _cosine(x1: Array, x2: Array, dim: int) -> Any:
    first, second = (np.maximum(_norm(each, 2, dim), 1e-8) for each in (x1, x2))
    return (x1 * x2).sum(dim) / first / second


def _power(draw: Draw) -> float:
    return draw.pick(2, 2, 1, 3, np.inf)


def _shape(draw: Draw) -> list[int]:
    return [draw.size(30) + 1 for _ in range(draw.integer(1, 3))]


def _draw_normalize(draw: Draw) -> Arguments:
    shape = _shape(draw)
    return {"input": draw.tensor(shape), "p": _power(draw), "dim": draw.dim(len(shape))}


def _draw_cosine(draw: Draw) -> Arguments:
    x1, x2 = (draw.tensor(shape, not_negative) for shape in [_shape(draw)] * 2)
    return {"x1": x1, "x2": x2, "dim": draw.pick(0, -1)}


def _draw_pairwise(draw: Draw) -> Arguments:
    x1, x2 = map(draw.tensor, [_shape(draw)] * 2)
    return {"x1": x1, "x2": x2, "p": _power(draw), "keepdim": draw.chance(0.5)}


def _draw_cdist(draw: Draw) -> Arguments:
    batch, width = [draw.size(3)] * draw.chance(0.5), draw.size(20) + 4
    x1, x2 = (draw.tensor([*batch, draw.size(60), width]) for _ in range(2))
    return {"x1": x1, "x2": x2, "p": _power(draw)}


def _distance(reference: Callable[..., Any], draw: Callable[[Draw], Arguments]) -> Samples:
    return Samples(reference, [draw], dtypes=FLOATS, pytorch_dtypes=(float32, float64))


SAMPLES = {
    "normalize": _distance(
        lambda input, p, dim: input / np.maximum(_norm(input, p, dim, True), 1e-12), _draw_normalize
    ),
    "cosine_similarity": _distance(_cosine, _draw_cosine),
    "pairwise_distance": _distance(
        lambda x1, x2, p, keepdim: _norm(x1 - x2 + 1e-6, p, -1, keepdim), _draw_pairwise
    ),
    "cdist": _distance(
        lambda x1, x2, p: _norm(x1[..., None, :] - x2[..., None, :, :], p, -1), _draw_cdist
    ),
}
