"""Losses. `size_average` and `reduce` are PyTorch's older spelling of `reduction`."""

from collections.abc import Container
from typing import Annotated, Any

from ..composite import composite
from ..declare.kinds import INDICES, Dim, Flag, Scalar, choice
from ..dtypes import FLOATS, INTEGERS, NAMES, DType, is_float, promote
from ..errors import ArgumentError, DTypeError, ShapeError
from ..gradients import widened
from ..value import Value

Reduction = Annotated[str, choice("none", "mean", "sum")]
Classes = Annotated[Value, INDICES]

_NUMBERS = {"input": [0.5, 0.25], "target": [1.0, 0.0]}
_CLASSES = {"input": [[0.0, -1.0], [-2.0, 0.0]], "target": [0, 0]}
# Binary cross entropy bounds its logarithms, and its gradient's divisor, as PyTorch does.
_LEAST_LOG, _LEAST_VARIANCE = -100, 1e-12


def _chosen(reduction: str, size_average: bool | None, reduce: bool | None) -> str:
    if size_average is None and reduce is None:
        return reduction
    return "none" if reduce is False else "sum" if size_average is False else "mean"


def _reduced(losses: Value, reduction: str, dtype: DType) -> Value:
    total = losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()
    return total.to_dtype(dtype)


def _difference(input: Value, target: Value) -> tuple[Value, DType]:
    return widened(input) - widened(target), promote(input.dtype, target.dtype)


def _check_same_shape(input: Value, target: Value) -> None:
    if input.shape != target.shape:
        raise ShapeError(
            f"target must be {list(input.shape)}, as input is; got {list(target.shape)}"
        )


@composite(example=_NUMBERS, dtypes=FLOATS)
def mse_loss(
    input: Value,
    target: Value,
    size_average: Flag | None = None,
    reduce: Flag | None = None,
    reduction: Reduction = "mean",
) -> Value:
    """`(input - target) ** 2`: its mean, its sum, or with `"none"` each element."""
    difference, dtype = _difference(input, target)
    return _reduced(difference**2, _chosen(reduction, size_average, reduce), dtype)


@composite(example=_NUMBERS, dtypes=FLOATS)
def l1_loss(
    input: Value,
    target: Value,
    size_average: Flag | None = None,
    reduce: Flag | None = None,
    reduction: Reduction = "mean",
) -> Value:
    """`abs(input - target)`, reduced as in `mse_loss`."""
    difference, dtype = _difference(input, target)
    return _reduced(difference.abs(), _chosen(reduction, size_average, reduce), dtype)


@composite(example=_NUMBERS, dtypes=FLOATS)
def smooth_l1_loss(
    input: Value,
    target: Value,
    size_average: Flag | None = None,
    reduce: Flag | None = None,
    reduction: Reduction = "mean",
    beta: Scalar = 1.0,
) -> Value:
    """`huber_loss` with `beta` as its `delta`, divided by `beta`. For 0 it is `l1_loss`."""
    if not beta >= 0:
        raise ArgumentError(f"beta must not be negative; got {beta}")
    difference, dtype = _difference(input, target)
    losses = _huber(difference, beta) / beta if beta else difference.abs()
    return _reduced(losses, _chosen(reduction, size_average, reduce), dtype)


@composite(example=_NUMBERS, dtypes=FLOATS)
def huber_loss(
    input: Value, target: Value, reduction: Reduction = "mean", delta: Scalar = 1.0
) -> Value:
    """Half the squared difference up to `delta`, and linear beyond; reduced as in `mse_loss`."""
    if not delta > 0:
        raise ArgumentError(f"delta must be positive; got {delta}")
    difference, dtype = _difference(input, target)
    return _reduced(_huber(difference, delta), reduction, dtype)


def _huber(difference: Value, delta: float) -> Value:
    size = difference.abs()
    return (size < delta).where_cond(0.5 * size * size, delta * (size - 0.5 * delta))


@composite(example=_NUMBERS, dtypes=FLOATS)
def binary_cross_entropy(
    input: Value,
    target: Value,
    weight: Value | None = None,
    size_average: Flag | None = None,
    reduce: Flag | None = None,
    reduction: Reduction = "mean",
) -> Value:
    """`-weight * (target * log(input) + (1 - target) * log(1 - input))`, reduced as in `mse_loss`.

    Each logarithm is at least -100. An `input` outside 0 to 1 gives NaN.
    """
    _check_same_shape(input, target)
    (yes, no), y = _bounded_logs(widened(input)), widened(target)
    losses = _weighted((y - 1) * no - y * yes, weight)
    return _reduced(losses, _chosen(reduction, size_average, reduce), input.dtype)


def _bounded_logs(x: Value) -> tuple[Value, Value]:
    return x.log().clamp(min=_LEAST_LOG), (-x).log1p().clamp(min=_LEAST_LOG)


def _weighted(losses: Value, weight: Value | None) -> Value:
    return losses if weight is None else losses * widened(weight).expand(losses.shape)


@binary_cross_entropy.gradient()
def _binary_cross_entropy_gradients(
    grad: Value,
    input: Value,
    target: Value,
    weight: Value | None,
    size_average: bool | None,
    reduce: bool | None,
    reduction: str,
    wanted: Container[str],
) -> dict[str, Any]:
    """Those of the parts would be NaN where `input` is 0 or 1."""
    x, y, grad = widened(input), widened(target), widened(grad).expand(input.shape)
    grad = grad / (x.numel() or 1) if _chosen(reduction, size_average, reduce) == "mean" else grad
    parts = {"input": _weighted(grad, weight) * (x - y) / (x * (1 - x)).clamp(min=_LEAST_VARIANCE)}
    if "target" in wanted or "weight" in wanted:
        yes, no = _bounded_logs(x)
        parts["target"] = _weighted(grad, weight) * (no - yes)
        parts["weight"] = grad * ((y - 1) * no - y * yes)
    return parts


