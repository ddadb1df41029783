"""Opsets, and what ONNX defines for an operator in each: its schema and its function body."""

import functools
from collections.abc import Iterable

import onnx
import onnx.version_converter
from onnx.defs import OpSchema

from .refusals import INFERENCE_ERRORS, SchemaViolation, invalid, unsupported
from .structure import all_nodes

OLDEST_OPSET = 11
# Both name the domain of ONNX's own operators.
ONNX_DOMAINS = ("", "ai.onnx")


def declared_opset(imports: Iterable[onnx.OperatorSetIdProto]) -> int | None:
    versions = [each.version for each in imports if each.domain in ONNX_DOMAINS]
    if not versions:
        return None
    newest = onnx.defs.onnx_opset_version()
    if versions[-1] < 1:
        raise invalid(f"it declares the opset {versions[-1]}")
    if versions[-1] > newest:
        raise unsupported(f"opset {versions[-1]}; the newest that this server knows is {newest}")
    return versions[-1]


@functools.cache
def find_schema(name: str, opset: int) -> OpSchema | None:
    # ONNX Runtime's optimizer writes this operator into models of opsets that lack it.
    if name == "LayerNormalization":
        opset = max(opset, 17)
    try:
        schema = onnx.defs.get_schema(name, opset)
    except onnx.defs.SchemaError:
        return None
    return None if schema.deprecated else schema


def has_body(schema: OpSchema, opset: int) -> bool:
    return any(each <= opset for each in _fixed_bodies(schema) + _bodies_by_types(schema))


def function_body(
    schema: OpSchema, opset: int, node: onnx.NodeProto, input_types: list[onnx.TypeProto]
) -> onnx.FunctionProto | None:
    """The operator in terms of others, or None if ONNX gives no body for this node."""
    if versions := [each for each in _bodies_by_types(schema) if each <= opset]:
        types = [each.SerializeToString() for each in input_types]
        build = schema.get_context_dependent_function_with_opset_version  # type: ignore[attr-defined]
        try:
            data = build(max(versions), node.SerializeToString(), types)
        except (onnx.checker.ValidationError, *INFERENCE_ERRORS) as error:
            raise SchemaViolation(error) from None
    else:
        version = max(each for each in _fixed_bodies(schema) if each <= opset)
        data = schema.get_function_with_opset_version(version)  # type: ignore[attr-defined]
    body = onnx.FunctionProto.FromString(data)
    defaults = (each.default_value for each in schema.attributes.values())
    body.attribute_proto.extend(each for each in defaults if each.type)
    return body if body.node else None


def _fixed_bodies(schema: OpSchema) -> list[int]:
    return list(schema.function_opset_versions)  # type: ignore[attr-defined]


def _bodies_by_types(schema: OpSchema) -> list[int]:
    return list(schema.context_dependent_function_opset_versions)  # type: ignore[attr-defined]


def upgraded(proto: onnx.ModelProto, opset: int) -> onnx.ModelProto | None:
    """A model of an older opset as one of `OLDEST_OPSET`, or None if ONNX cannot convert it."""
    nodes = [node for node in all_nodes(proto.graph.node) if node.domain in ONNX_DOMAINS]
    names = {node.op_type for node in nodes}
    if all(_since(name, opset) == _since(name, OLDEST_OPSET) for name in names):
        return proto
    try:
        return onnx.version_converter.convert_version(proto, OLDEST_OPSET)
    except MemoryError:
        raise
    except Exception:
        # Its C++ raises half a dozen kinds of exception, with no common base.
        return None


def _since(name: str, opset: int) -> int | None:
    schema = find_schema(name, opset)
    return schema.since_version if schema else None
