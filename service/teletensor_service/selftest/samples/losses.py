"""Losses."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from teletensor.spec.dtypes import FLOATS, Array, DType, int64

from .draw import Draw
from .entry import Arguments, Samples
from .normalize import plain_softmax
from .values import Values, below, finite, positive


def _probabilities(rng: Generator, dtype: DType, count: int) -> Array:
    return rng.uniform(0.05, 0.95, count).astype(dtype)


def _log_probabilities(rng: Generator, dtype: DType, count: int) -> Array:
    """They lie below the logarithms of `_probabilities`, so that no sum of divergences cancels."""
    return rng.uniform(-9, -4, count).astype(dtype)


def _reduced(losses: Any, reduction: str) -> Any:
    return losses if reduction == "none" else getattr(losses, reduction)()


def _huber(difference: Array, delta: float) -> Any:
    inside = np.minimum(abs(difference), delta)
    return inside * inside / 2 + delta * (abs(difference) - inside)


def _binary(input: Array, target: Array, weight: Any = 1, pos_weight: Any = 1) -> Any:
    return -weight * (pos_weight * target * np.log(input) + (1 - target) * np.log1p(-input))


def _by_class(
    logs: Array,
    target: Array,
    reduction: str,
    weight: Array | None = None,
    ignore_index: int = -100,
    label_smoothing: float = 0,
) -> Any:
    logs, classes = np.moveaxis(logs, 1, -1), logs.shape[1]
    weights = np.ones(classes) if weight is None else weight
    is_index = target.dtype == int64
    shares = np.eye(classes)[target] if is_index else np.moveaxis(target, 1, -1)
    smoothed = shares * (1 - label_smoothing) + label_smoothing / classes
    losses = -(logs * smoothed * weights).sum(-1)
    if not is_index:
        return _reduced(losses, reduction)
    losses = losses * (counts := target != ignore_index)
    if reduction == "mean":
        return losses.sum() / (weights[target] * counts).sum()
    return _reduced(losses, reduction)


def _pairs(
    inputs: Values = finite, targets: Values = finite, weights: tuple[str, ...] = (), **options: Any
) -> Callable[[Draw], Arguments]:
    def arguments(draw: Draw) -> Arguments:
        shape = [draw.size(20) for _ in range(draw.integer(1, 3))]
        return {
            "input": draw.tensor(shape, inputs),
            "target": draw.tensor(shape, targets),
            "reduction": draw.pick("none", "mean", "sum"),
            **{name: draw.maybe(draw.tensor(shape[-1:], positive)) for name in weights},
            **options,
        }

    return arguments


def _draw_classes(draw: Draw, inputs: Values = _log_probabilities) -> Arguments:
    batch, classes, *rest = (draw.size(20) + 1 for _ in range(draw.integer(2, 4)))
    reduction = draw.pick("none", "mean", "sum")
    return {
        "input": draw.tensor([batch, classes, *rest], inputs),
        "target": draw.tensor([batch, *rest], below(classes), int64),
        "weight": draw.maybe(draw.tensor([classes], positive)),
        # A mean over no target at all would have no gradient.
        "ignore_index": None if reduction == "mean" else draw.maybe(0),
        "reduction": reduction,
    }


def _draw_shares(draw: Draw) -> Arguments:
    shape = [draw.size(20) + 1 for _ in range(draw.integer(2, 3))]
    return {
        "input": draw.tensor(shape),
        "target": draw.tensor(shape, _probabilities),
        "weight": draw.maybe(draw.tensor(shape[1:2], positive)),
        "reduction": draw.pick("none", "mean", "sum"),
        "label_smoothing": draw.maybe(0.2),
    }


def _loss(reference: Callable[..., Any], *draws: Any, **rest: Any) -> Samples:
    rest = {"count": 4, "constants": ("weight", "pos_weight"), **rest}
    return Samples(reference, draws, dtypes=FLOATS, pytorch_dtypes=FLOATS, **rest)


def _by_element(losses: Callable[..., Any], *draws: Any, **rest: Any) -> Samples:
    return _loss(lambda reduction, **given: _reduced(losses(**given), reduction), *draws, **rest)


SAMPLES = {
    "mse_loss": _by_element(lambda input, target: (input - target) ** 2, _pairs()),
    "l1_loss": _by_element(lambda input, target: abs(input - target), _pairs()),
    "smooth_l1_loss": _by_element(
        lambda input, target, beta: _huber(input - target, beta) / beta, _pairs(beta=0.75)
    ),
    "huber_loss": _by_element(
        lambda input, target, delta: _huber(input - target, delta), _pairs(delta=0.75)
    ),
    "binary_cross_entropy": _by_element(
        _binary, _pairs(_probabilities, _probabilities, ("weight",)), gradient_values=_probabilities
    ),
    "binary_cross_entropy_with_logits": _by_element(
        lambda input, **rest: _binary(1 / (1 + np.exp(-input)), **rest),
        _pairs(finite, _probabilities, ("weight", "pos_weight")),
    ),
    "kl_div": _by_element(
        lambda input, target: target * (np.log(target) - input),
        _pairs(_log_probabilities, _probabilities),
        gradient_values=positive,
        # PyTorch warns of its own "mean".
        pytorch=lambda torch, reduction, **pair: _reduced(
            torch.nn.functional.kl_div(**pair, reduction="none"), reduction
        ),
    ),
    "nll_loss": _loss(
        lambda input, **rest: _by_class(input, **rest), _draw_classes, gradient_values=positive
    ),
    "cross_entropy": _loss(
        lambda input, **rest: _by_class(np.log(plain_softmax(input, 1)), **rest),
        lambda draw: _draw_classes(draw) | {"label_smoothing": draw.pick(None, 0.2)},
        _draw_shares,
        gradient_values=positive,
    ),
}
