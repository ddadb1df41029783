"""The CPU's kernels, which each family's module adds to."""

import functools
from collections.abc import Callable
from typing import Any

from teletensor.spec.dtypes import HALVES, float32
from teletensor.spec.layout import View

from ... import ops
from ...builder import Builder, Kernels
from ...launches import Tensor
from ..iterator import map_elements

KERNELS = Kernels(ops.KERNELS)
KERNELS.fused = map_elements


def halves_in_float32(kernel: Callable[..., None]) -> Callable[..., None]:
    """For a result in a 16-bit float, run the kernel in float32 and round once."""

    @functools.wraps(kernel)
    def in_any_dtype(b: Builder, out: Tensor, first: Tensor, *others: Any, **fused: Any) -> None:
        if out.dtype not in HALVES:
            kernel(b, out, first, *others, **fused)
            return
        widened = [
            b.cast(each, float32) if type(each) is View and each.dtype == out.dtype else each
            for each in (b.cast(first, out.dtype), *others)
        ]
        wide = b.temporary(float32, out.shape)
        kernel(b, wide, *widened)
        b.copy(out, wide)

    return in_any_dtype
