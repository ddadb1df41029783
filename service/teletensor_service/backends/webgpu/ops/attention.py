"""Scaled dot-product attention: two matrix products around a softmax, on some queries at a time."""

import math

from teletensor.spec import views
from teletensor.spec.dtypes import bool_, float32
from teletensor.spec.layout import Layout, View
from teletensor.spec.ops import attention as ops

from ...builder import Builder, reshaped, zero
from ...launches import Tensor
from ..rows import share_rows
from ..walks import dense, launch_each, walk_over
from .matmul import matmul
from .normalize import LONGEST_ROW, SHARE, launch_softmax, long_softmax
from .registry import KERNELS

# It holds this many scores at once, or else those of one query for each head.
_MOST_SCORES = 2**24
_HIDDEN = "neg_f32(infinity())"


@KERNELS.register(ops.scaled_dot_product_attention)
def attention(
    b: Builder,
    out: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    seed: Tensor | None,
    a: ops.Attention,
) -> None:
    if not a.keys:
        b.copy(out, zero(out.dtype))
        return
    out = reshaped(out, *a.batch, a.queries, a.value_width)
    query = _seen_as(query, a.per_query(query.layout, a.width))
    key = _seen_as(key, views.transpose(a.per_key(key.layout), -1, -2))
    value = _seen_as(value, a.per_key(value.layout))
    mask = mask and _seen_as(mask, a.per_query(mask.layout, a.keys))
    together = max(_MOST_SCORES // (math.prod(a.batch) * a.keys), 1)
    for first in range(0, a.queries, together):
        count = min(together, a.queries - first)
        scores = b.temporary(float32, (*a.batch, count, a.keys))
        matmul(b, scores, _queries(query, first, count), key, None)
        weights = _weigh(b, scores, mask and _queries(mask, first, count), first, a)
        part = _queries(out, first, count)
        written = part if part.layout.is_row_major() else b.temporary(out.dtype, part.shape)
        matmul(b, written, weights, value, None)
        if written is not part:
            b.copy(part, written)


def _seen_as(tensor: Tensor, layout: Layout) -> Tensor:
    return View(tensor.dtype, layout, tensor.storage)


def _queries(tensor: Tensor, first: int, count: int) -> Tensor:
    shape, strides, offset = tensor.layout
    narrowed = Layout((*shape[:-2], count, shape[-1]), strides, offset + first * strides[-2])
    return _seen_as(tensor, narrowed)


def _weigh(b: Builder, scores: Tensor, mask: Tensor | None, first: int, a: ops.Attention) -> Tensor:
    """Each query's share of each key. A query that sees no key has none."""
    term = "mul_f32(load_out(at.out + k), p.scale)"
    if a.is_causal:
        term = f"select_f32(k <= p.first + at.query, {term}, {_HIDDEN})"
    elif mask:
        masked = "load_mask(at.mask + k * p.mask_step)"
        is_bool = mask.dtype == bool_
        term = f"select_f32({masked} != 0, {term}, {_HIDDEN})" if is_bool else f"{term} + {masked}"
    rank = scores.ndim
    mask_strides = mask.layout.strides if mask else (0,) * rank
    strides = {
        "out": dense(scores.shape),
        "mask": mask_strides,
        "query": (0,) * (rank - 2) + (1, 0),
    }
    values = {"scale": a.scale, "first": first, "mask_step": mask_strides[-1], "out_step": 1}
    pointers = {"writes": {"out": scores}, "reads": {"mask": mask} if mask else {}}
    if a.keys <= LONGEST_ROW:
        walk = walk_over((*scores.shape[:-1], 1), **strides)
        rows = share_rows(b, walk, a.keys, is_along_rows=True)
        result = f"select_f32(eq_f32(value, {_HIDDEN}), 0.0, {SHARE})"
        launch_softmax(b, rows, term, result, values, **pointers)
        return scores
    starts = {name: (*each[:-1], 0) for name, each in strides.items()}
    walk = walk_over(scores.shape, order=strides["out"], key=(0,) * (rank - 1) + (1,), **starts)
    body = f"fn each(at: Offsets) {{ let k = at.key; store_out(at.order, {term}); }}"
    launch_each(b, body, walk, values, **pointers)
    is_hidden = b.call("eq", input=scores, other=-math.inf)
    shares = long_softmax(b, scores, -1, is_log=False)
    return b.call("where", condition=is_hidden, input=0.0, other=shares)
