"""The limits of a dtype, as Python numbers."""

from dataclasses import dataclass, fields

import ml_dtypes
import numpy as np

from ._arrays import to_dtype
from .spec.dtypes import INTEGERS, NAMES, float32, is_float
from .spec.errors import DTypeError
from .spec.value import DTypeLike


@dataclass(frozen=True)
class FloatInfo:
    bits: int
    eps: float
    min: float
    max: float
    # Both are the least positive normal number.
    tiny: float
    smallest_normal: float


@dataclass(frozen=True)
class IntegerInfo:
    bits: int
    min: int
    max: int


def finfo(dtype: DTypeLike = float32) -> FloatInfo:
    if not is_float(found := to_dtype(dtype)):
        raise DTypeError(f"finfo: takes a float dtype; got {NAMES[found]}. Use iinfo")
    info = ml_dtypes.finfo(found)  # type: ignore[no-untyped-call]
    limits = (float(getattr(info, each.name)) for each in fields(FloatInfo)[1:])
    return FloatInfo(info.bits, *limits)


def iinfo(dtype: DTypeLike) -> IntegerInfo:
    if (found := to_dtype(dtype)) not in INTEGERS:
        raise DTypeError(f"iinfo: takes an integer dtype; got {NAMES[found]}")
    info = np.iinfo(found)
    return IntegerInfo(info.bits, int(info.min), int(info.max))
