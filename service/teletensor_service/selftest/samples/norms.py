"""Normalising by channel, by sample or by groups of channels."""

from typing import Any

import numpy as np

from teletensor.spec.dtypes import FLOATS, Array

from .draw import Draw
from .entry import Arguments, Samples
from .values import positive

# It is large, so that a channel of equal elements does not magnify the rounding of their mean.
_EPS = 0.1


def _standardized(x: Array, axes: tuple[int, ...], eps: float) -> Any:
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def _by_channel(vector: Any, x: Array) -> Any:
    return np.reshape(vector, (-1, *[1] * (x.ndim - 2)))


def _affine(x: Array, weight: Any = 1, bias: Any = 0) -> Any:
    return x * _by_channel(weight, x) + _by_channel(bias, x)


def _batch_norm(input: Array, training: bool, eps: float, **rest: Any) -> Any:
    if training:
        return _affine(_standardized(input, (0, *range(2, input.ndim)), eps), **rest)
    mean, variance = (
        _by_channel(rest.pop(name), input) for name in ("running_mean", "running_var")
    )
    return _affine((input - mean) / np.sqrt(variance + eps), **rest)


def _group_norm(input: Array, num_groups: int, eps: float, **affine: Any) -> Any:
    grouped = input.reshape(len(input), num_groups, -1)
    return _affine(_standardized(grouped, (2,), eps).reshape(input.shape), **affine)


def _draw(draw: Draw, channels: int | None = None) -> Arguments:
    channels = channels or draw.size(12)
    shape = [draw.size(5), channels, *(draw.size(12) + 1 for _ in range(draw.integer(1, 2)))]
    weight, bias = draw.tensor([channels]), draw.tensor([channels], positive)
    return {"input": draw.tensor(shape), "weight": weight, "bias": bias, "eps": _EPS}


def _draw_inference(draw: Draw) -> Arguments:
    channels = draw.size(12)
    running = {name: draw.tensor([channels], positive) for name in ("running_mean", "running_var")}
    return _draw(draw, channels) | running | {"training": False}


def _draw_group_norm(draw: Draw) -> Arguments:
    groups = draw.size(4)
    return _draw(draw, groups * draw.size(3)) | {"num_groups": groups}


def _batch_norm_in_pytorch(torch: Any, input: Any, **rest: Any) -> Any:
    running = dict.fromkeys(("running_mean", "running_var"))
    return torch.nn.functional.batch_norm(input, **running | rest)


SAMPLES = {
    "batch_norm": Samples(
        _batch_norm,
        [lambda draw: _draw(draw) | {"training": True}, _draw_inference],
        dtypes=FLOATS,
        count=4,
        pytorch=_batch_norm_in_pytorch,
        pytorch_dtypes=FLOATS,
        gradient_values=positive,
        constants=("running_mean", "running_var"),
    ),
    "group_norm": Samples(_group_norm, [_draw_group_norm], dtypes=FLOATS, pytorch_dtypes=FLOATS),
    "instance_norm": Samples(
        lambda input, **rest: _group_norm(input, input.shape[1], **rest),
        [_draw],
        dtypes=FLOATS,
        count=3,
        pytorch_dtypes=FLOATS,
    ),
}
