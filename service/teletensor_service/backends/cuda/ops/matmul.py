"""matmul and linear. The choices here have not been tuned on a GPU."""

import functools
import math
from typing import NamedTuple

from teletensor.spec.dtypes import Array, DType, is_float, uint32, uint64
from teletensor.spec.layout import Layout, View
from teletensor.spec.ops import matmul as ops

from ..dims import BITS, ceil_div
from .compiler import FAST_DTYPES, Program
from .copy import Casts
from .factors import factor, samples, swapped
from .gpu import DeviceView, address
from .registry import KERNELS, Context
from .structs import divisor, struct
from .teams import BLOCK_THREADS, BLOCKS_PER_PROCESSOR, choose_teams, split_terms

# As in matmul.cu.
_SIDES = {"tiles_128": 128, "tiles_64": 64}
_ROWS_AT_ONCE = 4
GENERAL = ("tiles_64", "few_rows")
ALGORITHMS = ("tiles_128", *GENERAL)

# Up to here, most of a tile would be empty.
_MOST_FEW_ROWS = 12
_TILES_PER_PROCESSOR = 2
# A shorter range would not repay the second launch.
_LEAST_RANGE_TERMS, _LEAST_RANGE_ROUNDS = 128, 4
# A longer float32 sum would drift toward the error that the ops promise to stay within.
_MOST_TERMS_PER_THREAD = 2**14


class Plan(NamedTuple):
    algorithm: str
    # Blocks, and ranges of terms.
    grid: tuple[int, int]
    # Whether the kernel computes the transpose, from the factors in the other order.
    is_swapped: bool
    struct: Array


def _choose(count: int, m: int, n: int, algorithms: tuple[str, ...], processors: int) -> str:
    if min(m, n) <= _MOST_FEW_ROWS:
        best = "few_rows"
    else:
        is_large = min(m, n) > 64 and count * ceil_div(m, 128) * ceil_div(n, 128) >= processors
        best = "tiles_128" if is_large else "tiles_64"
    return best if best in algorithms else algorithms[0]


@functools.lru_cache(maxsize=1024)
def plan(
    left: Layout, right: Layout, bias_step: int, algorithms: tuple[str, ...], processors: int
) -> Plan:
    left, right = ops.as_matrices(left, right)
    (*batch, m, terms), n, right = left.shape, right.shape[-1], swapped(right)
    count, out_steps, bias_steps = math.prod(batch), (n, 1), (0, bias_step)
    algorithm = _choose(count, m, n, algorithms, processors)
    if is_swapped := algorithm == "few_rows" and n < m:
        left, right, m, n, out_steps, bias_steps = right, left, n, m, (1, n), (bias_step, 0)
    teams = choose_teams(count * n, terms, factor(right).is_along_terms, processors)
    if side := _SIDES.get(algorithm):
        down, across, sharers = ceil_div(m, side), ceil_div(n, side), 1
        room, grain = _TILES_PER_PROCESSOR, _LEAST_RANGE_TERMS
    else:
        down, across = ceil_div(m, _ROWS_AT_ONCE), ceil_div(n, teams.per_block)
        sharers = 1 << teams.size_bits
        room, grain = BLOCKS_PER_PROCESSOR, _LEAST_RANGE_ROUNDS * teams.round_terms
    blocks = count * down * across
    wanted = max(room * processors // blocks, ceil_div(terms, sharers * _MOST_TERMS_PER_THREAD))
    ranges, size = split_terms(terms, wanted, grain)
    fields = samples(left, right), factor(left), factor(right), out_steps, bias_steps
    sizes = terms, size, count * m * n, divisor(down), divisor(across), teams
    return Plan(algorithm, (blocks, ranges), is_swapped, struct(fields, sizes))


class _Product:
    def __init__(self, context: Context, dtype: DType) -> None:
        self._context, self._casts = context, Casts(context)
        # Sums that wrap have the same bits, signed or not. Narrow integers are cast to 64 bits.
        program = Program("matmul.cu", dtype if is_float(dtype) else uint64)
        self._dtype = dtype if program.dtype.itemsize == dtype.itemsize else uint64
        self._sum_bits = BITS[max(self._dtype.itemsize, uint32.itemsize)]
        # Those that it chooses from. The self-test narrows them, to check each.
        self.algorithms: tuple[str, ...] = ALGORITHMS if dtype in FAST_DTYPES else GENERAL
        self._launches = {each: context.gpu.function(program, each) for each in self.algorithms}
        self._finish = context.gpu.function(program, "finish")

    def _multiply(
        self, out: DeviceView, left: DeviceView, right: DeviceView, bias: DeviceView | None
    ) -> None:
        if 0 in out.shape:
            return
        context, dtype, outputs = self._context, self._dtype, out.layout.numel()
        left, right = self._casts.to(dtype, left), self._casts.to(dtype, right)
        bias = bias and self._casts.to(dtype, bias)
        bias_step = bias.layout.strides[0] if bias and bias.layout.numel() > 1 else 0
        chosen = plan(left.layout, right.layout, bias_step, self.algorithms, context.gpu.processors)
        result = out if out.dtype == dtype else context.empty(dtype, out.shape)
        ranges, partials = chosen.grid[1], None
        if ranges > 1:
            partials = context.gpu.allocate(self._sum_bits, ranges * outputs).pointer
        factors = map(address, (right, left) if chosen.is_swapped else (left, right))
        pointers = address(result), partials, *factors, bias and address(bias)
        self._launches[chosen.algorithm](chosen.grid, BLOCK_THREADS, *pointers, chosen.struct)
        if partials is not None:
            blocks = (ceil_div(outputs, BLOCK_THREADS),)
            self._finish(blocks, BLOCK_THREADS, address(result), partials, outputs, ranges)
        if result is not out:
            self._casts.into(out, result)


@KERNELS.register(ops.matmul)
class Matmul(_Product):
    def __call__(self, out: DeviceView, input: DeviceView, other: DeviceView, params: None) -> None:
        self._multiply(out, input, other, None)


@KERNELS.register(ops.linear)
class Linear(_Product):
    def __call__(
        self,
        out: DeviceView,
        input: DeviceView,
        weight: DeviceView,
        bias: DeviceView | None,
        params: None,
    ) -> None:
        layout = swapped(weight.layout) if weight.ndim == 2 else weight.layout
        self._multiply(out, input, View(weight.dtype, layout, weight.storage), bias)
