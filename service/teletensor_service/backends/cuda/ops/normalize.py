"""softmax, log_softmax and layer_norm."""

import functools

from teletensor.spec.dtypes import Array, DType, float32, float64
from teletensor.spec.layout import Layout
from teletensor.spec.ops import normalize as ops

from ..dims import ceil_div, merged_dims
from .compiler import Program
from .copy import Casts, Copy
from .gpu import DeviceView, address
from .registry import KERNELS, Context
from .structs import DTYPE_NUMBERS, struct
from .teams import BLOCK_THREADS, choose_teams
from .walks import walk_fields


def _program(dtype: DType) -> Program:
    return Program("normalize.cu", float64 if dtype == float64 else float32)


@functools.lru_cache(maxsize=1024)
def _plan(
    input: Layout, dim: int, out_dtype: DType, input_dtype: DType, processors: int
) -> tuple[tuple[int], Array]:
    shape, strides = input.shape or (1,), input.strides or (0,)
    out_strides, length = Layout.row_major(shape).strides, shape[dim]
    starts = merged_dims((*shape[:dim], 1, *shape[dim + 1 :]), out_strides, strides)
    rows = input.numel() // length
    teams = choose_teams(rows, length, abs(strides[dim]) <= abs(starts[0][2]), processors)
    dtypes = DTYPE_NUMBERS[out_dtype], DTYPE_NUMBERS[input_dtype]
    fields = walk_fields(starts), teams, length, out_strides[dim], strides[dim], dtypes
    return (ceil_div(rows, teams.per_block),), struct(*fields)


@KERNELS.register(ops.softmax)
class Softmax:
    _is_log = False

    def __init__(self, context: Context, dtype: DType) -> None:
        self._gpu, self._casts = context.gpu, Casts(context)
        self._launch = context.gpu.function(_program(dtype), "softmax")

    def __call__(self, out: DeviceView, input: DeviceView, dim: int) -> None:
        if 0 in out.shape:
            return
        input = self._casts.readable(out.dtype, input)
        grid, rows = _plan(input.layout, dim, out.dtype, input.dtype, self._gpu.processors)
        self._launch(grid, BLOCK_THREADS, address(out), address(input), rows, int(self._is_log))


@KERNELS.register(ops.log_softmax)
class LogSoftmax(Softmax):
    _is_log = True


@KERNELS.register(ops.layer_norm)
class LayerNorm:
    def __init__(self, context: Context, dtype: DType) -> None:
        self._gpu = context.gpu
        self._copies = {each: Copy(context, each) for each in (dtype, float32)}
        self._launch = context.gpu.function(_program(dtype), "layer_norm")

    def __call__(
        self,
        out: DeviceView,
        input: DeviceView,
        weight: DeviceView | None,
        bias: DeviceView | None,
        norm: ops.Norm,
    ) -> None:
        if 0 in out.shape:
            return
        if input.shape[-1] == norm.width:
            layout = input.layout
        else:
            input = self._copies[input.dtype].row_major(input)
            layout = Layout.row_major((input.layout.numel() // norm.width, norm.width))
        last = len(layout.shape) - 1
        grid, rows = _plan(layout, last, out.dtype, input.dtype, self._gpu.processors)
        affine = [each and self._copies[each.dtype].row_major(each) for each in (weight, bias)]
        pointers = (each and address(each) for each in (out, input, *affine))
        dtypes = (DTYPE_NUMBERS[(each or out).dtype] for each in affine)
        self._launch(grid, BLOCK_THREADS, *pointers, rows, *dtypes, norm.eps)
