"""The launches of clamp."""

from teletensor.spec.dtypes import NUMBERS
from teletensor.spec.ops import clamp as ops

from ...builder import Builder, layout_of
from ...launches import Tensor
from ..functions import programs
from ..structs import ByValue
from ..walks import PACK_BYTES, launch_walk, walk_over
from .copy import transposing_tiles
from .registry import KERNELS

_PROGRAMS = programs("clamp.cu", NUMBERS)


@KERNELS.register(ops.clamp, ops.clamp_)
def clamp(
    b: Builder,
    out: Tensor,
    input: Tensor,
    low: Tensor | None,
    high: Tensor | None,
    numbers: Tensor,
    params: None,
) -> None:
    dtype = numbers.dtype
    result = out if out.dtype == dtype else b.temporary(dtype, out.shape)
    input = b.cast(input, dtype)
    if transposing_tiles(result.layout, input.layout):
        input = b.copy(result, input)
    name, operands = "by_numbers", list[Tensor | None]([input])
    if low or high:
        name = "by_tensors"
        operands += (each and b.cast(each, dtype) for each in (low, high))
    walk = walk_over(PACK_BYTES // dtype.itemsize, result.layout, *map(layout_of, operands))
    launch_walk(b, _PROGRAMS[dtype], name, walk, (result, *operands), ByValue(numbers, dtype))
    if result is not out:
        b.copy(out, result)
