"""Normalising `[batch, channels, ...]` by channel, by sample or by groups of channels."""

import math
from collections.abc import Container

from ..composite import composite
from ..declare.kinds import Count, Flag, Scalar
from ..dtypes import FLOATS, HALVES, NAMES, float32
from ..errors import ArgumentError, DTypeError, ShapeError
from ..gradients import widened
from ..layout import Shape
from ..value import Value

_EXAMPLE = [[[1.0, 3.0], [0.0, 8.0]]]


def _check_channels(input: Value, eps: float, least_rank: int, **vectors: Value | None) -> None:
    if input.ndim < least_rank:
        names = ", ".join(["batch", "channels", "length"][:least_rank])
        raise ShapeError(f"input must be [{names}, ...]; got {list(input.shape)}")
    if not 0 <= eps < 1e300:
        raise ArgumentError(f"eps must be finite and not negative; got {eps}")
    for name, each in vectors.items():
        if each is not None and each.shape != input.shape[1:2]:
            raise ShapeError(f"{name} must be [{input.shape[1]}]; got {list(each.shape)}")
        allowed = (input.dtype, float32) if input.dtype in HALVES else (input.dtype,)
        if each is not None and each.dtype not in allowed:
            raise DTypeError(
                f"input is {NAMES[input.dtype]} but {name} is {NAMES[each.dtype]}; "
                f"cast {name} to {NAMES[input.dtype]}"
            )


def _by_channel(vector: Value, like: Value) -> Value:
    return widened(vector).view(len(vector), *[1] * (like.ndim - 2))


def _affine(x: Value, weight: Value | None, bias: Value | None) -> Value:
    x = x if weight is None else x * _by_channel(weight, x)
    return x if bias is None else x + _by_channel(bias, x)


def all_but_channels(x: Value) -> Shape:
    return (0, *range(2, x.ndim))


def moments(x: Value, dims: Shape) -> tuple[Value, Value]:
    """The mean and the biased variance, with the reduced dimensions kept."""
    mean = x.mean(dims, True)
    return mean, (x - mean).pow(2).mean(dims, True)


def _statistics(
    x: Value, running_mean: Value | None, running_var: Value | None, training: bool
) -> tuple[Value, Value]:
    if training:
        return moments(x, all_but_channels(x))
    if running_mean is None or running_var is None:
        raise ArgumentError("outside training, it needs running_mean and running_var")
    return _by_channel(running_mean, x), _by_channel(running_var, x)


@composite(example={"input": _EXAMPLE, "training": True}, dtypes=FLOATS)
def batch_norm(
    input: Value,
    running_mean: Value | None = None,
    running_var: Value | None = None,
    weight: Value | None = None,
    bias: Value | None = None,
    training: Flag = False,
    momentum: Scalar = 0.1,
    eps: Scalar = 1e-5,
) -> Value:
    """`(input - mean) / sqrt(variance + eps) * weight + bias`, with one of each for a channel.

    In `training`, the mean and the variance are the batch's own, and else the running ones. Called
    on Tensors, training also moves the running ones toward the batch's by `momentum`, in place.
    """
    statistics = {"running_mean": running_mean, "running_var": running_var}
    _check_channels(input, eps, 2, **statistics, weight=weight, bias=bias)
    if training and math.prod(input.shape[2:]) * len(input) == 1:
        raise ShapeError(f"training needs more than one value a channel; got {list(input.shape)}")
    x = widened(input)
    mean, variance = _statistics(x, running_mean, running_var, training)
    scale = _affine((variance + eps).rsqrt().view(1, x.shape[1], *[1] * (x.ndim - 2)), weight, None)
    return _affine((x - mean) * scale, None, bias).to_dtype(input.dtype)


@batch_norm.gradient()
def _batch_norm_gradients(
    grad: Value,
    input: Value,
    running_mean: Value | None,
    running_var: Value | None,
    weight: Value | None,
    training: bool,
    eps: float,
    wanted: Container[str],
) -> dict[str, Value]:
    if "running_mean" in wanted or "running_var" in wanted:
        raise ArgumentError("backward: batch_norm's running statistics have no gradient")
    grad, x, dims = widened(grad), widened(input), all_but_channels(input)
    mean, variance = _statistics(x, running_mean, running_var, training)
    factor, count = (variance + eps).rsqrt(), x.numel() // max(x.shape[1], 1) or 1
    for_bias, for_weight = grad.sum(dims, True), (grad * (x - mean)).sum(dims, True) * factor
    parts = {"bias": for_bias.view(x.shape[1]), "weight": for_weight.view(x.shape[1])}
    if "input" in wanted:
        if training:
            grad = grad - for_bias / count - (x - mean) * (for_weight * factor / count)
        parts["input"] = grad * (factor if weight is None else factor * _by_channel(weight, x))
    return parts


@composite(example={"input": _EXAMPLE, "num_groups": 1}, dtypes=FLOATS)
def group_norm(
    input: Value,
    num_groups: Count,
    weight: Value | None = None,
    bias: Value | None = None,
    eps: Scalar = 1e-5,
) -> Value:
    """As `batch_norm`, by the mean and the variance of each sample's group of channels."""
    _check_channels(input, eps, 2, weight=weight, bias=bias)
    if input.shape[1] % num_groups:
        raise ShapeError(f"{num_groups} groups do not divide {input.shape[1]} channels")
    width = math.prod(input.shape[1:]) // num_groups
    normed = widened(input).reshape(len(input), num_groups, width).layer_norm((width,), eps=eps)
    return _affine(normed.view(input.shape), weight, bias).to_dtype(input.dtype)


@composite(example={"input": _EXAMPLE}, dtypes=FLOATS)
def instance_norm(
    input: Value,
    running_mean: Value | None = None,
    running_var: Value | None = None,
    weight: Value | None = None,
    bias: Value | None = None,
    use_input_stats: Flag = True,
    momentum: Scalar = 0.1,
    eps: Scalar = 1e-5,
) -> Value:
    """As `batch_norm`, but with `use_input_stats`, by those of each channel of each sample."""
    statistics = {"running_mean": running_mean, "running_var": running_var}
    _check_channels(input, eps, 3, **statistics, weight=weight, bias=bias)
    if not use_input_stats:
        return input.batch_norm(running_mean, running_var, weight, bias, eps=eps)
    return input.group_norm(max(input.shape[1], 1), weight, bias, eps)
