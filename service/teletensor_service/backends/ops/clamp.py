"""hardtanh, by the device's clamp."""

from teletensor.spec.ops import clamp as ops

from ..builder import Builder
from ..launches import Tensor
from .registry import KERNELS


@KERNELS.register(ops.hardtanh, ops.hardtanh_)
def hardtanh(b: Builder, out: Tensor, input: Tensor, numbers: Tensor, params: None) -> None:
    b.run_kernel(ops.clamp, (out,), (input, None, None, numbers), params)
