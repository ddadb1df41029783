"""A node's attributes: as a function's caller sets them, and as plain values."""

from collections.abc import Mapping
from typing import Any, cast

import onnx
from onnx import AttributeProto, TensorProto

from ..operators.values import DTYPES
from .refusals import Missing, describe, invalid, quoted
from .tensors import TensorReader
from .types import check_dtype

# Those of ONNX's attributes that name a dtype. Where one is optional, 0 leaves it unset.
_DTYPE_ATTRIBUTES = frozenset(
    (
        "to",
        "dtype",
        "output_dtype",
        "output_datatype",
        "precision",
        "softmax_precision",
        "stash_type",
    )
)
_SUPPORTED = {0, *DTYPES}
# The forms of a `Constant` that hold plain values: the attribute's type, and the tensor's.
_PLAIN_CONSTANTS = {
    "value_int": (AttributeProto.INT, TensorProto.INT64),
    "value_ints": (AttributeProto.INTS, TensorProto.INT64),
    "value_float": (AttributeProto.FLOAT, TensorProto.FLOAT),
    "value_floats": (AttributeProto.FLOATS, TensorProto.FLOAT),
    "value_string": (AttributeProto.STRING, TensorProto.STRING),
    "value_strings": (AttributeProto.STRINGS, TensorProto.STRING),
}


def resolve_references(
    node: onnx.NodeProto, arguments: Mapping[str, AttributeProto]
) -> onnx.NodeProto:
    """The node of a function's body, with the attributes that refer to the call's filled in."""
    if not any(attribute.ref_attr_name for attribute in node.attribute):
        return node
    resolved = onnx.NodeProto()
    resolved.CopyFrom(node)
    del resolved.attribute[:]
    for attribute in node.attribute:
        source = arguments.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute
        if source is not None:
            resolved.attribute.append(source)
            resolved.attribute[-1].name = attribute.name
    return resolved


def constant_tensor(node: onnx.NodeProto) -> TensorProto | onnx.SparseTensorProto:
    """What a `Constant` node gives."""
    if node.input or len(node.output) != 1 or len(node.attribute) != 1:
        raise invalid(f"{describe(node)} must have no input, one output and one attribute")
    attribute = node.attribute[0]
    if (attribute.name, attribute.type) == ("value", AttributeProto.TENSOR):
        return cast(TensorProto, attribute.t)
    if (attribute.name, attribute.type) == ("sparse_value", AttributeProto.SPARSE_TENSOR):
        return cast(onnx.SparseTensorProto, attribute.sparse_tensor)
    kind, dtype = _PLAIN_CONSTANTS.get(attribute.name, (None, 0))
    if attribute.type != kind:
        raise invalid(f"{describe(node)} has no value in its attribute {quoted(attribute.name)}")
    value = onnx.helper.get_attribute_value(attribute)
    shape, elements = ([len(value)], value) if isinstance(value, list) else ([], [value])
    tensor = TensorProto(data_type=dtype, dims=shape)
    getattr(tensor, onnx.helper.tensor_dtype_to_field(dtype)).extend(elements)
    return tensor


def check_dtype_attributes(node: onnx.NodeProto, missing: Missing) -> None:
    for attribute in node.attribute:
        if attribute.name in _DTYPE_ATTRIBUTES and (attribute.i or attribute.name == "to"):
            check_dtype(attribute.i, f"{describe(node)}, as {attribute.name},", missing)


def plain_attributes(
    node: onnx.NodeProto, tensors: TensorReader, missing: Missing
) -> dict[str, Any]:
    """The attributes of a node that fits its schema. Those left out are noted as missing."""
    plain: dict[str, Any] = {}
    for attribute in node.attribute:
        name = attribute.name
        match attribute.type:
            case AttributeProto.INT if name in _DTYPE_ATTRIBUTES and attribute.i not in _SUPPORTED:
                # The dtype is listed as missing already, so its operator need not object as well.
                plain[name] = TensorProto.FLOAT
            case AttributeProto.INT:
                plain[name] = attribute.i
            case AttributeProto.FLOAT:
                plain[name] = attribute.f
            case AttributeProto.STRING:
                plain[name] = _text(attribute.s, node)
            case AttributeProto.INTS:
                plain[name] = tuple(attribute.ints)
            case AttributeProto.FLOATS:
                plain[name] = tuple(attribute.floats)
            case AttributeProto.STRINGS:
                plain[name] = tuple(_text(each, node) for each in attribute.strings)
            case AttributeProto.TENSOR:
                if check_dtype(attribute.t.data_type, describe(node), missing):
                    plain[name] = tensors.read(attribute.t, name)
            case _:
                missing.attributes.add(f"{node.op_type} with the attribute {quoted(name)}")
    return plain


def _text(data: bytes, node: onnx.NodeProto) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise invalid(f"{describe(node)} has an attribute that is not valid UTF-8") from None
