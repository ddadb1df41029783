"""real_fft."""

from teletensor.spec.ops import fourier as ops

from ....builder import Builder
from ....launches import Tensor
from ..registry import KERNELS, halves_in_float32
from .long_rows import transform_long_rows
from .short_rows import suits, transform_short_rows


@KERNELS.register(ops.real_fft)
@halves_in_float32
def real_fft(b: Builder, out: Tensor, input: Tensor, params: ops.Transform) -> None:
    if suits(params.length):
        transform_short_rows(b, out, input, params.dim)
    else:
        transform_long_rows(b, out, input, params)
