"""The values of a model while it is converted: their unique names, types and constants."""

import itertools
from collections.abc import Iterable

import onnx

from teletensor.spec.dtypes import Array

from ..operators.values import MOST_HOST_ELEMENTS
from .refusals import Missing, quoted
from .tensors import TensorReader
from .types import check_dtype


class Values:
    def __init__(self, tensors: TensorReader, missing: Missing, reserved: Iterable[str]) -> None:
        self.tensors, self._missing = tensors, missing
        self.types: dict[str, onnx.TypeProto] = {}
        self.constants: dict[str, Array] = {}
        # The small constants again, for inference: a shape may depend on their elements.
        self.elements: dict[str, onnx.TensorProto] = {}
        self._small: dict[tuple[int, tuple[int, ...], bytes], str] = {}
        self._taken = {"", *reserved}
        self._numbers = itertools.count(1)

    def new_name(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            name = f"{wanted}~{next(self._numbers)}"
        self._taken.add(name)
        return name

    def type_of(self, name: str) -> onnx.TypeProto:
        """It is empty if the type is unknown."""
        return self.types[name] if name in self.types else onnx.TypeProto()

    def add_constant(self, tensor: onnx.TensorProto | onnx.SparseTensorProto, wanted: str) -> str:
        """The constant's name, which is an earlier one's if the two are small and equal."""
        is_sparse = isinstance(tensor, onnx.SparseTensorProto)
        number = (tensor.values if is_sparse else tensor).data_type
        if not check_dtype(number, f"the tensor {quoted(wanted)}", self._missing):
            return self._declare(wanted, number, None)
        array = self.tensors.read(tensor, wanted)
        is_small = array.size <= MOST_HOST_ELEMENTS
        key = (number, array.shape, array.tobytes() if is_small else b"")
        if is_small and key in self._small:
            return self._small[key]
        name = self._declare(wanted, number, array.shape)
        self.constants[name] = array
        if is_small:
            self._small[key] = name
            self.elements[name] = onnx.TensorProto(data_type=number, dims=key[1], raw_data=key[2])
        return name

    def _declare(self, wanted: str, number: int, shape: tuple[int, ...] | None) -> str:
        name = self.new_name(wanted)
        self.types[name] = onnx.helper.make_tensor_type_proto(number, shape)
        return name
