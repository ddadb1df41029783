"""The launches of real_fft."""

from teletensor.spec.dtypes import float32, float64
from teletensor.spec.ops import fourier as ops

from ...builder import Builder
from ...dims import ceil_div
from ...launches import Tensor
from ...ops.fourier import FftPass, transform_by_passes
from ..dtypes import COMPUTE_DTYPES
from ..functions import Function, programs
from ..structs import divisor, struct
from .registry import KERNELS

_PROGRAMS = programs("fourier.cu", (float32, float64))
_THREADS = 256


@KERNELS.register(ops.real_fft)
def real_fft(b: Builder, out: Tensor, input: Tensor, transform: ops.Transform) -> None:
    dtype = COMPUTE_DTYPES[out.dtype]
    wide = out if out.dtype == dtype else b.temporary(dtype, out.shape)
    transform_by_passes(b, wide, b.cast(input, dtype), transform, _launch_pass)
    if wide is not out:
        b.copy(out, wide)


def _launch_pass(b: Builder, target: Tensor, source: Tensor, roots: Tensor, p: FftPass) -> None:
    function = Function(_PROGRAMS[target.dtype], "fourier_pass", _THREADS)
    divisors, apart = struct(map(divisor, (p.outputs, p.done, p.radix))), p.length // p.radix
    values = struct(p), divisors, apart, apart // p.done
    b.launch(function, (ceil_div(p.rows * p.outputs, _THREADS),), (target, source, roots), *values)
