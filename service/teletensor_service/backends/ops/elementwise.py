"""The elementwise ops, each as a fusion of one step, by the device's `Kernels.fused`."""

from typing import Any

from teletensor.spec.ops import ELEMENTWISE

from ..builder import Builder, element
from ..fusion import Fusion, formula_step
from ..launches import Tensor
from .registry import KERNELS


@KERNELS.register(*ELEMENTWISE)
def elementwise(b: Builder, out: Tensor, *operands_and_params: Any) -> None:
    *given, numbers, formula = operands_and_params
    step = formula_step(formula, out.dtype, [*map(bool, given)], lambda index: ~index)
    given += [None] * len(step.arguments)
    operands = [given[index] or element(numbers, index) for index in range(len(step.arguments))]
    b.target.kernels.fused(b, out, Fusion((step,), operands, out.shape))
