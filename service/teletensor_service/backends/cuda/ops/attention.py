"""Scaled dot-product attention. The choices here have not been tuned on a GPU."""

import functools
import math

from teletensor.spec.dtypes import FLOATS, float32, float64
from teletensor.spec.layout import Layout
from teletensor.spec.ops import attention as ops

from ...builder import Builder
from ...dims import ceil_div
from ...fusion import Fusion
from ...launches import Tensor
from ..compiler import FAST_DTYPES
from ..dtypes import COMPUTE_DTYPES
from ..factors import batch_walk, factor, transposed, zero_unused_strides
from ..fast_paths import choose
from ..functions import Function, programs
from ..split_k import cheapest_split
from ..structs import DTYPE_NUMBERS, divisor, struct
from ..thread_groups import BLOCK_THREADS, BLOCKS_PER_PROCESSOR, split_terms
from .fused import apply_epilogue
from .registry import KERNELS
from .tensor_cores import ATTENTION_PATHS, attention_paths

_PROGRAMS = programs("attention.cu", FLOATS, COMPUTE_DTYPES.__getitem__)
# The side of a tile, as in attention.cu.
_SIDES = {float32: 64, float64: 32}
_ALGORITHMS = ("query_tiles", "each_query")
# With no more queries than this, most of a tile would be empty.
_MOST_SINGLE_QUERIES = 6
# A multiprocessor does this many of a tile's multiply-adds in a cycle, and starts a block in these.
_PRODUCTS_PER_CYCLE, _BLOCK_CYCLES = 64, 1000
# Tensor cores round the scores, and a scale far above the usual one magnifies that error.
_MOST_USUAL_SCALE = 4


@KERNELS.register(
    ops.scaled_dot_product_attention,
    algorithms=lambda dtype: _ALGORITHMS + ATTENTION_PATHS * (dtype in FAST_DTYPES),
    epilogue_dtypes=FAST_DTYPES,
)
def attention(
    b: Builder,
    out: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    seed: Tensor | None,
    a: ops.Attention,
    epilogue: Fusion | None = None,
) -> None:
    def plain(b: Builder) -> None:
        _plain(b, out, query, key, value, mask, a)
        apply_epilogue(b, out, epilogue)

    operands, fast = (query, key, value, mask), {}
    # For a few queries, packing the keys would take longer than the whole plain kernel.
    if a.queries > _MOST_SINGLE_QUERIES or b.target.algorithm in ATTENTION_PATHS:
        merge = functools.partial(_merge_ranges, out)
        fast = attention_paths(b.target, out, operands, a, epilogue, merge)
    choose(
        b,
        "attention",
        sizes=(math.prod(a.batch), a.queries, a.keys, a.width + a.value_width),
        tensors=(out, *operands, *(epilogue.operands if epilogue else ())),
        plain=plain,
        fast=fast,
        variant=(a.is_causal, a.shares_heads, mask is not None),
        amplifies_rounding=epilogue is not None or a.scale * a.width**0.5 > _MOST_USUAL_SCALE,
    )


def _plain(
    b: Builder,
    out: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    a: ops.Attention,
) -> None:
    program, side = _PROGRAMS[out.dtype], _SIDES[COMPUTE_DTYPES[out.dtype]]
    algorithm = b.target.narrowed(_ALGORITHMS)[-1 if a.queries <= _MOST_SINGLE_QUERIES else 0]
    is_tiled, across = algorithm == "query_tiles", ceil_div(a.value_width, side)
    down = ceil_div(a.queries, side) if is_tiled else a.queries
    blocks, processors = math.prod(a.batch) * down * across, b.target.processors
    # The keys are split into ranges only to fill the GPU, which bounds the ranges' memory.
    seen = min(a.keys, a.queries) if a.is_causal else a.keys
    if is_tiled:
        _, ranges, tiles = cheapest_split(
            *(blocks, ceil_div(seen, side), processors),
            step_cycles=side * side * (a.width + side) / _PRODUCTS_PER_CYCLE,
            block_cycles=_BLOCK_CYCLES,
            result_bytes=out.layout.numel() * program.dtype.itemsize,
        )
        threads, size = (side // 4) ** 2, tiles * side
    else:
        threads = BLOCK_THREADS
        ranges, size = split_terms(seen, BLOCKS_PER_PROCESSOR * processors // blocks, side)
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
        _merge_ranges(out, b, partials)


def _merge_ranges(out: Tensor, b: Builder, partials: Tensor) -> None:
    outputs, (_, ranges, _) = out.layout.numel(), partials.shape
    merge = Function(_PROGRAMS[out.dtype], "merge_ranges", BLOCK_THREADS)
    sizes = outputs, partials.shape[-1] - 2, ranges, DTYPE_NUMBERS[out.dtype]
    b.launch(merge, (ceil_div(outputs, BLOCK_THREADS),), (out, partials), *sizes)
