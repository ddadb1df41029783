"""Attention."""

import functools
import math
from typing import NamedTuple

from ..composite import decomposed_call
from ..declare.kinds import Condition, Flag, Operand, Scalar, check_same_dtype
from ..declare.meta import Result
from ..declare.registry import op
from ..declare.seeds import Seed
from ..dtypes import FLOATS, NAMES, bool_, float32
from ..errors import ArgumentError, DTypeError, ShapeError
from ..gradients import offsets, summed_to, widened
from ..layout import Layout, Shape, broadcast_shapes
from ..value import Value
from .random import check_probability

_SQUARE = [[1.0, 2.0], [3.0, 4.0]]


class Attention(NamedTuple):
    """The sizes and options of one call, whose result is `[*batch, queries, value_width]`."""

    # With shared heads, the last two are the key's heads, and the query's heads for each of those.
    batch: Shape
    shares_heads: bool
    queries: int
    keys: int
    width: int
    value_width: int
    scale: float
    is_causal: bool
    dropout_p: float

    def per_query(self, layout: Layout, columns: int) -> Layout:
        """The query's or the mask's layout, as `[*batch, queries, columns]`."""
        if not self.shares_heads:
            return layout.broadcast_to((*self.batch, self.queries, columns))
        *outer, key_heads, group = self.batch
        _, (*steps, head, row, column), offset = layout.broadcast_to(
            (*outer, key_heads * group, self.queries, columns)
        )
        strides = (*steps, head * group, head, row, column)
        return Layout((*self.batch, self.queries, columns), strides, offset)

    def per_key(self, layout: Layout) -> Layout:
        """The key's or the value's layout, as `[*batch, keys, width]`."""
        shape, strides, offset = layout
        if self.shares_heads:
            layout = Layout(
                (*shape[:-2], 1, *shape[-2:]), (*strides[:-2], 0, *strides[-2:]), offset
            )
        return layout.broadcast_to((*self.batch, *shape[-2:]))


