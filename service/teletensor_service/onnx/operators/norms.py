"""Normalisation layers. Statistics are float32, which `stash_type` 1 asks for, or else float64."""

from typing import Literal

from teletensor.spec.dtypes import float32
from teletensor.spec.errors import ShapeError
from teletensor.spec.gradients import widened
from teletensor.spec.layout import Shape, dimension
from teletensor.spec.ops.norms import all_but_channels, moments
from teletensor.spec.value import Value

from .registry import operator
from .values import unsupported


@operator("BatchNormalization")
def batch_norm(
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    output_count: int,
) -> list[Value]:
    if output_count > 1 and not training_mode:
        raise unsupported("BatchNormalization with further outputs but no training_mode")
    wide = widened(x if x.ndim > 1 else x[:, None])
    used, running = [mean, variance], []
    if training_mode:
        used = [each.flatten() for each in moments(wide, all_but_channels(wide))]
        running = [
            (old * momentum + new * (1 - momentum)).to_dtype(old.dtype)
            for old, new in zip((mean, variance), used, strict=True)
        ]
    vectors = [each.to_dtype(wide.dtype) for each in (*used, scale, bias)]
    normed = wide.batch_norm(vectors[0], vectors[1], vectors[2], vectors[3], eps=epsilon)
    return [normed.view(x.shape).to_dtype(x.dtype), *running]


@operator("InstanceNormalization")
def instance_norm(x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5) -> Value:
    return x.instance_norm(weight=scale, bias=bias, eps=epsilon)


@operator("GroupNormalization", since=21)
def group_norm(
    x: Value,
    scale: Value,
    bias: Value,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: Literal[1] = 1,
) -> Value:
    return x.group_norm(num_groups, scale, bias, epsilon)


@operator("GroupNormalization", before=21)
def group_norm_scaled_by_group(
    x: Value, scale: Value, bias: Value, *, num_groups: int, epsilon: float = 1e-5
) -> Value:
    groups = x.unflatten(1, (num_groups, -1))
    return groups.instance_norm(weight=scale, bias=bias, eps=epsilon).reshape(x.shape)


def _normalized_shape(x: Value, axis: int) -> Shape:
    if not x.ndim:
        raise ShapeError("the input needs a dimension to normalise")
    return x.shape[dimension(x.shape, axis) :]


@operator("LayerNormalization")
def layer_norm(
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: Literal[1] = 1,
    output_count: int,
) -> list[Value]:
    shape = _normalized_shape(x, axis)
    if scale.shape == shape and (bias is None or bias.shape == shape):
        normed = x.layer_norm(shape, scale, bias, epsilon)
    else:
        normed = x.layer_norm(shape, eps=epsilon) * scale.expand(x.shape)
        normed = normed if bias is None else normed + bias.expand(x.shape)
    if output_count == 1:
        return [normed]
    mean, variance = moments(widened(x), tuple(range(-len(shape), 0)))
    return [normed, mean.to_dtype(float32), (variance + epsilon).rsqrt().to_dtype(float32)]


@operator("RMSNormalization")
def rms_norm(
    x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: Literal[1] = 1
) -> Value:
    normed = x.rms_norm(_normalized_shape(x, axis), eps=epsilon)
    return normed.to_dtype(scale.dtype) * scale.expand(x.shape)


@operator("LpNormalization")
def lp_norm(x: Value, *, axis: int = -1, p: Literal[1, 2] = 2) -> Value:
    wide = widened(x)
    norm = wide.norm(p, axis, True)
    return (norm == 0).where_cond(0, wide / norm).to_dtype(x.dtype)
