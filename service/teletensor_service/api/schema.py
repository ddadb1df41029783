"""`GET /ops` and the ops' part of the OpenAPI document, both from the declarations."""

from typing import Any

from teletensor.spec.codec import JSON, MSGPACK
from teletensor.spec.dtypes import NAMES
from teletensor.spec.errors import ERRORS
from teletensor.spec.layout import MAX_RANK
from teletensor.spec.ops import OPS, Op
from teletensor.spec.ops.declare import Parameter

from ..engine.dispatcher import Dispatcher

Json = dict[str, Any]


def _reference(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


_COUNTS = {"type": "array", "items": {"type": ["integer", "string"]}, "maxItems": MAX_RANK}
_SCHEMAS = {
    "NestedList": {
        "description": 'Numbers in nested lists. "NaN" and "Infinity" may be strings.',
        "type": "array",
        "items": {"type": ["number", "boolean", "string", "array"]},
    },
    "Tensor": {
        "description": "A physical buffer, and the logical view of it, counted in elements.",
        "type": "object",
        "required": ["dtype", "data"],
        "additionalProperties": False,
        "properties": {
            "dtype": {"type": "string", "description": ", ".join(NAMES.values())},
            "shape": _COUNTS,
            "strides": {**_COUNTS, "description": "Row-major if left out."},
            "offset": {"type": ["integer", "string"], "default": 0},
            "data": {
                "description": "Little-endian bytes (base64 in JSON, bin in msgpack), or a list.",
                "anyOf": [{"type": "string"}, _reference("NestedList")],
            },
        },
    },
    "Reply": {
        "type": "object",
        "required": ["output"],
        "properties": {"output": _reference("Tensor")},
    },
    "Error": {
        "type": "object",
        "required": ["error", "code"],
        "properties": {
            "error": {"type": "string", "description": "The cause, for people."},
            "code": {"type": "string", "description": "Stable, for programs."},
        },
    },
}
_FORMAT = {
    "name": "format",
    "in": "query",
    "description": "`list` returns `data` as nested lists.",
    "schema": {"type": "string", "enum": ["list"]},
    "example": "list",
}
_DEVICE = {"type": "string", "description": "`cpu`, `cuda` or `cuda:N`; else the server's default."}


def describe_ops(dispatcher: Dispatcher) -> list[Json]:
    keys = dispatcher.registered()
    return [
        {
            "name": op.name,
            "description": op.doc,
            "arguments": [_describe_parameter(op, each) for each in op.parameters.values()],
            "in_place": op.in_place,
            "dtypes": [NAMES[dtype] for dtype in op.dtypes],
            "devices": sorted({device for name, device, _ in keys if name == op.name}),
        }
        for op in OPS.values()
    ]


def _describe_parameter(op: Op, parameter: Parameter) -> Json:
    name, kind, required, default = parameter
    described = {
        "name": name,
        "kind": kind.name,
        "required": required,
        "aliases": op.aliases_of(name),
    }
    return described if required else {**described, "default": default}


def add_ops(document: Json) -> Json:
    """The OpenAPI document with a path for each op in front."""
    paths = {f"/ops/{op.name}": {"post": _operation(op)} for op in OPS.values()}
    return {**document, "paths": paths | document["paths"], "components": {"schemas": _SCHEMAS}}


def _operation(op: Op) -> Json:
    properties, required = {}, []
    for name, kind, is_required, default in op.parameters.values():
        forms = [_reference("Tensor"), _reference("NestedList")] if kind.takes_tensor else []
        schema: Json = {"anyOf": forms + [kind.schema] * (kind.schema is not None)}
        if not is_required:
            schema = {"anyOf": [*schema["anyOf"], {"type": "null"}], "default": default}
        properties[name] = schema
        aliases = op.aliases_of(name)
        properties |= {
            alias: {**schema, "description": f"The same as `{name}`."} for alias in aliases
        }
        if is_required:
            required.append({"anyOf": [{"required": [each]} for each in (name, *aliases)]})
    body = {
        "type": "object",
        "properties": {**properties, "device": _DEVICE},
        "additionalProperties": False,
        "allOf": required,
    }
    reply = {"schema": _reference("Reply")}
    responses = {
        "200": {
            "description": "The result.",
            "content": {JSON.media_type: reply, MSGPACK.media_type: reply},
        }
    }
    for status in (400, 413, 415, 422, 507):
        responses[str(status)] = {
            "description": ", ".join(code for code, row in ERRORS.items() if row[0] == status),
            "content": {JSON.media_type: {"schema": _reference("Error")}},
        }
    return {
        "operationId": op.name,
        "tags": ["ops"],
        "summary": op.doc.partition("\n")[0],
        "description": op.doc,
        "parameters": [_FORMAT],
        "requestBody": {
            "description": "The same structure may be sent as `application/msgpack`.",
            "required": True,
            "content": {JSON.media_type: {"schema": body, "example": op.example}},
        },
        "responses": responses,
    }
