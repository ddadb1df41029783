"""Convolutions on tensor cores, and matrix products as their simplest case: see mma_conv.cu."""

import functools
import math
from typing import NamedTuple

from teletensor.spec.dtypes import float32
from teletensor.spec.layout import Layout
from teletensor.spec.ops.conv2d import Conv2dGeometry
from teletensor.spec.ops.matmul import as_matrices
from teletensor.spec.windows import Axis

from ....builder import Builder, Target
from ....dims import ceil_div, merged_dims
from ....fusion import Fusion
from ....launches import Tensor
from ...fast_paths import Describe
from ...functions import Function
from ...split_k import Split, cheapest_split
from ...structs import divisor, struct
from ..fused import apply_epilogue
from .epilogue import in_kernel
from .operands import (
    CHUNK_BYTES,
    OperandType,
    PackedAxis,
    PackedOperand,
    is_worth_packing,
    operand_type,
    pack,
    program,
)


class _Tile(NamedTuple):
    rows: int
    columns: int
    # The chunks in a stage.
    depth: int
    # So many blocks must fit a multiprocessor together, which bounds each thread's registers.
    blocks: int


_TILES = {
    "mma_128x128": _Tile(128, 128, 4, 2),
    "mma_64x128": _Tile(64, 128, 4, 3),
    "mma_64x64": _Tile(64, 64, 8, 3),
    "mma_32x128": _Tile(32, 128, 4, 4),
}
CONV_PATHS = tuple(_TILES)
# The height of a convolution that has only a width.
NO_AXIS = Axis(length=1, out_length=1, taps=1, stride=1, dilation=1, left=0)

_THREADS = 128
# The weights are packed with their rows, which stand for samples, side by side.
_ROWS_INNERMOST = (1, 2, 3, 4, 0)
# The estimates are rough, so this many of the cheapest tiles are timed on the GPU.
_TIMED_TILES = 3
# With fewer rows or columns, most of a tile would be empty.
_LEAST_LINES = 8
# A multiprocessor loads this many bytes from the L2 cache in a cycle, or stores this many sums.
_BYTES_PER_CYCLE, _STORES_PER_CYCLE = 40, 12
_START_CYCLES = 600


class _Product(NamedTuple):
    out: Tensor
    g: Conv2dGeometry
    weights: PackedOperand
    input: PackedOperand
    # A bias has an element for each output channel, or else for each position.
    biases: tuple[Tensor | None, Tensor | None]
    epilogue: Fusion | None

    @property
    def chunks(self) -> int:
        """The length of each sum."""
        return math.prod(self.weights.shape[2:])


def conv_paths(
    target: Target,
    out: Tensor,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    g: Conv2dGeometry,
    epilogue: Fusion | None,
) -> dict[str, Describe]:
    """The paths that suit a convolution. Its input and its weight have four dimensions."""
    sample, channel, *within = input.layout.strides
    row, *weight_steps = weight.layout.strides
    inputs = input, (sample, g.in_channels * channel, channel, *within)
    weights = weight, (row, g.out_channels * row, *weight_steps)
    return _paths(target, out, weights, inputs, (bias, None), g, epilogue)


def matmul_paths(
    target: Target,
    out: Tensor,
    left: Tensor,
    right: Tensor,
    bias: Tensor | None,
    epilogue: Fusion | None,
) -> dict[str, Describe]:
    """The paths that suit `left @ right + bias`, whose bias is one row. Samples become groups."""
    a, b = as_matrices(left.layout, right.layout)
    (*batch, rows, terms), columns = a.shape, b.shape[-1]
    if 0 in (*a.shape, columns):
        return {}
    # Samples that share their right factor may be just more rows.
    lines = (*batch, rows)
    steps = Layout.row_major(lines).strides, a.strides[:-1], (*b.strides[:-2], 0)
    dims = merged_dims(lines, *steps)
    if rows == 1 or len(dims) > 2:
        return {}
    (rows, _, row, _), (groups, _, left_group, right_group) = (*dims, (1, 0, 0, 0))[:2]
    positions = NO_AXIS._replace(length=columns, out_length=columns)
    g = Conv2dGeometry(1, groups, terms, rows, NO_AXIS, positions)
    weights = left, (row, left_group, a.strides[-1], 0, 0)
    inputs = right, (0, right_group, b.strides[-2], 0, b.strides[-1])
    return _paths(target, out, weights, inputs, (None, bias), g, epilogue)