@op(example={"query": _SQUARE, "key": _SQUARE, "value": _SQUARE, "is_causal": True}, dtypes=FLOATS)
def scaled_dot_product_attention(
    query: Operand,
    key: Operand,
    value: Operand,
    attn_mask: Condition | None = None,
    dropout_p: Scalar = 0.0,
    is_causal: Flag = False,
    scale: Scalar | None = None,
    enable_gqa: Flag = False,
    seed: Seed | None = None,
) -> Result:
    """`softmax(query @ key.mT * scale + attn_mask) @ value`, without holding all the scores.

    `query` is `[..., L, E]`, `key` is `[..., S, E]` and `value` is `[..., S, Ev]`. `scale` is
    `1 / sqrt(E)` by default. `attn_mask` broadcasts to `[..., L, S]`: a bool one is true where a
    query may attend, and a float one is added. With `is_causal`, query i sees keys 0 to i. A query
    that sees no key gives zeros. With `enable_gqa`, neighbouring heads of `query`, which are its
    dimension -3, share a head of `key` and `value`. With `dropout_p`, the weights
    pass through `dropout`, and all the scores are held.
    """
    check_same_dtype(query=query, key=key, value=value)
    check_probability("dropout_p", dropout_p)
    got = f"got query {list(query.shape)}, key {list(key.shape)}, value {list(value.shape)}"
    if min(query.ndim, key.ndim, value.ndim) < 2 + enable_gqa:
        raise ShapeError(f"each needs at least {2 + enable_gqa} dimensions; {got}")
    (queries, width), (keys, value_width) = query.shape[-2:], value.shape[-2:]
    if key.shape[-2:] != (keys, width):
        raise ShapeError(f"key must be [..., {keys}, {width}], to suit query and value; {got}")
    lead = 2 + enable_gqa
    shapes = {"query": query.shape, "key": key.shape, "value": value.shape}
    outer = batch = broadcast_shapes(**{name: each[:-lead] for name, each in shapes.items()})
    if enable_gqa:
        heads, key_heads = query.shape[-3], key.shape[-3]
        if not key_heads or heads % key_heads or value.shape[-3] != key_heads:
            raise ShapeError(f"key and value need equal heads, which divide the query's; {got}")
        outer, batch = (*outer, heads), (*outer, key_heads, heads // key_heads)
    if attn_mask is not None:
        _check_mask(attn_mask, query, (*outer, queries, keys), is_causal)
    if scale is not None and not abs(scale) < 1e38:
        raise ArgumentError(f"scale must be finite in float32; got {scale}")
    factor = max(width, 1) ** -0.5 if scale is None else float(scale)
    sizes = queries, keys, width, value_width
    attention = Attention(batch, enable_gqa, *sizes, factor, is_causal, dropout_p)
    if dropout_p:
        operands = {
            "query": query,
            "key": key,
            "value": value,
            "attn_mask": attn_mask,
            "seed": seed,
        }
        function = functools.partial(_with_dropout, attention, (*outer, queries, keys))
        return decomposed_call(scaled_dot_product_attention, function, operands, attention)
    depth = keys * (width + value_width + 16) // max(value_width, 1) + 1
    return Result(query.dtype, (*outer, queries, value_width), attention, depth)


scaled_dot_product_attention.draws = lambda arguments: bool(arguments.get("dropout_p"))


def _weights(params: Attention, query: Value, key: Value, attn_mask: Value | None) -> Value:
    """Each query's share of each key. `key` has a head for each of the query's."""
    scores = query @ key.mT * params.scale
    if params.is_causal:
        attn_mask = offsets(query, (params.queries, params.keys), (1, -1)) >= 0
    if attn_mask is not None:
        is_bool = attn_mask.dtype == bool_
        scores = attn_mask.where_cond(scores, -math.inf) if is_bool else scores + attn_mask
    # This also clears the NaN of a query that sees no key.
    return (scores == -math.inf).where_cond(0, scores.softmax(-1))


def _with_dropout(
    params: Attention,
    scores: Shape,
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None,
    seed: Value,
) -> Value:
    dtype, (query, key, value) = query.dtype, map(widened, (query, key, value))
    if params.shares_heads:
        key, value = (_repeat_heads(each, params.batch[-1]) for each in (key, value))
    weights = _weights(params, query, key, attn_mask).expand(scores)
    return (weights.dropout(params.dropout_p, seed=seed) @ value).to_dtype(dtype)


def _check_mask(mask: Operand, query: Operand, scores: Shape, is_causal: bool) -> None:
    if is_causal:
        raise ArgumentError("give either attn_mask or is_causal")
    if mask.dtype not in (bool_, float32, query.dtype):
        raise DTypeError(
            f"attn_mask must be bool, float32 or the query's dtype; got {NAMES[mask.dtype]}"
        )
    if broadcast_shapes(attn_mask=mask.shape, scores=scores) != scores:
        raise ShapeError(f"attn_mask {list(mask.shape)} does not broadcast to {list(scores)}")


@scaled_dot_product_attention.gradient()
def _attention_gradients(
    grad: Value,
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None,
    seed: Value | None,
    params: Attention,
    shapes: dict[str, Shape],
) -> dict[str, Value]:
    """It computes the attention weights again, and holds them all at once."""
    grad, query, key, value = map(widened, (grad, query, key, value))
    if params.shares_heads:
        key, value = (_repeat_heads(each, params.batch[-1]) for each in (key, value))
    weights = used = _weights(params, query, key, attn_mask)
    by_weight = grad @ value.mT
    if params.dropout_p:
        by_weight = by_weight.dropout(params.dropout_p, seed=seed)
        used = weights.expand(by_weight.shape).dropout(params.dropout_p, seed=seed)
    by_score = weights * (by_weight - (by_weight * weights).sum(-1, True))
    parts = {"key": by_score.mT @ query * params.scale, "value": used.mT @ grad}
    if params.shares_heads:
        for name, part in parts.items():
            grouped = part.view(*part.shape[:-3], *params.batch[-2:], *part.shape[-2:]).sum(-3)
            parts[name] = summed_to(grouped, shapes[name])
    return {**parts, "query": by_score @ key * params.scale, "attn_mask": by_score}


def _repeat_heads(x: Value, times: int) -> Value:
    return x.unsqueeze(-3).expand(*x.shape[:-2], times, *x.shape[-2:]).flatten(-4, -3)
