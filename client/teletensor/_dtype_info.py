"""The limits of a dtype, as Python numbers."""

from typing import NamedTuple

import ml_dtypes
import numpy as np

from ._arrays import to_dtype
from .spec.dtypes import INTEGERS, NAMES, float32, is_float
from .spec.errors import DTypeError
from .spec.value import DTypeLike


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    min: float
    max: float
    # Both are the least positive normal number.
    tiny: float
    smallest_normal: float


class IntegerInfo(NamedTuple):
    bits: int
    min: int
    max: int


def finfo(dtype: DTypeLike = float32) -> FloatInfo:
    if not is_float(found := to_dtype(dtype)):
        raise DTypeError(f"finfo: takes a float dtype; got {NAMES[found]}. Use iinfo")
    info = ml_dtypes.finfo(found)  # type: ignore[no-untyped-call]
    return FloatInfo(info.bits, *(float(getattr(info, name)) for name in FloatInfo._fields[1:]))


def iinfo(dtype: DTypeLike) -> IntegerInfo:
    if (found := to_dtype(dtype)) not in INTEGERS:
        raise DTypeError(f"iinfo: takes an integer dtype; got {NAMES[found]}")
    info = np.iinfo(found)
    return IntegerInfo(info.bits, int(info.min), int(info.max))
