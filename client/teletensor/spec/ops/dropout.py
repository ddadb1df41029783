"""Dropout. A gradient draws the mask again from the seed, so the tape holds no mask."""

import functools
import math

from ..composite import composite, created
from ..declare.kinds import Flag, Scalar
from ..declare.op import Op
from ..declare.seeds import SeedValue
from ..dtypes import FLOATS
from ..errors import ShapeError
from ..gradients import widened
from ..layout import Shape
from ..value import Value
from .random import check_probability

_EXAMPLE = {"input": [[1.0, 2.0], [3.0, 4.0]], "p": 0.5, "seed": 1}
_ALIASES = {"train": "training"}
# What SELU tends to far below zero, with its sign turned round.
_SELU_DEPTH = 1.7580993408473766

_dropout = functools.partial(composite, example=_EXAMPLE, dtypes=FLOATS, aliases=_ALIASES)


def _channels(input: Value, leading: int = 2) -> Shape:
    """The shape of a mask that has one element for each channel of each sample."""
    if input.ndim < 2:
        raise ShapeError(f"input must have at least 2 dimensions; got {list(input.shape)}")
    return input.shape[:leading] + (1,) * (input.ndim - leading)


def _zeroed(input: Value, mask: Shape, p: float, training: bool, seed: Value | None) -> Value:
    """As in PyTorch it multiplies, so a NaN that is dropped stays NaN."""
    check_probability("p", p)
    if not training or not p:
        return input
    x = widened(input)
    factor = (created("rand", size=mask, seed=seed) >= p).to_dtype(x.dtype)
    return (x * (factor * (1 / (1 - p) if p < 1 else 0))).to_dtype(input.dtype)


def _saturated(input: Value, mask: Shape, p: float, training: bool, seed: Value | None) -> Value:
    check_probability("p", p)
    if not training or p in (0, 1):
        return _zeroed(input, mask, p, training, seed)
    x = widened(input)
    is_kept = (created("rand", size=mask, seed=seed) >= p).to_dtype(x.dtype)
    shifted = (x + _SELU_DEPTH) * is_kept - _SELU_DEPTH * (1 - p)
    return (shifted * _alpha_scale(p)).to_dtype(input.dtype)


def _alpha_scale(p: float) -> float:
    """The factor that restores a variance of 1."""
    return 1 / math.sqrt((1 + _SELU_DEPTH**2 * p) * (1 - p))


@_dropout()
def dropout(
    input: Value, p: Scalar = 0.5, training: Flag = True, seed: SeedValue | None = None
) -> Value:
    """Zero each element with probability `p`, and divide the others by `1 - p`.

    Without `training` it changes nothing. In Python, every kind of dropout also takes `inplace`.
    """
    return _zeroed(input, input.shape, p, training, seed)


@_dropout()
def dropout1d(
    input: Value, p: Scalar = 0.5, training: Flag = True, seed: SeedValue | None = None
) -> Value:
    """`dropout` of whole channels of `[N, C, L]` or `[C, L]`."""
    if input.ndim not in (2, 3):
        raise ShapeError(f"input must be [N, C, L] or [C, L]; got {list(input.shape)}")
    return _zeroed(input, _channels(input, input.ndim - 1), p, training, seed)


@_dropout()
def dropout2d(
    input: Value, p: Scalar = 0.5, training: Flag = True, seed: SeedValue | None = None
) -> Value:
    """`dropout` of whole channels of `[N, C, ...]`."""
    return _zeroed(input, _channels(input), p, training, seed)


@_dropout()
def dropout3d(
    input: Value, p: Scalar = 0.5, training: Flag = True, seed: SeedValue | None = None
) -> Value:
    """`dropout` of whole channels of `[N, C, D, H, W]`, or of `[C, ...]` for any other rank."""
    return _zeroed(input, _channels(input, 2 if input.ndim == 5 else 1), p, training, seed)


@_dropout()
def alpha_dropout(
    input: Value, p: Scalar = 0.5, training: Flag = False, seed: SeedValue | None = None
) -> Value:
    """`dropout` to SELU's least value, scaled and shifted to keep a mean 0 and a variance 1."""
    return _saturated(input, input.shape, p, training, seed)


@_dropout()
def feature_alpha_dropout(
    input: Value, p: Scalar = 0.5, training: Flag = False, seed: SeedValue | None = None
) -> Value:
    """`alpha_dropout` of whole channels of `[N, C, ...]`."""
    mask = _channels(input) if training and p else input.shape
    return _saturated(input, mask, p, training, seed)


def _declare_gradient(declared: Op, same_mask: Op, *, is_alpha: bool = False) -> None:
    @declared.gradient("input")
    def gradient(grad: Value, p: float, training: bool, seed: Value | None) -> Value:
        if not training or not p:
            return grad
        masked: Value = getattr(grad, same_mask.name)(p, seed=seed)
        return masked * (_alpha_scale(p) * (1 - p)) if is_alpha and p < 1 else masked


for _each in (dropout, dropout1d, dropout2d, dropout3d):
    _declare_gradient(_each, _each)
_declare_gradient(alpha_dropout, dropout, is_alpha=True)
_declare_gradient(feature_alpha_dropout, dropout2d, is_alpha=True)
