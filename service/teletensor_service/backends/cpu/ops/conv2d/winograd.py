"""Winograd's F(4 x 4, 3 x 3) for float32: a quarter of the multiplications.

The result is cut into *tiles*. Each tile's inputs, and the weights, are transformed to 36 *points*,
at each of which the sum over the channels is a plain matrix product.

The transforms mix neighbouring inputs and rely on them cancelling, which fails beside a NaN, an
infinity, a huge value or exact zeros. So a task marks the outputs that are not finite, or that are
small beside their tile's inputs, and the dense algorithm then computes those again.
"""

from teletensor.spec.dtypes import float32, int32
from teletensor.spec.ops.conv2d import Conv2dGeometry

from ....builder import Builder, zero
from ....dims import ceil_div
from ....fusion import Fusion
from ....launches import Tensor
from ...iterator import fusion_arguments
from ...native.pointers import lanes_of
from ..conv.lines import pitch_for
from . import dense
from .dense_tasks import PANEL_VECTORS
from .winograd_tasks import (
    MOST_CHANNELS,
    MOST_TASK_TILES,
    WinogradSizes,
    WinogradTasks,
    convolve_tiles,
)
from .winograd_transforms import POINTS, TAPS, TILE
from .winograd_weights import panel_size, prepare_panel

_WIDTH = PANEL_VECTORS * lanes_of(float32)
# The costs, in multiply-adds, of transforming one channel of a tile and one pair of channels'
# weights, and of the further launches.
_INPUT_COST, _OUTPUT_COST, _WEIGHT_COST, _START_COST = 700, 500, 500, 2**21
# A task's transformed inputs aim to stay in the second-level cache, unless that leaves so few tiles
# that reading the weights takes longer than using them.
_INPUT_BYTES, _MOST_INPUT_BYTES, _LEAST_TILES = 256 * 1024, 2 * 2**20, 32
_MOST_TASK_PRODUCTS = 2**26
_TASKS_PER_THREAD = 2


def _tiles(g: Conv2dGeometry) -> tuple[int, int]:
    return ceil_div(g.height.out_length, TILE), ceil_div(g.width.out_length, TILE)


def pays(g: Conv2dGeometry) -> bool:
    if g.groups > 1 or any((e.taps, e.stride, e.dilation) != (TAPS, 1, 1) for e in g.axes):
        return False
    (down, across), c_in, c_out = _tiles(g), g.in_channels, g.out_channels
    tile_cost = POINTS * c_in * c_out + _INPUT_COST * c_in + _OUTPUT_COST * c_out
    cost = g.batch * down * across * tile_cost + _WEIGHT_COST * c_in * c_out + _START_COST
    return c_in <= MOST_CHANNELS and c_out >= _WIDTH and cost < g.positions * g.terms * c_out


def convolve(
    b: Builder,
    out: Tensor,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    g: Conv2dGeometry,
    epilogue: Fusion | None,
) -> None:
    (h, w), (down, across) = g.axes, _tiles(g)
    whole = g._replace(
        height=h._replace(out_length=down * TILE), width=w._replace(out_length=across * TILE)
    )
    padded = dense.padded_channels_last(b, input, whole)
    sample, _, row, column = padded.layout.strides
    sizes = g.batch, g.in_channels, g.out_channels, h.out_length, w.out_length
    n = WinogradSizes(*sizes, down, across, sample, row, column)
    s = _share_out(n, b.target.processors, dense.cell_size(g, b.target.processors))
    tasks = ceil_div(n.batch * down, s.rows) * ceil_div(across, s.columns) * s.splits
    panels, size = ceil_div(g.out_channels, _WIDTH), panel_size(g.in_channels, _WIDTH)
    packed = b.packed(weight, panels * size, _prepare_for_winograd)
    # If no two tasks use the same panel, each prepares its own, and uses it while it is cached.
    is_unshared = tasks == s.splits
    prepared = b.temporary(float32, ((tasks if is_unshared else panels) * size,))
    if not is_unshared:
        _prepare_for_winograd(b, prepared, weight, unless=packed)
    marks = b.copy(b.temporary(int32, (ceil_div(g.positions, s.cell),)), zero(int32))
    weights = prepared, packed, weight if is_unshared else None, bias and b.row_major(bias)
    pointers = out, padded, *weights, marks, *fusion_arguments(b, epilogue, out)
    b.launch(convolve_tiles[float32], tasks, pointers, *n, *s, *weight.layout.strides)
    dense.convolve_padded(b, out, (padded, weight, None, bias, marks), g, epilogue)


def _prepare_for_winograd(
    b: Builder, prepared: Tensor, weight: Tensor, unless: Tensor | None = None
) -> None:
    (c_out, c_in, _, _), pointers = weight.shape, (prepared, weight, unless)
    values = c_in, c_out, *weight.layout.strides
    b.launch(prepare_panel[float32], ceil_div(c_out, _WIDTH), pointers, *values)


def _share_out(n: WinogradSizes, threads: int, cell: int) -> WinogradTasks:
    tile_step = pitch_for(n.in_channels, float32.itemsize)
    tile_bytes = POINTS * tile_step * float32.itemsize
    most = min(max(_INPUT_BYTES // tile_bytes, _LEAST_TILES), _MOST_INPUT_BYTES // tile_bytes)
    most = min(most, MOST_TASK_TILES)
    columns = dense.evened(n.across, most)
    rows = dense.evened(n.batch * n.down, most // columns)
    areas, tiles = ceil_div(n.batch * n.down, rows) * ceil_div(n.across, columns), rows * columns
    products = POINTS * tiles * n.in_channels * n.out_channels
    # Each split transforms the inputs again. So where the threads can share the areas evenly, each
    # gets just one task.
    per_thread = _TASKS_PER_THREAD if threads % areas and threads > 1 else 1
    wanted = ceil_div(per_thread * threads, areas)
    # Each task has a whole panel, so that its check of the outputs is not left to chance.
    most_splits = max(ceil_div(n.out_channels, _WIDTH) // 2, 1)
    splits = min(max(wanted, ceil_div(products, _MOST_TASK_PRODUCTS)), most_splits)
    point_step = pitch_for(tiles * tile_step, float32.itemsize)
    return WinogradTasks(rows, columns, splits, tile_step, point_step, cell)
