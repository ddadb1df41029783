"""matmul and linear, by plain kernels, cuBLASLt or tensor cores. Nothing here is tuned on a GPU."""

import math
from typing import NamedTuple

from teletensor.spec.dtypes import FLOATS, NUMBERS, Array, DType, is_float, uint32, uint64
from teletensor.spec.layout import Layout, View
from teletensor.spec.ops import matmul as ops

from ...builder import Builder
from ...dims import BITS, ceil_div
from ...fusion import Fusion
from ...launches import Tensor
from ..compiler import FAST_DTYPES, Program
from ..cublaslt import CUBLASLT, parse_epilogue, product_paths
from ..factors import batch_walk, factor, transposed
from ..fast_paths import choose, is_small
from ..functions import Function, programs
from ..split_k import Split, cheapest_split
from ..structs import divisor, struct
from ..thread_groups import BLOCK_THREADS, BLOCKS_PER_PROCESSOR, choose_groups, split_terms
from .fused import apply_epilogue
from .registry import KERNELS
from .tensor_cores import CONV_PATHS, matmul_paths

# Sums that wrap have the same bits, signed or not. Narrow integers are cast to 64 bits.
_PROGRAMS = programs("matmul.cu", NUMBERS, lambda dtype: dtype if is_float(dtype) else uint64)
# These sizes are those of the kernels in matmul.cu.
_SIDES = {"tiles_128": 128, "tiles_64": 64}
_ROWS_AT_ONCE = 4
GENERAL = ("tiles_64", "few_rows")
ALGORITHMS = ("tiles_128", *GENERAL)

# With no more rows or columns than this, most of a tile would be empty.
_MOST_FEW_ROWS = 12
# Estimates for one multiprocessor: its multiply-adds in a cycle, and what a block costs besides.
_PRODUCTS_PER_CYCLE, _BLOCK_CYCLES = {"tiles_128": 102, "tiles_64": 90}, 1000
# A shorter range would not repay the second launch.
_LEAST_RANGE_TERMS, _LEAST_RANGE_ROUNDS = 128, 4
# A longer float32 sum would drift toward the error that the ops promise to stay within.
_MOST_TERMS_PER_THREAD = 2**14


class MatmulLaunch(NamedTuple):
    algorithm: str
    # The number of blocks, and that of the ranges of terms.
    grid: tuple[int, int]
    # Whether the kernel computes the transpose, from the factors in the other order.
    is_swapped: bool
    struct: Array


def _tiled_split(algorithm: str, count: int, m: int, n: int, terms: int, processors: int) -> Split:
    side = _SIDES[algorithm]
    return cheapest_split(
        count * ceil_div(m, side) * ceil_div(n, side),
        ceil_div(terms, _LEAST_RANGE_TERMS),
        processors,
        step_cycles=side * side * _LEAST_RANGE_TERMS / _PRODUCTS_PER_CYCLE[algorithm],
        block_cycles=_BLOCK_CYCLES,
        result_bytes=count * m * n * uint32.itemsize,
    )


def _choose(
    count: int, m: int, n: int, terms: int, algorithms: tuple[str, ...], processors: int
) -> tuple[str, Split | None]:
    """The algorithm, and how to split its sums if it has tiles."""
    tiled = [each for each in algorithms if each in _SIDES]
    if not tiled or (min(m, n) <= _MOST_FEW_ROWS and "few_rows" in algorithms):
        return "few_rows", None
    # With fewer large tiles than multiprocessors, there are too few threads to hide any latency.
    if "tiles_64" in tiled and count * ceil_div(m, 128) * ceil_div(n, 128) < processors:
        tiled = ["tiles_64"]
    split, best = min((_tiled_split(each, count, m, n, terms, processors), each) for each in tiled)
    return best, split


def choose_launch(
    left: Layout, right: Layout, bias_step: int, algorithms: tuple[str, ...], processors: int
) -> MatmulLaunch:
    left, right = ops.as_matrices(left, right)
    (*batch, m, terms), n, right = left.shape, right.shape[-1], transposed(right)
    count, out_steps, bias_steps = math.prod(batch), (n, 1), (0, bias_step)
    algorithm, split = _choose(count, m, n, terms, algorithms, processors)
    if is_swapped := algorithm == "few_rows" and n < m:
        left, right, m, n, out_steps, bias_steps = right, left, n, m, (1, n), (bias_step, 0)
    groups = choose_groups(count * n, terms, factor(right).is_along_terms, processors)
    if split:
        down, across = ceil_div(m, _SIDES[algorithm]), ceil_div(n, _SIDES[algorithm])
        threads_per_sum, filling, multiple = 1, split.ranges, _LEAST_RANGE_TERMS
    else:
        down, across = ceil_div(m, _ROWS_AT_ONCE), ceil_div(n, groups.per_block)
        threads_per_sum, multiple = 1 << groups.log2_size, _LEAST_RANGE_ROUNDS * groups.round_terms
        filling = BLOCKS_PER_PROCESSOR * processors // (count * down * across)
    blocks = count * down * across
    wanted = max(filling, ceil_div(terms, threads_per_sum * _MOST_TERMS_PER_THREAD))
    ranges, size = split_terms(terms, wanted, multiple)
    fields = batch_walk(left, right), factor(left), factor(right), out_steps, bias_steps
    sizes = terms, size, count * m * n, divisor(down), divisor(across), groups
    return MatmulLaunch(algorithm, (blocks, ranges), is_swapped, struct(fields, sizes))


