"""The launch of a pass of resampling."""

import numpy as np

from teletensor.spec.dtypes import FLOATS
from teletensor.spec.ops import resample as ops

from ...builder import Builder
from ...dims import around, ceil_div
from ...launches import Tensor
from ...widening import in_wide_dtype, wide_dtype
from ..functions import Function, programs
from ..structs import divisor, struct
from .registry import KERNELS

_PROGRAMS = programs("resample.cu", FLOATS, wide_dtype, for_float32=())
_THREADS = 256


@KERNELS.register(ops.resize_dim, ops.pool_dim)
@in_wide_dtype
def resample(b: Builder, out: Tensor, input: Tensor, r: ops.Resampling) -> None:
    (_, targets, inner), outputs = around(out.shape, r.dim), out.layout.numel()
    windows = struct(r.windows, np.array([r.step, r.centre]).tobytes())
    values = windows, struct(divisor(targets)), struct(divisor(inner)), outputs
    function = Function(_PROGRAMS[out.dtype], "resample", _THREADS)
    pointers = out, b.row_major(input)
    b.launch(function, (ceil_div(outputs, _THREADS),), pointers, *values, int(r.is_transposed))
