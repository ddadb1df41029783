"""Attention with an online softmax, a chunk of keys at a time.

Each query keeps its peak score so far, and the sum of its weights relative to that. When a chunk
raises the peak, the query's weighted sum of values is scaled down to match.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from teletensor.spec.dtypes import Array, DType, bool_, float32, int64, uint8
from teletensor.spec.layout import Layout
from teletensor.spec.ops import attention as ops
from teletensor.spec.ops.attention import Attention

from ...builder import Builder, layout_of
from ...dims import ceil_div, merged_dims
from ...launches import Tensor
from ..native.compiler import native
from ..native.pointers import Pointer, Words, as_float, lane_count, lanes_of
from ..native.tasks import float_word, task_function
from .conv.registers import BLOCK_ROWS, BLOCK_VECTORS
from .normalize import exponentiate, rescale, row_max
from .products import MOST_UNPACKED_ROWS, add_dots, add_rows, fill_run, multiply_panels, pack_panels
from .registry import KERNELS, halves_in_float32

Bytes = Annotated[Pointer, uint8]

NO_MASK, BOOL_MASK, ADDED_MASK = range(3)
# A chunk's packed keys and values stay in the second-level cache.
_CHUNK_BYTES, _MOST_CHUNK_KEYS = 200 * 1024, 384
_LEAST_TASK_QUERIES, _MOST_TASK_QUERIES = 8 * BLOCK_ROWS, 1024
_TASKS_PER_THREAD = 6
# A job pauses only between tasks, so one does about this many products at most. More keys than
# that allows take several launches, each of which goes on from the last one's peaks and sums.
_MOST_PRODUCTS, _MOST_LAUNCHES = 2**27, 4096
# A score's exponential takes as long as this many products, and each of those with no panels as 4.
_SCORE_PRODUCTS, _SLOW_PRODUCT = 32, 4


class AttentionTiling(NamedTuple):
    queries: int
    keys: int
    width: int
    value_width: int
    is_causal: int
    scale: int
    # The steps from one row to the next. Along a row, all but the mask's elements are neighbours.
    query_row: int
    key_row: int
    value_row: int
    mask_row: int
    mask_column: int
    # The number of batch dimensions. Each has a row in the table: its size, and four strides.
    rank: int
    task_queries: int
    chunk_keys: int
    is_packed: int


@KERNELS.register(ops.scaled_dot_product_attention)
@halves_in_float32
def scaled_dot_product_attention(
    b: Builder,
    out: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    seed: Tensor | None,
    a: Attention,
) -> None:
    query, key, value = (
        each if each.layout.strides[-1] == 1 else b.row_major(each) for each in (query, key, value)
    )
    kind = NO_MASK if mask is None else BOOL_MASK if mask.dtype == bool_ else ADDED_MASK
    if mask is not None and kind == ADDED_MASK:
        mask = b.cast(mask, out.dtype)
    layouts = query.layout, key.layout, value.layout, layout_of(mask)
    tasks, dims, tiling = _tiling(a, out.dtype, b.target.processors, *layouts)
    keys = max(min(a.keys, a.queries) if a.is_causal else a.keys, 1)
    span = _launch_keys(keys, tiling)
    carried = b.temporary(out.dtype, (tasks, 2, tiling.task_queries)) if span < keys else None
    pointers = out, query, key, value, mask, mask, dims, carried
    for first in range(0, keys, span):
        end = first + span if first + span < keys else a.keys
        b.launch(attend[out.dtype], tasks, pointers, kind, first, end, *tiling)


def _launch_keys(keys: int, p: AttentionTiling) -> int:
    per_key = min(p.task_queries, p.queries) * _key_products(p.width, p.value_width, p.is_packed)
    if per_key * keys <= 2 * _MOST_PRODUCTS:
        return keys
    wanted = max(_MOST_PRODUCTS // per_key, keys // _MOST_LAUNCHES)
    return max(wanted // p.chunk_keys, 1) * p.chunk_keys


def _key_products(width: int, value_width: int, is_packed: int) -> int:
    """What one key costs one query."""
    return (width + value_width) * (1 if is_packed else _SLOW_PRODUCT) + _SCORE_PRODUCTS


def _tiling(
    a: Attention,
    dtype: DType,
    threads: int,
    query: Layout,
    key: Layout,
    value: Layout,
    mask: Layout | None,
) -> tuple[int, Array, AttentionTiling]:
    mask = a.per_query(mask or Layout((), ()), a.keys)
    views = a.per_query(query, a.width), a.per_key(key), a.per_key(value), mask
    order = Layout.row_major(a.batch)
    dims = merged_dims(a.batch, order.strides, *(each.strides[:-2] for each in views))
    panel = BLOCK_VECTORS * lanes_of(dtype)
    room = _CHUNK_BYTES // ((a.width + a.value_width + panel) * dtype.itemsize)
    is_packed = a.queries > MOST_UNPACKED_ROWS and room >= panel
    chunk_keys = min(room, _MOST_CHUNK_KEYS) // panel * panel if is_packed else _MOST_CHUNK_KEYS
    splits = ceil_div(_TASKS_PER_THREAD * threads, order.numel())
    wanted = min(max(ceil_div(a.queries, splits), _LEAST_TASK_QUERIES), _MOST_TASK_QUERIES)
    if not is_packed:
        per_query = chunk_keys * _key_products(a.width, a.value_width, False)
        wanted = min(wanted, ceil_div(_MOST_PRODUCTS, per_query))
    task_queries = ceil_div(wanted, BLOCK_ROWS) * BLOCK_ROWS
    sizes = a.queries, a.keys, a.width, a.value_width, a.is_causal, float_word(a.scale)
    query_row, key_row, value_row, mask_row = (each.strides[-2] for each in views)
    steps = query_row, key_row, value_row, mask_row, views[-1].strides[-1]
    table = np.array([(size, *strides) for size, _, *strides in dims], int64)
    tiling = AttentionTiling(*sizes, *steps, len(dims), task_queries, chunk_keys, is_packed)
    return order.numel() * ceil_div(a.queries, task_queries), table, tiling


@task_function(float32)
def attend(
    task: int,
    scratch: Pointer,
    out: Pointer,
    query: Pointer,
    key: Pointer,
    value: Pointer,
    added: Pointer,
    allowed: Bytes,
    dims: Words,
    carried: Pointer,
    mask_kind: int,
    first_key: int,
    end_key: int,
    p: AttentionTiling,
) -> None:
    splits = -(-p.queries // p.task_queries)
    first, rest, mask_at = task % splits * p.task_queries, task // splits, 0
    count = min(p.task_queries, p.queries - first)
    out = out + (rest * p.queries + first) * p.value_width
    for number in range(p.rank):
        dim = dims + 5 * number
        at, rest = rest % dim[0], rest // dim[0]
        query, key, value = query + at * dim[1], key + at * dim[2], value + at * dim[3]
        mask_at += at * dim[4]

    scores = scratch
    zeros = scores + BLOCK_ROWS * p.chunk_keys
    stage = zeros + p.chunk_keys
    keys = stage + BLOCK_ROWS * BLOCK_VECTORS * lane_count(out)
    panel = BLOCK_VECTORS * lane_count(out)
    values = keys + p.is_packed * p.chunk_keys * p.width
    peaks = values + p.is_packed * p.chunk_keys * (p.value_width + panel)
    if first_key or end_key < p.keys:
        peaks = carried + 2 * task * p.task_queries
    weight_sums = peaks + p.task_queries
    fill_run(zeros, 0.0, p.chunk_keys)
    if not first_key:
        fill_run(peaks, -math.inf, count)
        fill_run(weight_sums, 0.0, count)
        fill_run(out, 0.0, count * p.value_width)

    end, block = (
        min(end_key, first + count) if p.is_causal else end_key,
        BLOCK_ROWS if p.is_packed else 1,
    )
    for start in range(first_key, end, p.chunk_keys):
        size = min(p.chunk_keys, end - start)
        own_keys, own_values = key + start * p.key_row, value + start * p.value_row
        if p.is_packed:
            pack_panels(keys, (own_keys, 1, p.key_row), p.width, size)
            rescale(keys, keys, (size + -size % panel) * p.width, 0.0, as_float(p.scale), 0.0)
            pack_panels(values, (own_values, p.value_row, 1), size, p.value_width)
        for row in range(max(start - first, 0) if p.is_causal else 0, count, block):
            rows, own_query = min(block, count - row), query + (first + row) * p.query_row
            gathered = (out + row * p.value_width, p.value_width)
            if p.is_packed:
                left, sizes = (own_query, p.query_row), (rows, p.width, size)
                multiply_panels((scores, p.chunk_keys), (zeros, 0), left, keys, sizes, stage)
            else:
                fill_run(scores, 0.0, size)
                add_dots(scores, own_query, (own_keys, p.key_row), size, p.width)
                rescale(scores, scores, size, 0.0, as_float(p.scale), 0.0)
            for r in range(row, row + rows):
                own = scores + (r - row) * p.chunk_keys
                at = mask_at + (first + r) * p.mask_row + start * p.mask_column
                if mask_kind != NO_MASK:
                    _mask(own, size, added + at, allowed + at, mask_kind, p.mask_column)
                if p.is_causal:
                    seen = min(first + r - start + 1, size)
                    fill_run(own + seen, -math.inf, size - seen)
                _weigh(
                    own, size, peaks + r, weight_sums + r, out + r * p.value_width, p.value_width
                )
            if p.is_packed:
                left, sizes = (scores, p.chunk_keys), (rows, size, p.value_width)
                multiply_panels(gathered, gathered, left, values, sizes, stage)
            else:
                add_rows(gathered[0], scores, (own_values, p.value_row), size, p.value_width)
    for r in range(count if end_key == p.keys else 0):
        own, factor = out + r * p.value_width, 1 / weight_sums[r] if weight_sums[r] != 0 else 0.0
        rescale(own, own, p.value_width, 0.0, factor, 0.0)


@native
def _mask(scores: Pointer, size: int, added: Pointer, allowed: Bytes, kind: int, step: int) -> None:
    if kind == ADDED_MASK:
        for i in range(size):
            scores[i] += added[i * step]
    else:
        for i in range(size):
            scores[i] += 0.0 if allowed[i * step] else -math.inf


@native
def _weigh(
    scores: Pointer, size: int, peak: Pointer, weight_sum: Pointer, gathered: Pointer, width: int
) -> None:
    """Turn one query's scores into weights."""
    before, now = peak[0], max(row_max(scores, size), peak[0])
    if now > before:
        factor = math.exp(before - now)
        peak[0], weight_sum[0] = now, weight_sum[0] * factor
        rescale(gathered, gathered, width, 0.0, factor, 0.0)
    weight_sum[0] += exponentiate(scores, scores, size, now if now > -math.inf else 0.0)
