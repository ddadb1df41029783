"""conv1d: choosing the algorithm, and describing its launches."""

from typing import Any

import numpy as np

from teletensor.spec.dtypes import DType, float32, float64, int32, is_float
from teletensor.spec.ops import conv as ops
from teletensor.spec.ops.conv import ConvGeometry

from ....builder import Builder, strided, zero
from ....dims import BITS, ceil_div
from ....fusion import Fusion
from ....launches import Tensor
from ...iterator import fusion_arguments, map_elements
from ..registry import KERNELS, halves_in_float32
from . import direct_plan, dots, overlap_save, winograd_plan
from .direct import convolve_directly
from .direct_plan import DirectPlan
from .lines import ConvStrides
from .winograd import WEIGHT_TASK_ROWS, convolve_by_winograd, prepare_weights
from .winograd_plan import Slab, WinogradPlan
from .winograd_transforms import OUTPUTS

# Zero in every dtype.
_ZERO = np.zeros(8, np.uint8)
# Winograd's further launches, in vector multiply-adds.
_WINOGRAD_START_COST = 300_000
_REPAIR_TASKS_PER_THREAD = 8
_REPAIRED_PRODUCTS_PER_TASK = 2**25


def choose(g: ConvGeometry, dtype: DType, threads: int) -> tuple[DirectPlan, WinogradPlan | None]:
    """The direct plan, and Winograd's if that is cheaper."""
    direct = direct_plan.plan(g, dtype, threads)
    fast = winograd_plan.plan(g, threads) if dtype == float32 else None
    return direct, fast if fast and fast.cost + _WINOGRAD_START_COST < direct.cost else None


@KERNELS.register(ops.conv1d, epilogue_dtypes=(float32, float64))
@halves_in_float32
def conv1d(
    b: Builder,
    out: Tensor,
    input: Tensor,
    kernel: Tensor,
    bias: Tensor | None,
    g: ConvGeometry,
    epilogue: Fusion | None = None,
) -> None:
    # Sums that wrap have the same bits, signed or not.
    dtype = out.dtype if is_float(out.dtype) else BITS[out.dtype.itemsize]
    kernel, threads = b.row_major(kernel), b.target.processors
    sample, channel, element = (0, *input.layout.strides)[-3:]
    steps = ConvStrides(sample, channel, element, bias.layout.strides[0] if bias else 0)
    tensors: tuple[Any, ...] = out, input, bias or _ZERO, _ZERO
    if dots.suits(g):
        tasks, task_rows = dots.share_out(g, threads)
        b.launch(dots.convolve_by_dots[dtype], tasks, (*tensors, kernel), task_rows, *steps, *g)
        if epilogue is not None:
            map_elements(b, out, epilogue)
        return
    direct, fast = choose(g, out.dtype, threads)
    blocks = overlap_save.plan(g, (fast or direct).cost) if dtype == float32 else None
    fused = fusion_arguments(b, None if blocks else epilogue, out)
    tensors += (_residual(out, epilogue),)
    tasks, marks, cells_per_task, cell_width = direct.tasks, None, 0, direct.tiling.width
    if blocks is not None:
        # The direct algorithm then only repairs the cells that the FFT has marked.
        marks = _cleared_marks(b, g.groups * g.batch * ceil_div(g.out_length, cell_width))
        overlap_save.convolve(b, tensors[:3], kernel, marks, cell_width, steps, g, blocks)
        cell_products = cell_width * g.out_channels * g.in_channels * g.taps
        cells_per_task = ceil_div(_REPAIRED_PRODUCTS_PER_TASK, cell_products)
        tasks = ceil_div(marks.shape[0], cells_per_task)
    elif fast is not None:
        # The direct algorithm then only repairs the cells that Winograd's has marked.
        marks = _by_winograd(b, tensors, kernel, fused, steps, g, fast, cell_width)
        cells_per_task = ceil_div(marks.shape[0], _REPAIR_TASKS_PER_THREAD * threads)
        tasks = ceil_div(marks.shape[0], cells_per_task)
    pointers = *tensors, kernel, direct.offsets, marks, *fused
    sizes = *steps, *g, *direct.lines, *direct.tiling
    tile = direct.tiling.blocks * cell_width // direct.tiling.tiles
    lookahead = 0 if cells_per_task else _lookahead(tile, steps, g, threads)
    b.launch(convolve_directly[dtype], tasks, pointers, cells_per_task, lookahead, *sizes)
    if blocks is not None and epilogue is not None:
        map_elements(b, out, epilogue)


def _residual(out: Tensor, epilogue: Fusion | None) -> Tensor | None:
    """An operand of the epilogue that is laid out as the result, and so is worth fetching early."""
    for each in epilogue.operands if epilogue else ():
        is_alike = each.dtype == out.dtype and each.layout.numel() == out.layout.numel()
        if is_alike and each.layout.is_row_major() and each.storage is not out.storage:
            return each
    return None


def _lookahead(tile_positions: int, steps: ConvStrides, g: ConvGeometry, threads: int) -> int:
    """Elements from a tile's input to the one that its thread will probably read next, or 0.

    Tiles are claimed in order, so while the threads keep pace each skips those of the others.
    """
    distance = threads * tile_positions
    return distance if g.groups == g.stride == steps.element == 1 and distance < g.length else 0


def _by_winograd(
    b: Builder,
    tensors: tuple[object, ...],
    kernel: Tensor,
    epilogue: tuple[object, ...],
    steps: ConvStrides,
    g: ConvGeometry,
    plan: WinogradPlan,
    cell_width: int,
) -> Tensor:
    """Returns a mark for each cell of the result, which is set if that cannot be trusted."""
    t, slab_rows = plan.tiling, plan.slab_groups * ceil_div(g.out_channels, plan.row_slabs)
    slab_size = (t.chunk_taps + OUTPUTS - 1) * slab_rows * t.weight_pitch
    slabs, weights = [*winograd_plan.slabs(g, plan)], b.temporary(float32, (slab_size,))

    def prepare(b: Builder, target: Tensor, kernel: Tensor, slab: Slab, unless: Any) -> None:
        tasks, sizes = ceil_div(slab.groups * slab.rows, WEIGHT_TASK_ROWS), (*g, *plan.lines, *t)
        b.launch(prepare_weights[float32], tasks, (target, kernel, unless), *sizes, *slab)

    def pack_for_winograd(b: Builder, packed: Tensor, kernel: Tensor, *how: int) -> None:
        for number, slab in enumerate(slabs):
            prepare(b, strided(packed, [(slab_size, 1)], number * slab_size), kernel, slab, None)

    how = g.groups, plan.lines.period, t.chunk_taps, plan.slab_groups, plan.row_slabs
    packed = b.packed(kernel, len(slabs) * slab_size, pack_for_winograd, *how)
    marks = _cleared_marks(b, g.groups * g.batch * ceil_div(g.out_length, cell_width))
    pointers = *tensors, weights, packed, winograd_plan.offsets(g, plan), marks, *epilogue
    lookahead = _lookahead(t.tile_positions, steps, g, b.target.processors)
    for number, slab in enumerate(slabs):
        prepare(b, weights, kernel, slab, packed)
        tasks, sizes = slab.groups * slab.splits * t.tiles, (*steps, *g, *plan.lines, *t, *slab)
        values = number * slab_size, cell_width, lookahead, *sizes
        b.launch(convolve_by_winograd[float32], tasks, pointers, *values)
    return marks


def _cleared_marks(b: Builder, cells: int) -> Tensor:
    return b.copy(b.temporary(int32, (cells,)), zero(int32))
