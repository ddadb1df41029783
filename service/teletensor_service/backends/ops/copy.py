"""copy and copy_, by the device's to_dtype."""

from teletensor.spec.ops import copy as ops

from ..builder import Builder
from ..launches import Tensor
from .registry import KERNELS


@KERNELS.register(ops.copy)
def copy(b: Builder, out: Tensor, input: Tensor, params: None) -> None:
    b.copy(out, input)


@KERNELS.register(ops.copy_)
def copy_(b: Builder, out: Tensor, input: Tensor, src: Tensor, params: None) -> None:
    b.copy(out, src)
