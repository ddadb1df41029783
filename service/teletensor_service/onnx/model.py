"""A model as plain data: an ONNX graph that has been checked, with its functions inlined.

Each value has a name that is unique in the whole model, and is defined before it is used. Every
operator is in the table, and there are no `Constant` nodes: their tensors are among `constants`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from teletensor.spec.dtypes import Array, DType


class TensorType(NamedTuple):
    """One of the model's inputs or outputs."""

    name: str
    dtype: DType
    # A free dimension is its name, or None. The shape is None if even the rank is unknown.
    shape: tuple[int | str | None, ...] | None


class OnnxNode(NamedTuple):
    op_type: str
    # For messages. It may be empty, and need not be unique.
    name: str
    # An optional input or output that is left out has the name "". None ends in such a name.
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    # Each is an int, a float, a str, a tuple of one of those, or an array.
    attributes: Mapping[str, Any]
    # An `If` has two: then, and else.
    branches: tuple["Branch", ...] = ()


class Branch(NamedTuple):
    nodes: Sequence[OnnxNode]
    outputs: tuple[str, ...]


class ModelOptions(NamedTuple):
    """What the push has set."""

    precision: str | None = None
    max_batch: int | None = None


class Model(NamedTuple):
    # The SHA-256 of the pushed body, in hexadecimal.
    version: str
    opset: int
    inputs: Sequence[TensorType]
    outputs: Sequence[TensorType]
    nodes: Sequence[OnnxNode]
    # Row-major arrays in their own shapes. Those of a stored model lie in its mapped file.
    constants: Mapping[str, Array]
    options: ModelOptions = ModelOptions()
