"""The protocol's names for our dtypes."""

from teletensor.spec.dtypes import NAMES, DType, bfloat16, is_float


def _spelled(dtype: DType) -> str:
    if is_float(dtype):
        return "BF16" if dtype == bfloat16 else f"FP{8 * dtype.itemsize}"
    return NAMES[dtype].upper()


DATATYPES = {dtype: _spelled(dtype) for dtype in NAMES}
