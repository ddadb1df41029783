"""The four types that the kernels of runtime_dtype.cuh compute in, which hold every dtype."""

from teletensor.spec import dtypes
from teletensor.spec.dtypes import DType

from ..builder import Builder
from ..launches import Tensor

COMPUTE_DTYPES = {
    **dict.fromkeys((dtypes.bool_, *dtypes.INTEGERS), dtypes.int64),
    **dict.fromkeys(dtypes.FLOATS, dtypes.float32),
    dtypes.uint64: dtypes.uint64,
    dtypes.float64: dtypes.float64,
}


def cast_if_needed(b: Builder, tensor: Tensor, dtype: DType) -> Tensor:
    """The tensor's values in `dtype`, in a form that the kernel for that dtype can read."""
    return tensor if _reads_as(tensor.dtype, dtype) else b.cast(tensor, dtype)


def _reads_as(source: DType, target: DType) -> bool:
    """Whether the kernel for `target` can read `source`, and a cast would change no value."""
    if source in (target, dtypes.bool_):
        return True
    keeps_sign = (source.kind, target.kind) != ("i", "u")
    return (
        COMPUTE_DTYPES[source] == COMPUTE_DTYPES[target]
        and source.itemsize < target.itemsize
        and keeps_sign
    )
