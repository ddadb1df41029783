"""Attention, with its cache of keys and values, and rotary position embedding."""

import functools
import math
from typing import Literal

from teletensor.spec.composite import created
from teletensor.spec.dtypes import bool_
from teletensor.spec.errors import ArgumentError, ShapeError
from teletensor.spec.gradients import widened
from teletensor.spec.value import Value

from .registry import operator


def _by_head(name: str, x: Value, heads: int) -> Value:
    """As `[batch, heads, length, width]`."""
    if x.ndim == 4:
        return x
    if x.ndim != 3 or heads < 1:
        raise ShapeError(
            f"{name} needs 4 dimensions, or 3 and a number of heads; got {list(x.shape)}"
        )
    return x.unflatten(2, (heads, x.shape[2] // heads)).transpose(1, 2)


def _as_given(x: Value, rank: int) -> Value:
    return x.transpose(1, 2).flatten(2) if rank == 3 else x


@operator("Attention")
def attention(
    q: Value,
    k: Value,
    v: Value,
    attn_mask: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    nonpad_kv_seqlen: Value | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    q_num_heads: int = 0,
    qk_matmul_output_mode: Literal[0, 1, 2, 3] = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: Literal[1, 10, 11, 16] = 1,
    output_count: int,
) -> list[Value]:
    """Whatever `softmax_precision` is, softmax is in float32, or in float64 for such inputs."""
    rank, dtype, past = q.ndim, q.dtype, 0
    q, k = _by_head("Q", q, q_num_heads), _by_head("K", k, kv_num_heads)
    v = _by_head("V", v, kv_num_heads)
    if (past_key is None) != (past_value is None):
        raise ArgumentError("past_key and past_value go together")
    if past_key is not None and past_value is not None:
        past, k, v = past_key.size(2), k.cat([past_key, k], 2), v.cat([past_value, v], 2)
    queries, keys = q.shape[2], k.shape[2]
    # How far before and after its own position a query sees. Below zero, there is no bound.
    before, after = left_window_size, 0 if is_causal else right_window_size
    is_fused = softcap <= 0 and output_count < 4
    is_triangle = (before, after, past) == (-1, 0, 0) and attn_mask is nonpad_kv_seqlen is None
    if is_triangle := is_triangle and is_fused:
        after = -1
    mask = _joined(attn_mask, _visible(queries, keys, past, nonpad_kv_seqlen, before, after), keys)
    if is_fused:
        mask = mask if mask is None or mask.dtype == bool_ else mask.to_dtype(dtype)
        shares_heads = q.shape[1] != k.shape[1]
        y = q.scaled_dot_product_attention(
            k, v.to_dtype(dtype), mask, is_causal=is_triangle, scale=scale, enable_gqa=shares_heads
        )
        return [_as_given(y, rank), k, v]
    y, stages = _in_stages(widened(q), widened(k), widened(v), mask, scale, softcap)
    return [_as_given(y.to_dtype(dtype), rank), k, v, stages[qk_matmul_output_mode].to_dtype(dtype)]


def _visible(
    queries: int, keys: int, past: int, lengths: Value | None, before: int, after: int
) -> list[Value]:
    """Conditions for a query to see a key, by their positions. `lengths` count the real keys."""
    # A bound that hides no key needs no mask, as when one new token follows the cache.
    if lengths is None and before < 0 and not 0 <= after < keys - 1 - past:
        return []
    key, query = created("arange", start=keys), created("arange", start=queries)[:, None]
    if lengths is None:
        conditions, query = [], query + past
    else:
        lengths = lengths.reshape(lengths.numel(), 1, 1, 1)
        conditions, query = [key < lengths], query + (lengths - queries)
    if before >= 0:
        conditions.append(query - key <= before)
    if after >= 0:
        conditions.append(key - query <= after)
    return conditions


def _joined(mask: Value | None, conditions: list[Value], keys: int) -> Value | None:
    """One mask, which is bool unless the given one has numbers to add."""
    if mask is not None:
        hidden = False if mask.dtype == bool_ else -math.inf
        if (missing := keys - mask.size(-1)) > 0:
            mask = mask.pad((0, missing), value=float(hidden))
        if mask.dtype != bool_:
            return functools.reduce(lambda m, seen: seen.where_cond(m, hidden), conditions, mask)
        conditions = [mask, *conditions]
    return functools.reduce(Value.__and__, conditions) if conditions else None


def _in_stages(
    q: Value, k: Value, v: Value, mask: Value | None, scale: float | None, softcap: float
) -> tuple[Value, list[Value]]:
    """The result, and the scores: raw, capped, masked, and after softmax."""
    groups = k.shape[1], q.shape[1] // max(k.shape[1], 1)
    scale = max(q.shape[3], 1) ** -0.5 if scale is None else scale
    masked = capped = raw = (q.unflatten(1, groups) @ k.unsqueeze(2).mT).flatten(1, 2) * scale
    if softcap > 0:
        masked = capped = (raw / softcap).tanh() * softcap
    if mask is not None:
        mask = mask.expand(raw.shape)
        masked = mask.where_cond(capped, -math.inf) if mask.dtype == bool_ else capped + mask
    # This also clears the NaN of a query that sees no key.
    weights = (masked == -math.inf).where_cond(0, masked.softmax(-1))
    y = weights.to_dtype(v.dtype).unflatten(1, groups) @ v.unsqueeze(2)
    return y.flatten(1, 2), [raw, capped, masked, weights]


@operator("RotaryEmbedding")
def rotary_embedding(
    x: Value,
    cos: Value,
    sin: Value,
    position_ids: Value | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Value:
    heads = _by_head("X", x, num_heads)
    half = (turned := rotary_embedding_dim or heads.shape[3]) // 2
    if position_ids is not None:
        cos, sin = position_ids.embedding(cos), position_ids.embedding(sin)
    cos, sin = (each.expand(len(x), heads.shape[2], half).unsqueeze(1) for each in (cos, sin))
    # The dimension that has the two coordinates of each pair.
    pair, shape = (4, (half, 2)) if interleaved else (3, (2, half))
    a, b = widened(heads.narrow(3, 0, turned)).unflatten(3, shape).unbind(pair)
    y = x.stack([a * cos - b * sin, a * sin + b * cos], pair).flatten(3).to_dtype(x.dtype)
    return _as_given(y if turned == heads.shape[3] else x.cat([y, heads[..., turned:]], 3), x.ndim)
