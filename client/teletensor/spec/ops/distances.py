"""Ops that are made of vector norms."""

from typing import Annotated

from ..composite import composite
from ..declare.kinds import Dim, Flag, Scalar, check_same_dtype, choice
from ..dtypes import FLOATS
from ..errors import ArgumentError, ShapeError
from ..gradients import widened
from ..value import Value
from ..windows import PerDim

_PAIR = {"x1": [[3.0, 4.0]], "x2": [[0.0, 4.0]]}
_IF_NECESSARY, _ALWAYS = "use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist"
_MODES = choice(_IF_NECESSARY, _ALWAYS, "donot_use_mm_for_euclid_dist")
# This is PyTorch's own threshold.
_MOST_ROWS_BY_DIFFERENCES = 25


@composite(example={"input": [[3.0, 4.0]]}, dtypes=FLOATS)
def normalize(input: Value, p: Scalar = 2.0, dim: PerDim = 1, eps: Scalar = 1e-12) -> Value:
    """`input` over its `p`-norm along `dim`, or over `eps` where that is more."""
    x = widened(input)
    return (x / x.norm(p, dim, True).clamp(min=eps)).to_dtype(input.dtype)


@composite(example=_PAIR, dtypes=FLOATS)
def cosine_similarity(x1: Value, x2: Value, dim: Dim = 1, eps: Scalar = 1e-8) -> Value:
    """The cosine of the angle between vectors along `dim`. A norm counts as at least `eps`."""
    check_same_dtype(x1=x1._view, x2=x2._view)
    a, b = Value.broadcast_tensors(widened(x1), widened(x2))
    first, second = (each.norm(2, dim).clamp(min=eps) for each in (a, b))
    cosine: Value = (a * b).sum(dim) / first / second
    return cosine.to_dtype(x1.dtype)


@composite(example=_PAIR, dtypes=FLOATS)
def pairwise_distance(
    x1: Value, x2: Value, p: Scalar = 2.0, eps: Scalar = 1e-6, keepdim: Flag = False
) -> Value:
    """The `p`-norm of `x1 - x2 + eps` along the last dimension."""
    check_same_dtype(x1=x1._view, x2=x2._view)
    return (widened(x1) - widened(x2) + eps).norm(p, -1, keepdim).to_dtype(x1.dtype)


@composite(example=_PAIR, dtypes=FLOATS)
def cdist(
    x1: Value, x2: Value, p: Scalar = 2.0, compute_mode: Annotated[str, _MODES] = _IF_NECESSARY
) -> Value:
    """The `p`-norm distance from each row of `x1` to each row of `x2`. Batches broadcast.

    As in PyTorch, with over 25 rows the 2-norm comes from a matrix product. That is much faster,
    but loses digits for rows that are close; `"donot_use_mm_for_euclid_dist"` keeps them.
    """
    check_same_dtype(x1=x1._view, x2=x2._view)
    if min(x1.ndim, x2.ndim) < 2 or x1.shape[-1] != x2.shape[-1]:
        raise ShapeError(
            f"both must be [..., rows, width] of one width; got {list(x1.shape)}, {list(x2.shape)}"
        )
    if not p >= 0:
        raise ArgumentError(f"p must not be negative; got {p}")
    a, b = widened(x1), widened(x2)
    is_large = max(a.shape[-2], b.shape[-2]) > _MOST_ROWS_BY_DIFFERENCES
    if p == 2 and (compute_mode == _ALWAYS or (compute_mode == _IF_NECESSARY and is_large)):
        squares = (a * -2) @ b.mT + (a * a).sum(-1, True) + (b * b).sum(-1, True).mT
        # Where the distance is zero, so is the gradient.
        return (squares <= 0).where_cond(0, squares).sqrt().to_dtype(x1.dtype)
    if not a.shape[-1]:
        return (a @ b.mT).to_dtype(x1.dtype)
    return (a.unsqueeze(-2) - b.unsqueeze(-3)).norm(p, -1).to_dtype(x1.dtype)
