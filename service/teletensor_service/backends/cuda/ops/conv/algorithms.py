"""Choosing conv1d's algorithm, and how its terms are split into ranges: see conv.cuh.

Costs are in cycles of one multiprocessor. They come from counting instructions, and have not been
tuned on a GPU.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from teletensor.spec.dtypes import Array
from teletensor.spec.ops.conv import ConvGeometry

from ....dims import ceil_div
from ...structs import MOST_32_BIT_COUNT, divisor, struct


class DenseTile(NamedTuple):
    rows: int
    columns: int
    threads: int
    # The share of the kernel's instructions that are multiply-adds.
    efficiency: float


# These kernels are in conv.cu. Only those in GENERAL exist for every dtype, with 64-bit indices.
_TILES = {
    "dense_128x128": DenseTile(128, 128, 256, 0.80),
    "dense_64x128": DenseTile(64, 128, 128, 0.77),
    "dense_64x64": DenseTile(64, 64, 128, 0.70),
    "dense_16x128": DenseTile(16, 128, 128, 0.55),
    "dense_general": DenseTile(32, 64, 128, 0.40),
}
# The number of instructions that each of these spends on one product.
_DEPTHWISE = {"depthwise_32bit": 8, "depthwise_general": 14}
# The threads that share a tile of one line in each of these, and the taps in a chunk.
_WINDOWS = {"depthwise_window": (32, 32), "filter": (128, 256)}
GENERAL = ("dense_general", "depthwise_general", "filter")
ALGORITHMS = (*_TILES, *_DEPTHWISE, *_WINDOWS)

_DENSE_DEPTH = 8
_DEPTHWISE_THREADS, _DEPTHWISE_POSITIONS = 256, 4
_WINDOW_THREADS, _WINDOW_POSITIONS = 128, 12
_WARP, _INSTRUCTIONS_PER_CYCLE = 32, 128
# With this many warps on it, a multiprocessor runs at half its rate.
_HALF_RATE_WARPS = 3
# A longer float32 sum would drift toward the error that the ops promise to stay within.
_MOST_PRODUCTS_PER_RANGE = 2**14
# Slices of partial sums only serve to fill the GPU, which also bounds their memory.
_MOST_SLICED_BLOCKS_PER_PROCESSOR = 8
_LAUNCH_CYCLES = 6000
_BYTES_PER_CYCLE = 16


class ConvStrides(NamedTuple):
    """The input's strides, and the bias's."""

    sample: int
    channel: int
    element: int
    bias: int


class _Workload(NamedTuple):
    """What one algorithm makes of a convolution. conv.cuh's `Grid` explains the fields."""

    blocks: int
    threads: int
    terms: int
    # The instructions that all a block's threads run for each term, and those that they run once.
    per_term: float
    per_block: float
    across: int
    down: int = 1
    lane_bits: int = 0
    # A range is a multiple of this many terms.
    depth: int = 1
    products_per_term: int = 1


class ConvLaunch(NamedTuple):
    algorithm: str
    blocks: int
    threads: int
    slices: int
    # The first term of each launch.
    launch_terms: range
    conv: Array
    grid: Array


def choose_launch(
    g: ConvGeometry, steps: ConvStrides, algorithms: tuple[str, ...], processors: int
) -> ConvLaunch:
    """The cheapest launch among `algorithms`, or a general one if none of them can do the job."""
    outputs = g.batch * g.groups * g.out_channels * g.out_length
    usable = [each for each in algorithms if _can_run(each, g, steps, outputs)]
    choices = [
        (_cycles(work, slices, outputs, processors), algorithm, work, slices)
        for algorithm in usable or GENERAL[:2]
        for work in [_work(algorithm, g)]
        for slices in _slice_counts(work, processors)
    ]
    _, algorithm, work, slices = min(choices)
    range_terms = min(
        ceil_div(work.terms, slices * work.depth) * work.depth,
        _MOST_PRODUCTS_PER_RANGE // work.products_per_term,
    )
    slices = min(slices, ceil_div(work.terms, range_terms))
    divided = map(divisor, (g.groups, g.out_channels, g.out_length, g.taps, g.stride))
    return ConvLaunch(
        algorithm,
        work.blocks,
        work.threads,
        slices,
        range(0, work.terms, slices * range_terms),
        struct(divided, g.batch, g.in_channels, g.length, g.dilation, g.left, steps),
        struct(divisor(work.across), divisor(work.down), work.lane_bits, work.terms, range_terms),
    )


