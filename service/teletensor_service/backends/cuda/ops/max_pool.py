"""The launch of max pooling."""

from typing import Any

from teletensor.spec.dtypes import NUMBERS
from teletensor.spec.ops import max_pool as ops

from ...builder import Builder
from ...dims import ceil_div
from ...launches import Tensor
from ...widening import comparing_dtype
from ..functions import Function, programs
from ..structs import divisor, struct
from .registry import KERNELS

_PROGRAMS = programs("max_pool.cu", NUMBERS, comparing_dtype, for_float32=())
_THREADS = 256


@KERNELS.register(ops.max_pool2d, ops.adaptive_max_pool2d)
def max_pool(b: Builder, out: Tensor, *others: Any) -> None:
    *indices, input, (height, width, is_adaptive) = others
    dtype, outputs = comparing_dtype(out.dtype), out.layout.numel()
    wide = out if dtype == out.dtype else b.temporary(dtype, out.shape)
    pointers = wide, indices[0] if indices else None, b.row_major(b.cast(input, dtype))
    axes = [struct(divisor(each.out_length), each.length, each[2:]) for each in (height, width)]
    function, grid = Function(_PROGRAMS[dtype], "max_pool", _THREADS), ceil_div(outputs, _THREADS)
    b.launch(function, (grid,), pointers, *axes, outputs, int(is_adaptive))
    if wide is not out:
        b.copy(out, wide)
