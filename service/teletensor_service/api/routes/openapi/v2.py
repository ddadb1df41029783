"""The routes of the Open Inference Protocol."""

from teletensor.spec.ops import PUBLIC_OPS

from ..v2.datatypes import DATATYPES
from ..v2.lookup import MODEL_VERSION
from .components import COUNT, NAME, TEXT, Json, list_of, object_of, operation, request_body

_MODEL = {
    "name": "model",
    "in": "path",
    "required": True,
    "description": "One of your models, or an op.",
    "schema": {"anyOf": [{"type": "string", "enum": list(PUBLIC_OPS)}, NAME]},
    "example": "clamp",
}
_VERSION = {
    "name": "version",
    "in": "path",
    "required": True,
    "description": "1 is the current version. A stored model also answers to its SHA-256.",
    "schema": {"type": "string", "pattern": f"^({MODEL_VERSION}|[0-9a-f]{{64}})$"},
    "example": MODEL_VERSION,
}
_TENSOR = object_of(name=TEXT, datatype={"enum": list(DATATYPES.values())}, shape=list_of(COUNT))
_FILLED = {
    **_TENSOR,
    "properties": {**_TENSOR["properties"], "data": list_of({}), "parameters": object_of()},
}
_INFER = request_body(
    {
        "type": "object",
        "additionalProperties": False,
        "properties": {
            "id": TEXT,
            "model_name": TEXT,
            "model_version": TEXT,
            "parameters": object_of(),
            "inputs": list_of(_FILLED),
            "outputs": list_of(object_of(name=TEXT)),
        },
    },
    {
        "inputs": [{"name": "input", "datatype": "FP32", "shape": [3], "data": [-2.5, 0.5, 7]}],
        "parameters": {"min": 0, "max": 6},
    },
) | {"description": "JSON, which binary tensors may follow: see Inference-Header-Content-Length."}
_STATISTICS = object_of(
    model_stats=list_of(object_of(name=TEXT, inference_count=COUNT, inference_stats=object_of()))
)
_ROUTES = {
    "": ("Describe a model.", object_of(name=TEXT, inputs=list_of(_TENSOR))),
    "/config": ("Give a model's configuration.", object_of(name=TEXT)),
    "/ready": ("200 if the model is ready.", object_of(name=TEXT)),
    "/stats": ("Count and time a stored model's calls.", _STATISTICS),
}


def _model_paths(path: str, *parameters: Json) -> Json:
    reply = object_of(model_name=TEXT, outputs=list_of(_FILLED))
    errors = (400, 404, 409, 413, 415, 507)
    infer = operation(
        "v2", "Run a model or an op.", reply, *parameters, errors=errors, requestBody=_INFER
    )
    infer["responses"]["200"]["content"]["application/octet-stream"] = {}
    return {f"{path}/infer": {"post": infer}} | {
        path + suffix: {"get": operation("v2", summary, described, *parameters, errors=(404, 409))}
        for suffix, (summary, described) in _ROUTES.items()
    }


PATHS = {
    "/v2": {"get": operation("v2", "Describe the server.", object_of(name=TEXT, version=TEXT))},
    "/v2/repository/index": {
        "post": operation("v2", "List the models.", list_of(object_of(name=TEXT, state=TEXT)))
    },
    "/v2/models/stats": {
        "get": operation("v2", "Count and time the calls of all your models.", _STATISTICS)
    },
    **_model_paths("/v2/models/{model}", _MODEL),
    **_model_paths("/v2/models/{model}/versions/{version}", _MODEL, _VERSION),
}
