"""The types of values: as a model declares them, and as ONNX's schemas infer them."""

from collections.abc import Mapping

import onnx

from teletensor.spec.layout import MAX_RANK

from ..operators.values import DTYPES
from .refusals import INFERENCE_ERRORS, Missing, SchemaViolation, invalid, quoted
from .structure import check_text

_OTHER_KINDS = {
    "sequence_type": "sequence",
    "optional_type": "optional",
    "map_type": "map",
    "sparse_tensor_type": "sparse tensor",
    "opaque_type": "opaque",
}


def dtype_name(number: int) -> str:
    return (
        DTYPES[number].name if number in DTYPES else onnx.TensorProto.DataType.Name(number).lower()
    )


def check_dtype(number: int, what: str, missing: Missing) -> bool:
    """Whether the dtype with ONNX's `number` is supported. If not, it is noted."""
    if number in DTYPES:
        return True
    if number == 0 or number not in onnx.TensorProto.DataType.values():
        raise invalid(f"{what} has the dtype number {number}, which stands for no dtype")
    missing.dtypes.add(dtype_name(number))
    return False


def check_type(type_: onnx.TypeProto, what: str, missing: Missing) -> None:
    """Note the type if it is not a tensor of a supported dtype. An unknown type passes."""
    if kind := _OTHER_KINDS.get(type_.WhichOneof("value") or ""):
        missing.dtypes.add(kind)
    elif type_.tensor_type.elem_type:
        check_dtype(type_.tensor_type.elem_type, what, missing)


def declared_shape(value: onnx.ValueInfoProto) -> tuple[int | str | None, ...] | None:
    tensor = value.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    if len(tensor.shape.dim) > MAX_RANK:
        raise invalid(f"{quoted(value.name)} has more than {MAX_RANK} dimensions")
    check_text(*(dim.dim_param for dim in tensor.shape.dim))
    return tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in tensor.shape.dim
    )


def declared_type(value: onnx.ValueInfoProto) -> onnx.TypeProto:
    """The value's type for inference, which would take a size of -1 for a number."""
    if not value.type.HasField("tensor_type"):
        return value.type
    number = value.type.tensor_type.elem_type
    return onnx.helper.make_tensor_type_proto(number, declared_shape(value))


def without_shape(type_: onnx.TypeProto) -> onnx.TypeProto:
    if not type_.HasField("tensor_type"):
        return type_
    return onnx.helper.make_tensor_type_proto(type_.tensor_type.elem_type, None)


def is_known(type_: onnx.TypeProto) -> bool:
    return bool(type_.tensor_type.elem_type) or type_.WhichOneof("value") in _OTHER_KINDS


def check_and_infer(
    node: onnx.NodeProto,
    schema: onnx.defs.OpSchema,
    opset: int,
    types: dict[str, onnx.TypeProto],
    elements: Mapping[str, onnx.TensorProto],
) -> dict[str, onnx.TypeProto]:
    """Check the node against its schema, and give the types of those outputs that can be told.

    `types` are its inputs', and `elements` has the small constants. Shapes that don't fit are left
    for a call to refuse: the node may lie in a branch that is not taken, and real models break
    some of ONNX's rules for shapes.
    """
    imports = [onnx.helper.make_opsetid("", opset)]
    data = {name: elements[name] for name in types if name in elements}
    try:
        return onnx.shape_inference.infer_node_outputs(
            schema, node, types, data, opset_imports=imports
        )
    except onnx.checker.ValidationError as error:
        raise SchemaViolation(error) from None
    except INFERENCE_ERRORS as error:
        violation = SchemaViolation(error)
    plain = {name: without_shape(type_) for name, type_ in types.items()}
    if plain != types or data:
        return check_and_infer(node, schema, opset, plain, {})
    if all(map(is_known, types.values())):
        raise violation
    return {}
