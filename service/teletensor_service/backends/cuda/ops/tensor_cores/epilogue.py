"""An epilogue as the three macros that mma_epilogue.cuh describes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from teletensor.spec.dtypes import NAMES, is_float
from teletensor.spec.layout import Layout, Shape

from ....dims import merged_dims
from ....fusion import Fusion
from ....launches import Tensor
from ...structs import MOST_32_BIT_COUNT, struct
from ..fused import by_value, is_number, step_lines


class KernelEpilogue(NamedTuple):
    source: str
    # The kernel's further arguments.
    pointers: Sequence[Tensor] = ()
    values: Sequence[Any] = ()
    # What the kernel does not apply, and so a later launch must.
    remaining: Fusion | None = None


def _macros(pointers: str, values: str, lines: Sequence[str]) -> str:
    return (
        f"#define EPILOGUE_POINTERS {pointers}\n#define EPILOGUE_VALUES {values}\n"
        f"#define EPILOGUE [&](Element result, const Output& at) {{ {' '.join(lines)} }}\n"
    )


def unfused(fusion: Fusion | None) -> KernelEpilogue:
    return KernelEpilogue(_macros("", "", ["return result;"]), remaining=fusion)


def in_kernel(fusion: Fusion | None, out: Tensor, shape: tuple[int, int, int]) -> KernelEpilogue:
    """The fusion, for a kernel that sees `out` in this shape, if strides can describe it so."""
    if fusion is None:
        return unfused(None)
    tensors: list[Tensor] = []
    pointers, numbers, values, steps, terms = "", "", [], [], []
    for n, each in enumerate(fusion.operands):
        if each.storage is out.storage:
            terms.append("result")
        elif is_number(each):
            terms.append(f"converted<{NAMES[each.dtype]}>(x{n})")
            numbers += f", {'float64' if is_float(each.dtype) else 'int64'} x{n}"
            values.append(by_value(each))
        elif strides := _strides_in(shape, each.layout.broadcast_to(fusion.shape)):
            terms.append(f"x{n}[steps.offset({len(tensors)}, at)]")
            pointers += f", const {NAMES[each.dtype]}* x{n}"
            tensors.append(each)
            steps.append(strides)
        else:
            return unfused(fusion)
    if tensors:
        numbers += f", const __grid_constant__ EpilogueSteps<{len(tensors)}> steps"
        values.append(struct(steps))
    lines = [*step_lines(fusion.steps, terms), f"return v{len(fusion.steps) - 1};"]
    return KernelEpilogue(
        f'#include "expressions.cuh"\n{_macros(pointers, numbers, lines)}', tensors, values
    )


def _strides_in(shape: Shape, layout: Layout) -> list[int] | None:
    """The strides with which the layout's elements, in row-major order, have another shape."""
    low, high = layout.span()
    if high - low > MOST_32_BIT_COUNT:
        return None
    dims = iter(merged_dims(layout.shape, Layout.row_major(layout.shape).strides, layout.strides))
    strides, left, step = [], 1, 0
    for size in reversed(shape):
        if left == 1 < size:
            left, _, step = next(dims)
        if left % size:
            return None
        strides.append(step if size > 1 else 0)
        left, step = left // size, step * size
    return strides[::-1]
