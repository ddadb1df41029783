"""Running a kernel in one of few dtypes, so that there is less to compile."""

import functools
from collections.abc import Callable
from typing import Any

from teletensor.spec.dtypes import HALVES, DType, float32, float64, int64, is_float, uint64
from teletensor.spec.layout import View

from .builder import Builder
from .launches import Tensor


def wide_dtype(dtype: DType) -> DType:
    """float32, float64, int64 or uint64: the first that holds all the dtype's values."""
    if is_float(dtype):
        return float32 if dtype in HALVES else dtype
    return dtype if dtype == uint64 else int64


def comparing_dtype(dtype: DType) -> DType:
    """The dtype for ops that only pick elements. Floats hold all but the widest integers."""
    if dtype.itemsize == 8 or is_float(dtype):
        return wide_dtype(dtype)
    return float64 if dtype.itemsize == 4 else float32


def wrapping_dtype(dtype: DType) -> DType:
    """The dtype for sums of products. Sums that wrap have the same bits, signed or not."""
    return wide_dtype(dtype) if is_float(dtype) else uint64


def in_wide_dtype(kernel: Callable[..., None]) -> Callable[..., None]:
    """Cast the operands, which have the result's dtype, to `wide_dtype`, and the result back."""

    @functools.wraps(kernel)
    def in_any_dtype(b: Builder, out: Tensor, *arguments: Any, **fused: Any) -> None:
        dtype = wide_dtype(out.dtype)
        wide = out if dtype == out.dtype else b.temporary(dtype, out.shape)
        cast = [b.cast(each, dtype) if type(each) is View else each for each in arguments]
        kernel(b, wide, *cast, **fused)
        if wide is not out:
            b.copy(out, wide)

    return in_any_dtype
