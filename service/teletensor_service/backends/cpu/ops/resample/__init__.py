"""A pass of resampling, over a row-major tensor seen as `[outer, length, inner]`."""

from teletensor.spec.ops import resample as ops

from ....builder import Builder
from ....dims import around, ceil_div
from ....launches import Tensor
from ....widening import in_wide_dtype
from ...native.tasks import float_word
from ..registry import KERNELS
from .lines import resample_lines
from .tiles import MOST_ENTRIES, ResampleTiling, resample_tiles
from .weights import is_nearest

_TASK_PRODUCTS, _LEAST_TASK_INNER, _MOST_TASK_INNER = 2**19, 64, 4096
# With fewer lines, a list of weights does not pay for itself.
_LEAST_LISTED_LINES = 8
_LINE_TASK_PRODUCTS, _MOST_LINE_TARGETS = 2**17, 2**12


@KERNELS.register(ops.resize_dim, ops.pool_dim)
@in_wide_dtype
def resample(b: Builder, out: Tensor, input: Tensor, r: ops.Resampling) -> None:
    (outer, targets, inner), w = around(out.shape, r.dim), r.windows
    depth = w.out_length * min(w.taps, w.length) // targets + 1
    pointers, windows = (out, b.row_major(input)), (float_word(r.step), float_word(r.centre), *w)
    if inner == 1 and not r.is_transposed and (outer < _LEAST_LISTED_LINES or is_nearest(w)):
        task_targets = min(targets, _MOST_LINE_TARGETS, ceil_div(_LINE_TASK_PRODUCTS, depth))
        task_outer = ceil_div(_LINE_TASK_PRODUCTS, depth * task_targets)
        tasks = ceil_div(outer, task_outer) * ceil_div(targets, task_targets)
        sizes = outer, task_outer, task_targets
        b.launch(resample_lines[out.dtype], tasks, pointers, *sizes, *windows)
        return
    task_inner = min(inner, _MOST_TASK_INNER, max(_TASK_PRODUCTS // depth, _LEAST_TASK_INNER))
    task_targets = min(targets, MOST_ENTRIES, ceil_div(_TASK_PRODUCTS, depth * task_inner))
    task_outer = ceil_div(_TASK_PRODUCTS, depth * task_inner * task_targets)
    tasks = ceil_div(outer, task_outer) * ceil_div(targets, task_targets)
    tiles = ResampleTiling(
        outer, targets, input.shape[r.dim], inner, task_outer, task_targets, task_inner
    )
    values = int(r.is_transposed), *windows, *tiles
    b.launch(resample_tiles[out.dtype], tasks * ceil_div(inner, task_inner), pointers, *values)
