"""Scaled dot-product attention. The choices here have not been tuned on a GPU."""

import functools
import math
from typing import NamedTuple

from teletensor.spec.dtypes import Array, DType, float32, float64
from teletensor.spec.layout import Layout
from teletensor.spec.ops import matmul as ops

from ..dims import ceil_div
from .compiler import Program
from .dtypes import HOLDERS
from .factors import factor, samples, swapped, tamed
from .gpu import DeviceView, address
from .registry import KERNELS, Context
from .structs import DTYPE_NUMBERS, divisor, struct
from .teams import BLOCK_THREADS, BLOCKS_PER_PROCESSOR, split_terms

# As in attention.cu.
_SIDES = {float32: 64, float64: 32}
ALGORITHMS = ("query_tiles", "each_query")
# Up to here, most of a tile would be empty.
_MOST_SINGLE_QUERIES = 6
_TILES_PER_PROCESSOR = 2


class Plan(NamedTuple):
    algorithm: str
    # Blocks, and ranges of keys. Ranges only serve to fill the GPU, which bounds their memory.
    grid: tuple[int, int]
    threads: int
    struct: Array


@functools.lru_cache(maxsize=1024)
def plan(
    a: ops.Attention,
    layouts: tuple[Layout, ...],
    dtypes: tuple[DType, DType],
    algorithms: tuple[str, ...],
    processors: int,
) -> Plan:
    query, mask = a.per_query(layouts[0], a.width), a.per_query(layouts[3], a.keys)
    key, value, side = a.per_key(layouts[1]), a.per_key(layouts[2]), _SIDES[HOLDERS[dtypes[0]]]
    algorithm = algorithms[-1 if a.queries <= _MOST_SINGLE_QUERIES else 0]
    if algorithm == "each_query":
        down, threads, room = a.queries, BLOCK_THREADS, BLOCKS_PER_PROCESSOR
    else:
        down, threads, room = ceil_div(a.queries, side), (side // 4) ** 2, _TILES_PER_PROCESSOR
    across = ceil_div(a.value_width, side)
    blocks = math.prod(a.batch) * down * across
    seen = min(a.keys, a.queries) if a.is_causal else a.keys
    ranges, size = split_terms(seen, room * processors // blocks, side)
    fields = (
        samples(query, key, value, mask),
        map(factor, (query, key, swapped(value))),
        (*tamed(mask).strides[-2:], a.width, a.is_causal, ranges, size),
        [DTYPE_NUMBERS[each] for each in dtypes],
        (divisor(down), divisor(across)),
    )
    return Plan(algorithm, (blocks, ranges), threads, struct(*fields))


@KERNELS.register(ops.scaled_dot_product_attention)
class Attention:
    def __init__(self, context: Context, dtype: DType) -> None:
        self._gpu, program = context.gpu, Program("attention.cu", HOLDERS[dtype])
        # Those that it chooses from. The self-test narrows them, to check each.
        self.algorithms: tuple[str, ...] = ALGORITHMS
        self._launches = {each: self._gpu.function(program, each) for each in ALGORITHMS}
        self._merge = self._gpu.function(program, "merge_ranges")

    def __call__(
        self,
        out: DeviceView,
        query: DeviceView,
        key: DeviceView,
        value: DeviceView,
        mask: DeviceView | None,
        a: ops.Attention,
    ) -> None:
        if 0 in out.shape:
            return
        operands, outputs, columns = (query, key, value, mask), out.layout.numel(), a.value_width
        layouts = tuple(each.layout if each else Layout((), ()) for each in operands)
        dtypes = out.dtype, (mask or out).dtype
        chosen = plan(a, layouts, dtypes, self.algorithms, self._gpu.processors)
        ranges, partials = chosen.grid[1], None
        if ranges > 1:
            count = outputs // columns * ranges * (columns + 2)
            partials = self._gpu.allocate(HOLDERS[out.dtype], count).pointer
        pointers = address(out), partials, *(each and address(each) for each in operands)
        launch = self._launches[chosen.algorithm]
        launch(chosen.grid, chosen.threads, *pointers, chosen.struct, a.scale)
        if partials is not None:
            sizes = outputs, columns, ranges, DTYPE_NUMBERS[out.dtype]
            blocks = (ceil_div(outputs, BLOCK_THREADS),)
            self._merge(blocks, BLOCK_THREADS, address(out), partials, *sizes)
