"""eye, by two copies; and arange and linspace, by a function that each device writes."""

from collections.abc import Callable

import numpy as np

from teletensor.spec.dtypes import DType, float32, float64, int32, int64
from teletensor.spec.ops import sequences as ops

from ..builder import Builder, Kernels, constant, element, strided, zero
from ..launches import Tensor
from .registry import KERNELS


@KERNELS.register(ops.eye)
def eye(b: Builder, out: Tensor, params: None) -> None:
    b.copy(out, zero(out.dtype))
    diagonal = strided(out, [(min(out.shape), out.shape[1] + 1)])
    b.copy(diagonal, element(constant(np.ones(1, out.dtype))))


def register_ramps(kernels: Kernels, ramp: Callable[[Builder, Tensor, Tensor, int], None]) -> None:
    """`ramp(b, out, numbers, rising)` writes the numbers' dtype, or that kind in 32 bits."""

    @kernels.register(ops.arange, ops.linspace)
    def kernel(b: Builder, out: Tensor, numbers: Tensor, params: tuple[int, DType]) -> None:
        rising, wide = params
        is_direct = out.dtype == wide or (out.dtype, wide) in ((float32, float64), (int32, int64))
        written = out if is_direct else b.temporary(wide, out.shape)
        ramp(b, written, numbers, rising)
        if not is_direct:
            b.copy(out, written)
