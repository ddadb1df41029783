"""Attention."""

from functools import partial

import numpy as np

from teletensor.spec.dtypes import FLOATS, Array, bool_

from .draw import Draw
from .entry import Arguments, Samples
from .values import finite, masked, not_negative


def plain_attention(
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Array:
    if enable_gqa:
        key, value = (np.repeat(x, query.shape[-3] // key.shape[-3], -3) for x in (key, value))
    scores = query @ key.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        attn_mask = np.tri(query.shape[-2], key.shape[-2], dtype=bool)
    if attn_mask is not None:
        scores += np.where(attn_mask, 0, -np.inf) if attn_mask.dtype == bool_ else attn_mask
    # With these two floors, a query that sees no key gives zeros.
    weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-1e300))
    return np.asarray(weights / np.maximum(weights.sum(-1, keepdims=True), 1) @ value)


def _draw_attention(draw: Draw, masking: str) -> Arguments:
    samples, heads, queries, keys, width = draw.sizes(
        2, 3, 500, 1200, 200, products=10_000_000, may_be_empty=True
    )
    shared, heads, width = draw.pick(1, 1, 2), heads or 1, width or 1
    value_width = draw.pick(width, draw.size(90))
    is_lone_sum = queries * value_width == 1
    mask_shape = (1, 1, *draw.broadcastable((samples, heads * shared, queries, keys)))[-4:]
    mask_dtype = {"bool": bool_, "added": draw.dtype}.get(masking)
    return {
        "query": draw.tensor((samples, heads * shared, queries, width)),
        "key": draw.tensor((samples, heads, keys, width)),
        "value": draw.tensor(
            (samples, heads, keys, value_width), not_negative if is_lone_sum else finite
        ),
        "attn_mask": None if mask_dtype is None else draw.tensor(mask_shape, masked, mask_dtype),
        "dropout_p": 0.0,
        "is_causal": masking == "causal",
        "scale": 0.05 if draw.chance(0.2) else None,
        "enable_gqa": shared > 1,
    }


def _attention_cases(draw: Draw) -> dict[str, Arguments]:
    operands = {
        "query": draw.tensor((3, 2, 20)).transpose(1, 0, 2),
        "key": draw.tensor((2, 70, 20)),
        "value": draw.tensor((2, 9, 70)).mT,
    }
    # Tensor cores serve only an even width of values.
    even = {**operands, "value": draw.tensor((2, 10, 70)).mT}
    return {
        "even width": even,
        "causal": {**operands, "is_causal": True},
        "bool mask": {**even, "attn_mask": draw.tensor((3, 70), dtype=bool_)},
        "float mask": {**operands, "attn_mask": draw.tensor((70,))},
    }


SAMPLES = {
    "scaled_dot_product_attention": Samples(
        plain_attention,
        [partial(_draw_attention, masking=each) for each in ("none", "causal", "bool", "added")],
        dtypes=FLOATS,
        float32_count=30,
        pytorch_dtypes=FLOATS,
        cases=_attention_cases,
    ),
}
