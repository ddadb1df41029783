"""Max pooling: choosing what lies along the vectors, and describing the launch."""

from typing import Any

from teletensor.spec.dtypes import float32
from teletensor.spec.ops import max_pool as ops
from teletensor.spec.windows import Axis

from ....builder import Builder
from ....dims import ceil_div
from ....launches import Tensor
from ....widening import comparing_dtype
from ..interleaved import band_rows, bundle_size, bundled, count_bands
from ..registry import KERNELS
from .tasks import MOST_ROW_TAPS, PoolTiling, pool_along_rows, pool_bundles, pool_each_window

_TASK_TAPS = 2**18
# Vectors lie along rows with this many windows, or with this few if they cannot along channels.
_WIDE_ROW, _LEAST_ROW = 64, 3


@KERNELS.register(ops.max_pool2d, ops.adaptive_max_pool2d)
def max_pool(b: Builder, out: Tensor, *others: Any) -> None:
    *indices, input, (height, width, is_adaptive) = others
    dtype, axes = comparing_dtype(out.dtype), [e.without_unused_steps() for e in (height, width)]
    wide = out if dtype == out.dtype else b.temporary(dtype, out.shape)
    _pool(b, wide, indices[0] if indices else None, b.cast(input, dtype), int(is_adaptive), *axes)
    if wide is not out:
        b.copy(out, wide)


def _pool(
    b: Builder,
    out: Tensor,
    indices: Tensor | None,
    input: Tensor,
    is_adaptive: int,
    h: Axis,
    w: Axis,
) -> None:
    dtype, taps, all_rows = out.dtype, h.taps * w.taps, out.layout.numel() // w.out_length
    # Each further dtype with vectors would take seconds to compile.
    is_regular = not is_adaptive and taps <= MOST_ROW_TAPS
    suits_rows = dtype == float32 and is_regular and w.out_length >= _LEAST_ROW
    prefers_rows = suits_rows and w.out_length >= _WIDE_ROW and input.layout.strides[-3] != 1
    # Adaptive windows may start one row further apart than their `stride`.
    stride, pitch = h.stride + is_adaptive, max(w.length, w.out_length)
    rows = band_rows(dtype, pitch, h.out_length, stride, h.window) if dtype == float32 else 0
    if rows and not prefers_rows and 2 * all_rows >= h.out_length * bundle_size(dtype):
        read_rows = (rows - 1) * stride + h.window
        input, s = bundled(b, input, h.out_length, rows, read_rows, joins_samples=True)
        bands, pointers = count_bands(s, dtype), (out, indices, input)
        values = bands, is_adaptive, *s, *h, *w
        b.launch(pool_bundles[dtype], ceil_div(bands, s.per_task), pointers, *values)
        return
    columns = min(w.out_length, ceil_div(_TASK_TAPS, taps))
    t = PoolTiling(all_rows, ceil_div(_TASK_TAPS, taps * columns), columns)
    tasks = ceil_div(all_rows, t.rows) * ceil_div(w.out_length, columns)
    pointers = out, indices, b.row_major(input)
    if suits_rows:
        b.launch(pool_along_rows[dtype], tasks, pointers, *t, *h, *w)
    else:
        b.launch(pool_each_window[dtype], tasks, pointers, is_adaptive, *t, *h, *w)
