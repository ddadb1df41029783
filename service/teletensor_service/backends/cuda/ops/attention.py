"""Scaled dot-product attention. The choices here have not been tuned on a GPU."""

import math

from teletensor.spec.dtypes import FLOATS, float32, float64
from teletensor.spec.layout import Layout
from teletensor.spec.ops import attention as ops

from ...builder import Builder
from ...dims import ceil_div
from ...launches import Tensor
from ..dtypes import COMPUTE_DTYPES
from ..factors import batch_walk, factor, transposed, zero_unused_strides
from ..functions import Function, programs
from ..structs import DTYPE_NUMBERS, divisor, struct
from ..thread_groups import BLOCK_THREADS, BLOCKS_PER_PROCESSOR, split_terms
from .registry import KERNELS

_PROGRAMS = programs("attention.cu", FLOATS, COMPUTE_DTYPES.__getitem__)
# The side of a tile, as in attention.cu.
_SIDES = {float32: 64, float64: 32}
_ALGORITHMS = ("query_tiles", "each_query")
# With no more queries than this, most of a tile would be empty.
_MOST_SINGLE_QUERIES = 6
_TILES_PER_PROCESSOR = 2


@KERNELS.register(ops.scaled_dot_product_attention, algorithms=lambda dtype: _ALGORITHMS)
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
    program, side = _PROGRAMS[out.dtype], _SIDES[COMPUTE_DTYPES[out.dtype]]
    algorithm = b.target.narrowed(_ALGORITHMS)[-1 if a.queries <= _MOST_SINGLE_QUERIES else 0]
    if algorithm == "each_query":
        down, threads, per_processor = a.queries, BLOCK_THREADS, BLOCKS_PER_PROCESSOR
    else:
        down, threads, per_processor = (
            ceil_div(a.queries, side),
            (side // 4) ** 2,
            _TILES_PER_PROCESSOR,
        )
    across = ceil_div(a.value_width, side)
    blocks = math.prod(a.batch) * down * across
    # The keys are split into ranges only to fill the GPU, which bounds the ranges' memory.
    seen = min(a.keys, a.queries) if a.is_causal else a.keys
    ranges, size = split_terms(seen, per_processor * b.target.processors // blocks, side)
    queries = a.per_query(query.layout, a.width)
    keys, values = a.per_key(key.layout), a.per_key(value.layout)
    masks = a.per_query(mask.layout if mask else Layout((), ()), a.keys)
    fields = struct(
        batch_walk(queries, keys, values, masks),
        map(factor, (queries, keys, transposed(values))),
        (*zero_unused_strides(masks).strides[-2:], a.width, a.is_causal, ranges, size),
        (DTYPE_NUMBERS[out.dtype], DTYPE_NUMBERS[(mask or out).dtype]),
        (divisor(down), divisor(across)),
    )
    outputs, columns, partials = out.layout.numel(), a.value_width, None
    if ranges > 1:
        partials = b.temporary(program.dtype, (outputs // columns, ranges, columns + 2))
    pointers = out, partials, query, key, value, mask
    b.launch(Function(program, algorithm, threads), (blocks, ranges), pointers, fields, a.scale)
    if partials:
        merge = Function(program, "merge_ranges", BLOCK_THREADS)
        sizes = outputs, columns, ranges, DTYPE_NUMBERS[out.dtype]
        b.launch(merge, (ceil_div(outputs, BLOCK_THREADS),), (out, partials), *sizes)
