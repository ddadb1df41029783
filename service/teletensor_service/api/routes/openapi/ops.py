"""`GET /ops` and the ops' part of the OpenAPI document, both from the declarations."""

from collections.abc import Mapping

from teletensor.spec.declare.op import Parameter
from teletensor.spec.dtypes import NAMES
from teletensor.spec.ops import PUBLIC_OPS, Op

from ....backends.protocol import Backend
from ....planner.support import has_op
from .components import (
    DEVICE,
    FORMAT,
    NAME,
    PRECISION,
    SESSION,
    Json,
    component,
    request_body,
    responses,
)


def describe_ops(backends: Mapping[str, Backend]) -> list[Json]:
    return [
        {
            "name": op.name,
            "description": op.doc,
            "arguments": [_describe_parameter(op, each) for each in op.parameters.values()],
            "in_place": op.in_place,
            "dtypes": [NAMES[dtype] for dtype in op.dtypes],
            **_describe_support(op, backends),
        }
        for op in PUBLIC_OPS.values()
    ]


def _describe_support(op: Op, backends: Mapping[str, Backend]) -> Json:
    """The devices that have the op, and for any of them the op's dtypes that it lacks."""
    kernels = {name: backends[name].target.kernels for name in sorted(backends)}
    missing = {
        name: [NAMES[dtype] for dtype in op.dtypes if dtype not in each.dtypes]
        for name, each in kernels.items()
        if has_op(op, each)
    }
    return {"devices": [*missing], "missing_dtypes": {n: e for n, e in missing.items() if e}}


def _describe_parameter(op: Op, parameter: Parameter) -> Json:
    name, kind, required, default = parameter
    described = {
        "name": name,
        "kind": kind.name,
        "required": required,
        "aliases": op.aliases_of(name),
    }
    return described if required else {**described, "default": default}


def op_paths() -> Json:
    return {f"/ops/{op.name}": {"post": _operation(op)} for op in PUBLIC_OPS.values()}


def _operation(op: Op) -> Json:
    properties, required = {}, []
    for name, kind, is_required, default in op.parameters.values():
        forms = [component("Operand")] if kind.takes_tensor else []
        if kind.is_many:
            forms = [{"type": "array", "items": forms[0], "minItems": 1}]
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
    reply = component("Replies" if op.result_names else "Reply")
    if op.several_if:
        ids = {"type": "array", "items": NAME, "minItems": 2, "maxItems": len(op.result_names)}
        described = "Keep the result on the server as this id, or several results as these ids."
        properties["store"] = {"anyOf": [NAME, ids], "description": described}
        reply = {"anyOf": [component("Reply"), reply]}
    elif op.result_names:
        count, results = len(op.result_names), " and ".join(op.result_names)
        ids = {"type": "array", "items": NAME, "minItems": count, "maxItems": count}
        properties["store"] = {**ids, "description": f"Keep {results} on the server, as these ids."}
    elif not op.in_place:
        properties["store"] = {**NAME, "description": "Keep the result on the server, as this id."}
    body = {
        "type": "object",
        "properties": {**properties, "device": DEVICE, "precision": PRECISION},
        "additionalProperties": False,
        **({"allOf": required} if required else {}),
    }
    return {
        "operationId": op.name,
        "tags": ["ops"],
        "summary": op.doc.partition("\n")[0],
        "description": op.doc,
        "parameters": [FORMAT, SESSION],
        "requestBody": request_body(body, op.example),
        "responses": responses(reply, 400, 404, 409, 413, 415, 507),
    }