def _kernels(dtype: DType) -> tuple[str, ...]:
    return ALGORITHMS if dtype in FAST_DTYPES else GENERAL


def _algorithms(dtype: DType) -> tuple[str, ...]:
    tensor_cores = CONV_PATHS[:1] * (dtype in FAST_DTYPES)
    return _kernels(dtype) + (CUBLASLT,) * is_float(dtype) + tensor_cores


def sum_partials(b: Builder, program: Program, out: Tensor, partials: Tensor) -> None:
    """The second launch of a split-K sum. `partials` has a row of outputs for each range."""
    ranges, outputs = partials.shape
    function = Function(program, "sum_partials", BLOCK_THREADS)
    b.launch(function, (ceil_div(outputs, BLOCK_THREADS),), (out, partials), outputs, ranges)


def _launch(b: Builder, out: Tensor, left: Tensor, right: Tensor, bias: Tensor | None) -> None:
    program, outputs = _PROGRAMS[out.dtype], out.layout.numel()
    dtype = out.dtype if program.dtype.itemsize == out.dtype.itemsize else uint64
    left, right, bias = b.cast(left, dtype), b.cast(right, dtype), bias and b.cast(bias, dtype)
    bias_step = bias.layout.strides[0] if bias and bias.layout.numel() > 1 else 0
    algorithms = b.target.narrowed(_kernels(out.dtype))
    chosen = choose_launch(left.layout, right.layout, bias_step, algorithms, b.target.processors)
    result = out if out.dtype == dtype else b.temporary(dtype, out.shape)
    ranges, partials = chosen.grid[1], None
    if ranges > 1:
        partials = b.temporary(BITS[max(dtype.itemsize, uint32.itemsize)], (ranges, outputs))
    pointers = result, partials, *((right, left) if chosen.is_swapped else (left, right)), bias
    function = Function(program, chosen.algorithm, BLOCK_THREADS)
    b.launch(function, chosen.grid, pointers, chosen.struct)
    if partials:
        sum_partials(b, program, result, partials)
    if result is not out:
        b.copy(out, result)


def _multiply(
    b: Builder,
    out: Tensor,
    left: Tensor,
    right: Tensor,
    bias: Tensor | None,
    epilogue: Fusion | None,
) -> None:
    def plain(b: Builder) -> None:
        _launch(b, out, left, right, bias)
        apply_epilogue(b, out, epilogue)

    target = b.target
    if is_small(target, out.layout.numel() * left.shape[-1]):
        plain(b)
        return
    parsed, by_library = epilogue and parse_epilogue(epilogue, out, 1 if bias else 2), {}
    if CUBLASLT not in target.disabled_paths and target.algorithm not in CONV_PATHS:
        addends, has_gelu = parsed or ((), False)
        by_library = product_paths(target, out, left, right, bias, *addends, has_gelu=has_gelu)
    if by_library and epilogue and not parsed:
        _multiply(b, out, left, right, bias, None)
        apply_epilogue(b, out, epilogue)
        return
    left_layout, right_layout = ops.as_matrices(left.layout, right.layout)
    *batch, m, terms = left_layout.shape
    choose(
        b,
        "matmul",
        sizes=(math.prod(batch), m, right_layout.shape[-1], terms),
        tensors=(out, left, right, bias, *(epilogue.operands if epilogue else ())),
        plain=plain,
        # Our tensor-core kernels pack both factors at each call, which the library need not do.
        fast=by_library or matmul_paths(target, out, left, right, bias, epilogue),
        amplifies_rounding=bool(epilogue and not parsed),
    )


@KERNELS.register(ops.matmul, algorithms=_algorithms, epilogue_dtypes=FLOATS)
def matmul(
    b: Builder,
    out: Tensor,
    input: Tensor,
    other: Tensor,
    params: None,
    epilogue: Fusion | None = None,
) -> None:
    _multiply(b, out, input, other, None, epilogue)


@KERNELS.register(ops.linear, algorithms=_algorithms, epilogue_dtypes=FLOATS)
def linear(
    b: Builder,
    out: Tensor,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    params: None,
    epilogue: Fusion | None = None,
) -> None:
    layout = transposed(weight.layout) if weight.ndim == 2 else weight.layout
    _multiply(b, out, input, View(weight.dtype, layout, weight.storage), bias, epilogue)
