"""The element types, their spellings and how they promote."""

from collections.abc import Iterable
from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt

from .errors import ArgumentError, DTypeError, unknown

DType = np.dtype[Any]
Array = npt.NDArray[Any]

bool_: DType = np.dtype("bool")
int8: DType = np.dtype("int8")
int16: DType = np.dtype("int16")
int32: DType = np.dtype("int32")
int64: DType = np.dtype("int64")
uint8: DType = np.dtype("uint8")
uint16: DType = np.dtype("uint16")
uint32: DType = np.dtype("uint32")
uint64: DType = np.dtype("uint64")
float16: DType = np.dtype("float16")
bfloat16: DType = np.dtype(ml_dtypes.bfloat16)
float32: DType = np.dtype("float32")
float64: DType = np.dtype("float64")

INTEGERS = (int8, int16, int32, int64, uint8, uint16, uint32, uint64)
HALVES = (float16, bfloat16)
FLOATS = (*HALVES, float32, float64)
NUMBERS = (*INTEGERS, *FLOATS)
ALL = (bool_, *NUMBERS)

# NumPy works `dtype.name` out anew on each access, which takes microseconds.
NAMES = {dtype: dtype.name for dtype in ALL}

_finfo: Any = ml_dtypes.finfo
# The least and the greatest finite value.
RANGES: dict[DType, tuple[float, float]] = {
    bool_: (0, 1),
    **{dtype: (np.iinfo(dtype).min, np.iinfo(dtype).max) for dtype in INTEGERS},
    **{dtype: (float(_finfo(dtype).min), float(_finfo(dtype).max)) for dtype in FLOATS},
}

# Short spellings count bits, as in safetensors: `i8` is int8, though NumPy reads it as int64.
_SPELLINGS = {
    **{prefix + name: dtype for dtype, name in NAMES.items() for prefix in ("", "torch.")},
    **{f"{dtype.kind}{dtype.itemsize * 8}": dtype for dtype in INTEGERS},
    **{f"{f}{d.itemsize * 8}": d for d in (float16, float32, float64) for f in ("f", "fp")},
    "bf16": bfloat16,
    "torch.half": float16,
    "torch.float": float32,
    "torch.double": float64,
    "torch.short": int16,
    "torch.int": int32,
    "torch.long": int64,
}
_CATEGORY = {bool_: 0, **dict.fromkeys(INTEGERS, 1), **dict.fromkeys(FLOATS, 2)}


def parse_dtype(name: object) -> DType:
    dtype = _SPELLINGS.get(name.lower()) if isinstance(name, str) else None
    if dtype is None:
        raise ArgumentError(unknown("dtype", name, NAMES.values()))
    return dtype


def is_float(dtype: DType) -> bool:
    return _CATEGORY[dtype] == 2


def convert_into(target: Array, source: Array) -> None:
    """As PyTorch does: floats round, integers wrap, and float16 is reached through float32."""
    with np.errstate(all="ignore"):
        if target.dtype == float16 and source.dtype == float64:
            source = source.astype(float32)
        np.copyto(target, source, casting="unsafe")


def promote(a: DType, b: DType) -> DType:
    """The common dtype of two tensors, as in PyTorch."""
    if a == b:
        return a
    if _CATEGORY[a] != _CATEGORY[b]:
        return max(a, b, key=_CATEGORY.__getitem__)
    if is_float(a):
        return float64 if float64 in (a, b) else float32
    common = np.promote_types(a, b)
    if is_float(common):
        raise DTypeError(f"no dtype holds both {NAMES[a]} and {NAMES[b]}; cast one to the other")
    return common


def result_type(tensors: Iterable[tuple[DType, int]], numbers: Iterable[int | float] = ()) -> DType:
    """The dtype of an elementwise result, from each tensor's (dtype, rank), as in PyTorch.

    Tensors with dimensions outrank those of rank 0, which outrank numbers. A lower rank decides
    only when its category (bool, integer, float) is higher.
    """
    tiers: list[DType | None] = [None, None, None]
    for dtype, rank in tensors:
        seen = tiers[rank == 0]
        tiers[rank == 0] = dtype if seen is None else promote(seen, dtype)
    for number in numbers:
        own = float32 if isinstance(number, float) else bool_ if type(number) is bool else int64
        tiers[2] = own if tiers[2] is None else promote(tiers[2], own)
    return max((dtype for dtype in tiers if dtype is not None), key=_CATEGORY.__getitem__)


def accumulated_dtype(dtype: DType) -> DType:
    """The dtype in which a scatter adds, multiplies or compares elements."""
    return float32 if dtype in HALVES else dtype if is_float(dtype) or dtype == uint64 else int64