def _paths(
    target: Target,
    out: Tensor,
    weights: tuple[Tensor, tuple[int, ...]],
    inputs: tuple[Tensor, tuple[int, ...]],
    biases: tuple[Tensor | None, Tensor | None],
    g: Conv2dGeometry,
    epilogue: Fusion | None,
) -> dict[str, Describe]:
    operand = operand_type(target, out.dtype)
    is_narrow = min(g.out_channels, g.positions) < _LEAST_LINES and target.algorithm is None
    if operand is None or is_narrow or 0 in inputs[0].shape:
        return {}
    channels = g.groups, g.in_channels, ceil_div(g.in_channels, operand.chunk_terms)
    down, across = (PackedAxis(each.taps, each.taps) for each in g.axes)
    packed_weights = PackedOperand(
        *weights, g.out_channels, *channels, down, across, _ROWS_INNERMOST
    )
    packed_input = PackedOperand(*inputs, g.batch, *channels, *map(_padded, g.axes))
    if not is_worth_packing(out, packed_weights, packed_input):
        return {}
    product = _Product(out, g, packed_weights, packed_input, biases, epilogue)
    splits = {name: _split(product, tile, target.processors) for name, tile in _TILES.items()}
    cheapest = sorted(splits, key=splits.__getitem__)[:_TIMED_TILES]
    return {
        name: functools.partial(_launch, product, operand, name, splits[name])
        for name in _TILES
        if name in cheapest or name == target.algorithm
    }


def _hop(axis: Axis) -> int:
    """No tap reads the elements between these steps, so they are not packed."""
    return math.gcd(axis.stride * (axis.out_length > 1), axis.dilation * (axis.taps > 1)) or 1


def _padded(axis: Axis) -> PackedAxis:
    reach, hop = (axis.out_length - 1) * axis.stride + axis.window - 1, _hop(axis)
    return PackedAxis(reach // hop + 1, axis.length, hop, axis.left)


def _tile_counts(g: Conv2dGeometry, tile: _Tile) -> tuple[int, int]:
    return ceil_div(g.out_channels, tile.rows), ceil_div(g.positions, tile.columns)


def _split(product: _Product, tile: _Tile, processors: int) -> Split:
    """Even the largest tile's loads take as long as its products, so they are the cost."""
    return cheapest_split(
        product.g.groups * math.prod(_tile_counts(product.g, tile)),
        ceil_div(product.chunks, tile.depth),
        processors,
        step_cycles=tile.depth * (tile.rows + tile.columns) * CHUNK_BYTES / _BYTES_PER_CYCLE,
        block_cycles=_START_CYCLES + tile.rows * tile.columns / _STORES_PER_CYCLE,
        result_bytes=product.out.layout.numel() * float32.itemsize,
    )


def _launch(product: _Product, operand: OperandType, name: str, split: Split, b: Builder) -> None:
    out, g, tile = product.out, product.g, _TILES[name]
    (h, w), channels, outputs = g.axes, g.groups * g.out_channels, out.layout.numel()
    plane, (down, across) = h.out_length * w.out_length, _tile_counts(g, tile)
    sample, group, chunk, *within = product.input.target_steps
    axes = [(axis, step, _hop(axis)) for axis, step in zip(g.axes, within, strict=True)]
    bias = product.biases[0] or product.biases[1]
    fields = struct(
        map(divisor, (down, across, plane, w.out_length, h.taps, w.taps, channels)),
        (g.out_channels, g.positions, product.chunks, split.steps * tile.depth, outputs),
        (group, sample, [step * (a.stride // hop) * (a.out_length > 1) for a, step, hop in axes]),
        (chunk, [step * (a.dilation // hop) * (a.taps > 1) for a, step, hop in axes]),
        bias.layout.strides[-1] if bias and bias.layout.numel() > 1 else 0,
    )
    epilogue = in_kernel(product.epilogue, out, (g.batch, channels, plane))
    sizes = {field.upper(): size for field, size in tile._asdict().items()}
    prefix = f"#define KERNEL {name}\n{epilogue.source}"
    code = program("mma_conv.cu", out.dtype, operand, prefix, **sizes)
    packed = pack(b, operand, product.weights, product.input, slack=tile.rows)
    partials = b.temporary(float32, (split.ranges, outputs)) if split.ranges > 1 else None
    b.launch(
        Function(code, name, _THREADS),
        (g.groups * down * across, split.ranges),
        (out, partials, *packed, *product.biases, *epilogue.pointers),
        *(fields, *epilogue.values),
    )
    if partials:
        b.launch(
            Function(code, "sum_ranges", _THREADS),
            (ceil_div(outputs, _THREADS),),
            (out, partials, *epilogue.pointers),
            *(fields, split.ranges, *epilogue.values),
        )
    apply_epilogue(b, out, epilogue.remaining)