@composite(example=_NUMBERS, dtypes=FLOATS)
def binary_cross_entropy_with_logits(
    input: Value,
    target: Value,
    weight: Value | None = None,
    size_average: Flag | None = None,
    reduce: Flag | None = None,
    reduction: Reduction = "mean",
    pos_weight: Value | None = None,
) -> Value:
    """`binary_cross_entropy` of `sigmoid(input)`. `pos_weight` scales the `target` term."""
    _check_same_shape(input, target)
    x, y = widened(input), widened(target)
    # This is -log(sigmoid(x)). Past 40, the logarithm's own term is below float64's precision.
    surprise = (-x).softplus(threshold=40)
    if pos_weight is not None:
        surprise = surprise * ((widened(pos_weight).expand(x.shape) - 1) * y + 1)
    losses = _weighted((1 - y) * x + surprise, weight)
    return _reduced(losses, _chosen(reduction, size_average, reduce), input.dtype)


@composite(example={"input": [-0.5, -1.0], "target": [0.75, 0.25]}, dtypes=FLOATS)
def kl_div(
    input: Value,
    target: Value,
    size_average: Flag | None = None,
    reduce: Flag | None = None,
    reduction: Annotated[str, choice("none", "mean", "sum", "batchmean")] = "mean",
    log_target: Flag = False,
) -> Value:
    """`target * (log(target) - input)`. `"batchmean"` divides its sum by `len(input)`."""
    x, y, reduction = widened(input), widened(target), _chosen(reduction, size_average, reduce)
    losses = y.exp() * (y - x) if log_target else y * ((y == 0).where_cond(1, y).log() - x)
    dtype = promote(input.dtype, target.dtype)
    if reduction == "batchmean":
        return (losses.sum() / (input.shape or (1,))[0]).to_dtype(dtype)
    return _reduced(losses, reduction, dtype)


@composite(example=_CLASSES, dtypes=FLOATS)
def nll_loss(
    input: Value,
    target: Classes,
    weight: Value | None = None,
    size_average: Flag | None = None,
    ignore_index: Dim = -100,
    reduce: Flag | None = None,
    reduction: Reduction = "mean",
) -> Value:
    """Minus the log-probability of each target's class, times that class's `weight`.

    `input` is `[classes]` or `[batch, classes, ...]`, and `target` has its other dimensions.
    Targets that equal `ignore_index` do not count. The mean is weighted.
    """
    reduction = _chosen(reduction, size_average, reduce)
    return _by_class(input, target, weight, ignore_index, reduction, 0).to_dtype(input.dtype)


@composite(example=_CLASSES, dtypes=FLOATS)
def cross_entropy(
    input: Value,
    target: Classes,
    weight: Value | None = None,
    size_average: Flag | None = None,
    ignore_index: Dim = -100,
    reduce: Flag | None = None,
    reduction: Reduction = "mean",
    label_smoothing: Scalar = 0.0,
) -> Value:
    """`nll_loss` of the `log_softmax` over the classes.

    `target` may also be probabilities, in the shape of `input`. `label_smoothing` mixes that share
    of the uniform distribution into it.
    """
    if not 0 <= label_smoothing <= 1:
        raise ArgumentError(f"label_smoothing must be from 0 to 1; got {label_smoothing}")
    dim, reduction = _class_dim(input, weight), _chosen(reduction, size_average, reduce)
    logs = widened(input).log_softmax(dim)
    if not is_float(target.dtype):
        loss = _by_class(logs, target, weight, ignore_index, reduction, label_smoothing)
        return loss.to_dtype(input.dtype)
    _check_same_shape(input, target)
    shares = widened(target) * (1 - label_smoothing) + label_smoothing / (input.shape[dim] or 1)
    return _reduced(-(_times_class_weights(logs, weight) * shares).sum(dim), reduction, input.dtype)


def _class_dim(input: Value, weight: Value | None) -> int:
    if not input.ndim:
        raise ShapeError("input must be [classes] or [batch, classes, ...]; got []")
    dim = int(input.ndim > 1)
    if weight is not None and weight.shape != (input.shape[dim],):
        raise ShapeError(f"weight must be [{input.shape[dim]}]; got {list(weight.shape)}")
    return dim


def _times_class_weights(logs: Value, weight: Value | None) -> Value:
    if weight is None:
        return logs
    return logs * widened(weight).view(len(weight), *[1] * (logs.ndim - 2))


def _by_class(
    logs: Value, target: Value, weight: Value | None, ignored: int, reduction: str, smoothing: float
) -> Value:
    dim = _class_dim(logs, weight)
    if target.dtype not in INTEGERS:
        raise DTypeError(f"target must be integers; got {NAMES[target.dtype]}")
    if target.shape != (shape := logs.shape[:dim] + logs.shape[dim + 1 :]):
        raise ShapeError(f"target must be {list(shape)}; got {list(target.shape)}")
    counts = target != ignored
    classes = counts.where_cond(target, 0)
    losses = -widened(logs.gather(dim, classes.unsqueeze(dim)).squeeze(dim))
    shares = counts.to_dtype(losses.dtype)
    if weight is not None:
        shares = shares * widened(weight).index_select(0, classes.flatten()).view(shape)
        losses = losses * shares
    if smoothing:
        losses = losses * (1 - smoothing) - _times_class_weights(logs, weight).mean(dim) * smoothing
    losses = counts.where_cond(losses, 0)
    if reduction == "none":
        return losses
    return losses.sum() if reduction == "sum" else losses.sum() / shares.sum()
