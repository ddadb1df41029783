"""The routes under `/models`, and the step of `/run` that calls a model."""

from .components import (
    BODY_ERRORS,
    COUNT,
    DEVICE,
    FORMAT,
    IS_SHARED,
    LAUNCH,
    NAME,
    PRECISION,
    SESSION,
    SHARED,
    TEXT,
    by_name,
    component,
    file_body,
    in_path,
    list_of,
    object_of,
    operation,
    optional,
    request_body,
)

_NAME = in_path("name", "net")
_OPTIONS = [
    {
        "name": "precision",
        "in": "query",
        "description": "How far the model's float32 products may round.",
        "schema": PRECISION,
    },
    {
        "name": "max_batch",
        "in": "query",
        "description": "The most rows into which calls may be joined along dimension 0.",
        "schema": {"type": "integer", "minimum": 1},
    },
]
_SHAPE = {
    "description": "A free dimension is its name, or null. The shape is null if its rank is free.",
    "type": ["array", "null"],
    "items": {"type": ["integer", "string", "null"]},
}
_TENSORS = list_of(object_of(name=TEXT, dtype=TEXT, shape=_SHAPE))
_DESCRIBED = object_of(
    name=TEXT,
    version={**TEXT, "description": "The SHA-256 of the pushed body."},
    inputs=_TENSORS,
    outputs=_TENSORS,
    precision={"type": ["string", "null"]},
    max_batch={"type": ["integer", "null"]},
)
_DESCRIBED["properties"]["shared"] = IS_SHARED
# What a call and a step have in common.
_CALL_FIELDS = {
    "inputs": by_name({"anyOf": [component("Operand"), {"type": ["number", "boolean"]}]}),
    "store": {**by_name(NAME), "description": "Keep these outputs on the server, as these ids."},
    "version": {**TEXT, "description": "Refuse the call unless this is the stored version."},
    "device": DEVICE,
    "precision": PRECISION,
    "seed": {**COUNT, "description": "For the model's random operators."},
}
_CALL = optional(
    **_CALL_FIELDS,
    outputs={**list_of(TEXT), "description": "The outputs to compute; else all."},
    profile={"type": "boolean", "description": "Time each launch."},
)
_CALL_REPLY = object_of(
    outputs=by_name({"anyOf": [component("Tensor"), component("Reference")]}), version=TEXT
)
_CALL_REPLY["properties"]["profile"] = object_of(
    launches=list_of(LAUNCH), arena_bytes=COUNT, packed_bytes=COUNT
)

STEP = {
    **optional(model=NAME, **_CALL_FIELDS),
    "required": ["model"],
    "description": "It must be the batch's last step, and the batch cannot fetch its results.",
}
PATHS = {
    "/models/{name}": {
        "put": operation(
            "models",
            "Check a model, compile its kernels, and store or replace it.",
            _DESCRIBED,
            _NAME,
            *_OPTIONS,
            SHARED,
            errors=BODY_ERRORS,
            requestBody=file_body("An ONNX file, or a zip of one with its external data."),
        ),
        "get": operation("models", "Describe a model.", _DESCRIBED, _NAME, SHARED, errors=(404,)),
        "post": operation(
            "models",
            "Call a model. The example is for one with the input x.",
            _CALL_REPLY,
            _NAME,
            FORMAT,
            SESSION,
            errors=(404, 409, *BODY_ERRORS),
            requestBody=request_body(_CALL, {"inputs": {"x": [[-2.5, 0.5, 7]]}}),
        ),
        "delete": operation("models", "Delete a model.", object_of(), _NAME, SHARED, errors=(404,)),
    },
    "/models": {
        "get": operation(
            "models", "List the models.", object_of(models=by_name(object_of(bytes=COUNT))), SHARED
        )
    },
}
