"""arange and linspace."""

from typing import Annotated

import numpy as np

from teletensor.spec.dtypes import float64, int64, is_float

from ...builder import Builder
from ...dims import ceil_div
from ...launches import Tensor
from ...ops.sequences import register_ramps
from ..native.compiler import inlined
from ..native.pointers import Pointer
from ..native.tasks import task_function
from .registry import KERNELS

Numbers = Annotated[Pointer, lambda dtype: float64 if is_float(dtype) else int64]

_PER_TASK = 2**16


def ramp(b: Builder, out: Tensor, numbers: Tensor, rising: int) -> None:
    (count,) = out.shape
    b.launch(fill_ramp[out.dtype], ceil_div(count, _PER_TASK), (out, numbers), count, rising)


@task_function()
def fill_ramp(
    task: int, scratch: Numbers, out: Pointer, numbers: Numbers, count: int, rising: int
) -> None:
    first, start, step, end = task * _PER_TASK, numbers[0], numbers[1], numbers[2]
    last = min(first + _PER_TASK, count)
    turn = min(max(rising, first), last)
    _step_from(out + first, turn - first, start, step, first, scratch)
    _step_from(out + turn, last - turn, end, step, turn - count + 1, scratch)


@inlined
def _step_from(
    out: Pointer, count: int, origin: float, step: float, steps: int, scratch: Pointer
) -> None:
    """out[i] = origin + (steps + i) * step. AVX2 converts only 32-bit integers in vectors."""
    # Storing it converts it to the numbers' dtype.
    scratch[0] = steps
    before = scratch[0]
    for i in range(count):
        out[i] = origin + (before + np.int32(i)) * step


register_ramps(KERNELS, ramp)
