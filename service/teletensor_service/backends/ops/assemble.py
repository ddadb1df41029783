"""cat, stack, pad and full: each piece is a strided copy."""

from typing import Any

from teletensor.spec.layout import Layout, View
from teletensor.spec.ops import assemble as ops

from ..builder import Builder, element
from ..launches import Tensor
from .registry import KERNELS


@KERNELS.register(ops.cat, ops.stack, ops.pad)
def assemble(b: Builder, out: Tensor, *operands_and_params: Any) -> None:
    *operands, (pieces, fill) = operands_and_params
    for target, number, source in pieces:
        if number is None:
            piece = View(out.dtype, source, fill)
        else:
            operand, (shape, strides, offset) = operands[number], source
            layout = Layout(shape, strides, operand.layout.offset + offset)
            piece = View(operand.dtype, layout, operand.storage)
        b.copy(View(out.dtype, target, out.storage), piece)


@KERNELS.register(ops.full)
def full(b: Builder, out: Tensor, numbers: Tensor, params: None) -> None:
    b.copy(out, element(numbers))
