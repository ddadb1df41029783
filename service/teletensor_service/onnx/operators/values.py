"""What the operators share: constants as values, ONNX's dtype numbers, and refusing a node."""

import numpy as np
from numpy.typing import ArrayLike

from teletensor.spec import dtypes
from teletensor.spec.composite import Traced
from teletensor.spec.dtypes import Array, DType
from teletensor.spec.errors import ArgumentError
from teletensor.spec.graph import Placeholder
from teletensor.spec.layout import Layout, View, as_array
from teletensor.spec.value import Value

# A tensor with at most this many elements may be a shape, so it is computed while tracing.
MOST_HOST_ELEMENTS = 32

# By their numbers in ONNX's `TensorProto.DataType`.
DTYPES: dict[int, DType] = {
    1: dtypes.float32,
    2: dtypes.uint8,
    3: dtypes.int8,
    4: dtypes.uint16,
    5: dtypes.int16,
    6: dtypes.int32,
    7: dtypes.int64,
    9: dtypes.bool_,
    10: dtypes.float16,
    11: dtypes.float64,
    12: dtypes.uint32,
    13: dtypes.uint64,
    16: dtypes.bfloat16,
}


def constant(elements: ArrayLike, dtype: DType | None = None) -> Value:
    """A value that becomes part of the plan, so it should be small."""
    array = np.asarray(elements, dtype)
    storage = Placeholder(array.size, array.flatten())
    return Traced(View(array.dtype, Layout.row_major(array.shape), storage))


def known(value: Value) -> Array | None:
    """The value's elements, if it is a view of a `constant`."""
    view = value._view
    elements = view.storage.elements
    return None if elements is None else as_array(View(view.dtype, view.layout, elements))


def unsupported(what: str) -> ArgumentError:
    """For a lack that shows only with the inputs' shapes or dtypes."""
    return ArgumentError(f"{what} is not supported", "unsupported_model")