def _can_run(algorithm: str, g: ConvGeometry, steps: ConvStrides, outputs: int) -> bool:
    if algorithm in _WINDOWS and (g.dilation > 1 or g.stride > g.taps):
        return False
    if algorithm in GENERAL:
        return True
    sizes = g.batch, g.groups * g.in_channels, g.length
    span = sum(size * abs(step) for size, step in zip(sizes, steps, strict=False))
    padded = max(g.left + g.length, g.out_length * g.stride + g.taps * g.dilation)
    weights = g.groups * g.out_channels * g.in_channels * g.taps
    return max(span, padded, weights, outputs) <= MOST_32_BIT_COUNT


def _work(algorithm: str, g: ConvGeometry) -> _Workload:
    terms, lines = g.in_channels * g.taps, g.batch * g.groups * g.out_channels
    if tile := _TILES.get(algorithm):
        across = ceil_div(g.batch * g.out_length, tile.columns)
        down, sums = ceil_div(g.out_channels, tile.rows), tile.rows * tile.columns
        costs = sums / tile.efficiency, 8 * sums + 200 * tile.threads
        blocks = g.groups * across * down
        return _Workload(blocks, tile.threads, terms, *costs, across, down, depth=_DENSE_DEPTH)
    if algorithm in _DEPTHWISE:
        lane_bits = (min(ceil_div(g.out_length, _DEPTHWISE_POSITIONS), _WARP) - 1).bit_length()
        across = ceil_div(g.out_length, _DEPTHWISE_POSITIONS << lane_bits) << lane_bits
        threads, blocks = _DEPTHWISE_THREADS, ceil_div(lines * across, _DEPTHWISE_THREADS)
        costs = threads * _DEPTHWISE_POSITIONS * _DEPTHWISE[algorithm], 120 * threads
        return _Workload(blocks, threads, terms, *costs, across, lane_bits=lane_bits)
    (lanes, chunk), threads = _WINDOWS[algorithm], _WINDOW_THREADS
    phase_taps, across = (
        ceil_div(g.taps, g.stride),
        ceil_div(g.out_length, lanes * _WINDOW_POSITIONS),
    )
    chunks, sums = ceil_div(phase_taps, chunk), threads * _WINDOW_POSITIONS
    # Each term loads its inputs, which takes twice the instructions with 64-bit offsets.
    costs = sums * (1.15 * phase_taps / chunks + (24 if algorithm in GENERAL else 12)), 16 * sums
    blocks, terms = ceil_div(lines * across * lanes, threads), g.in_channels * g.stride * chunks
    return _Workload(blocks, threads, terms, *costs, across, chunks, products_per_term=chunk)


def _slice_counts(work: _Workload, processors: int) -> Iterator[int]:
    room = _MOST_SLICED_BLOCKS_PER_PROCESSOR * processors // work.blocks
    most = max(min(room, ceil_div(work.terms, work.depth)), 1)
    return (count for count in (1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 256) if count <= most)


def _cycles(work: _Workload, slices: int, outputs: int, processors: int) -> float:
    blocks = ceil_div(work.blocks * slices, processors)
    terms = math.ceil(work.terms / slices / work.depth) * work.depth
    warps = blocks * work.threads / _WARP
    rate = _INSTRUCTIONS_PER_CYCLE * warps / (warps + _HALF_RATE_WARPS)
    # Each partial sum is written, and read again.
    summing = _LAUNCH_CYCLES + 8 * slices * outputs / (processors * _BYTES_PER_CYCLE)
    return blocks * (terms * work.per_term + work.per_block) / rate + (slices > 1) * summing
