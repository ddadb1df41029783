"""The launch of arange and linspace."""

from teletensor.spec.dtypes import NAMES, uint64

from ...builder import Builder
from ...dims import ceil_div
from ...launches import Tensor
from ...ops.sequences import register_ramps
from ..functions import Function, programs
from .registry import KERNELS

(_PROGRAM,) = programs("sequences.cu", (uint64,), for_float32=(uint64,)).values()
_THREADS = 256


def ramp(b: Builder, out: Tensor, numbers: Tensor, rising: int) -> None:
    (count,), function = out.shape, Function(_PROGRAM, f"ramp_{NAMES[out.dtype]}", _THREADS)
    b.launch(function, (ceil_div(count, _THREADS),), (out, numbers), count, rising)


register_ramps(KERNELS, ramp)
