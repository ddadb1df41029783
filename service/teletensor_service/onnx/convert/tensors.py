"""ONNX's tensors as arrays. Nothing that a tensor says about its data is trusted."""

import math
from collections.abc import Callable

import numpy as np
import onnx

from teletensor.spec import dtypes
from teletensor.spec.dtypes import NAMES, Array, DType
from teletensor.spec.errors import Error, TooLargeError, shown
from teletensor.spec.layout import Shape, check_shape

from ..operators.values import DTYPES
from .refusals import invalid, quoted
from .structure import check_text

# Gives the whole of an external data file, by the location that a tensor names.
ReadFile = Callable[[str], memoryview]

# The dtype of each field that holds elements one by one.
_FIELD_DTYPES = {
    "float_data": dtypes.float32,
    "double_data": dtypes.float64,
    "int32_data": dtypes.int32,
    "int64_data": dtypes.int64,
    "uint64_data": dtypes.uint64,
}


def no_files(location: str) -> memoryview:
    raise invalid(
        f"its external data {quoted(location)} is missing; push a zip of the model with its data"
    )


class TensorReader:
    """Reads tensors of the supported dtypes, up to `most_bytes` in all."""

    def __init__(self, read_file: ReadFile, most_bytes: int) -> None:
        self._read_file, self._most_bytes = read_file, most_bytes
        self._bytes = 0

    def read(self, tensor: onnx.TensorProto | onnx.SparseTensorProto, name: str) -> Array:
        what = f"the tensor {quoted(name)}"
        shape = tuple(tensor.dims)
        try:
            check_shape(shape)
        except Error as error:
            raise invalid(f"{what}: {error}") from None
        if isinstance(tensor, onnx.SparseTensorProto):
            return self._read_sparse(tensor, shape, name)
        dtype, count = DTYPES[tensor.data_type], math.prod(shape)
        needs = f"{what}, of {NAMES[dtype]} and shape {list(shape)}, needs"
        is_external = tensor.data_location == onnx.TensorProto.EXTERNAL
        if is_external or tensor.HasField("raw_data"):
            size = count * dtype.itemsize
            data = self._external_data(tensor, size, what) if is_external else tensor.raw_data
            if len(data) != size:
                raise invalid(f"{needs} {size} bytes but has {len(data)}")
            elements = np.frombuffer(data, dtypes.uint8 if dtype == dtypes.bool_ else dtype)
        else:
            field = onnx.helper.tensor_dtype_to_field(tensor.data_type)
            elements = np.array(getattr(tensor, field), _FIELD_DTYPES[field])
            if len(elements) != count:
                raise invalid(f"{needs} {count} elements but has {len(elements)}")
            if dtype in dtypes.HALVES:
                elements = elements.astype(dtypes.uint16).view(dtype)
        self.count(count, dtype)
        if dtype == dtypes.bool_ and count and not 0 <= elements.min() <= elements.max() <= 1:
            raise invalid(f"{what} has bools that are neither 0 nor 1")
        return elements.astype(dtype, copy=False).reshape(shape)

    def count(self, elements: int, dtype: DType) -> None:
        self._bytes += elements * dtype.itemsize
        if self._bytes > self._most_bytes:
            raise TooLargeError(
                f"the model's tensors take more than the {self._most_bytes} bytes "
                "that are left of the disk quota"
            )

    def _external_data(self, tensor: onnx.TensorProto, size: int, what: str) -> memoryview:
        fields = {entry.key: entry.value for entry in tensor.external_data}
        location = fields.get("location", "")
        check_text(location)
        if not location:
            raise invalid(f"{what} has external data, but no location for it")
        try:
            offset, length = int(fields.get("offset") or 0), int(fields.get("length") or size)
        except ValueError:
            raise invalid(f"{what} has an offset or a length that is not a number") from None
        data = self._read_file(location)
        if offset < 0 or length < 0 or offset + length > len(data):
            raise invalid(
                f"{what} points outside its external data: {shown(length)} bytes at the offset "
                f"{shown(offset)} of {quoted(location)}, which has {len(data)} bytes"
            )
        return data[offset : offset + length]

    def _read_sparse(self, tensor: onnx.SparseTensorProto, shape: Shape, name: str) -> Array:
        misfit = invalid(f"the indices of the sparse tensor {quoted(name)} do not fit it")
        if tensor.indices.data_type != onnx.TensorProto.INT64:
            raise misfit
        values, indices = self.read(tensor.values, name), self.read(tensor.indices, name)
        self.count(math.prod(shape), values.dtype)
        # An index is either a position in the flattened tensor, or a row of coordinates.
        dense = np.zeros(shape, values.dtype)
        target = dense.reshape(-1) if indices.ndim == 1 else dense
        if values.ndim != 1 or indices.shape not in (values.shape, (len(values), len(shape))):
            raise misfit
        coordinates = indices.reshape(len(values), target.ndim)
        if not target.ndim or ((coordinates < 0) | (coordinates >= target.shape)).any():
            raise misfit
        target[tuple(coordinates.T)] = values
        return dense
