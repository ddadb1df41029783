"""The parts that the descriptions of several routes share."""

from typing import Any

from teletensor.spec.codec import JSON, MSGPACK
from teletensor.spec.dtypes import NAMES
from teletensor.spec.errors import ERRORS
from teletensor.spec.layout import MAX_RANK
from teletensor.spec.names import NAME_PATTERN
from teletensor.spec.precision import PRECISIONS

Json = dict[str, Any]


def component(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


TEXT, COUNT = {"type": "string"}, {"type": "integer"}
NAME = {"type": "string", "pattern": f"^{NAME_PATTERN}$"}
_COUNTS = {"type": "array", "items": {"type": ["integer", "string"]}, "maxItems": MAX_RANK}
_VIEW = {
    "dtype": {"type": "string", "description": ", ".join(NAMES.values())},
    "shape": _COUNTS,
    "strides": {**_COUNTS, "description": "Row-major if left out."},
    "offset": {"type": ["integer", "string"], "default": 0},
}
SCHEMAS: Json = {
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
            **_VIEW,
            "data": {
                "description": "Little-endian bytes (base64 in JSON, bin in msgpack), or a list.",
                "anyOf": [{"type": "string"}, component("NestedList")],
            },
        },
    },
    "Reference": {
        "description": "A session's tensor. With `shape`, a view of its storage.",
        "type": "object",
        "required": ["id"],
        "additionalProperties": False,
        "properties": {"id": NAME, **_VIEW},
    },
    "Weight": {
        "description": "A tensor of a weight set, as `SET/NAME`. With `shape`, a view of it.",
        "type": "object",
        "required": ["weight"],
        "additionalProperties": False,
        "properties": {"weight": {"type": "string"}, "version": {"type": "string"}, **_VIEW},
    },
    "Operand": {"anyOf": list(map(component, ["Tensor", "Reference", "Weight", "NestedList"]))},
    "Reply": {
        "type": "object",
        "required": ["output"],
        "properties": {"output": {"anyOf": [component("Tensor"), component("Reference")]}},
    },
    "Replies": {
        "type": "object",
        "required": ["outputs"],
        "properties": {
            "outputs": {
                "type": "array",
                "items": {"anyOf": [component("Tensor"), component("Reference")]},
            }
        },
    },
    "Error": {
        "type": "object",
        "required": ["error", "code"],
        "properties": {
            "error": {"type": "string", "description": "The cause, for people."},
            "code": {"type": "string", "description": "Stable, for programs."},
            "step": {"type": ["integer", "null"], "description": "In a batch, counted from 0."},
            "fetch": {"type": "integer", "description": "In a batch, counted from 0."},
        },
    },
}
FORMAT = {
    "name": "format",
    "in": "query",
    "description": "`list` returns `data` as nested lists.",
    "schema": {"type": "string", "enum": ["list"]},
    "example": "list",
}
DEVICE = {"type": "string", "description": "`cpu`, `cuda`, `cuda:N`, `webgpu`, or the default."}
PRECISION = {
    "type": "string",
    "enum": list(PRECISIONS),
    "description": "How far the products in float32 convolutions, matmuls and attention may round.",
}
SESSION = {
    "name": "X-Session-Id",
    "in": "header",
    "description": "A session opened with `POST /session`; else the default session.",
    "schema": NAME,
}
SHARED = {
    "name": "shared",
    "in": "query",
    "description": "What every owner can use, in place of your own. Only an admin may change it.",
    "schema": {"type": "boolean", "default": False},
}
IS_SHARED = {"const": True, "description": "Left out if it is the owner's own."}
BODY_ERRORS = (400, 413, 415, 507)
_ANY_REQUESTS_STATUSES = (401, 403, 408, 410, 413, 422, 429, 503)


def request_body(schema: Json, example: Json) -> Json:
    return {
        "description": "The same structure may be sent as `application/msgpack`.",
        "required": True,
        "content": {JSON.media_type: {"schema": schema, "example": example}},
    }


def file_body(description: str) -> Json:
    content = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
    return {"description": description, "required": True, "content": content}


def responses(schema: Json, *statuses: int) -> Json:
    """The reply, and the errors of these statuses."""
    content = {codec.media_type: {"schema": schema} for codec in (JSON, MSGPACK)}
    described = {"200": {"description": "Done.", "content": content}}
    for status in sorted({*_ANY_REQUESTS_STATUSES, *statuses}):
        described[str(status)] = {
            "description": ", ".join(code for code, row in ERRORS.items() if row[0] == status),
            "content": {JSON.media_type: {"schema": component("Error")}},
        }
    return described


def object_of(**properties: Json) -> Json:
    return {"type": "object", "required": list(properties), "properties": properties}


def list_of(items: Json) -> Json:
    return {"type": "array", "items": items}


def optional(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def by_name(values: Json) -> Json:
    return {"type": "object", "additionalProperties": values}


def in_path(name: str, example: str) -> Json:
    return {"name": name, "in": "path", "required": True, "schema": NAME, "example": example}


def operation(
    tag: str,
    summary: str,
    reply: Json,
    *parameters: Json,
    errors: tuple[int, ...] = (),
    **more: Json,
) -> Json:
    described = {"tags": [tag], "summary": summary, "parameters": list(parameters), **more}
    return {**described, "responses": responses(reply, *errors)}


LAUNCH = object_of(
    ops=list_of(TEXT),
    label=TEXT,
    shape=list_of(COUNT),
    kernel=TEXT,
    bytes=COUNT,
    seconds={"type": "number"},
)
