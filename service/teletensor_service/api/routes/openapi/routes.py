"""The routes that are neither an op's nor a model's."""

from . import models
from .components import (
    BODY_ERRORS,
    COUNT,
    DEVICE,
    FORMAT,
    IS_SHARED,
    LAUNCH,
    NAME,
    PRECISION,
    SCHEMAS,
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

_EMPTY = object_of()
_ID, _SET = in_path("id", "x"), in_path("set", "model")
_AFTER_SEQ = {
    "name": "X-After-Seq",
    "in": "header",
    "description": "Store it only if this is still the `seq` of the session's latest batch, or 0.",
    "schema": COUNT,
}
_LEASE = {"id": {"type": ["string", "null"]}, "lease_seconds": {"type": ["number", "null"]}}
_DESCRIBED = object_of(dtype=TEXT, shape=list_of(COUNT))
_WEIGHT_SET = object_of(version=TEXT, tensors=by_name(_DESCRIBED))
_WEIGHT_SET["properties"]["shared"] = IS_SHARED
_STEP = optional(op=TEXT, args={"type": "object"}, store=NAME, device=DEVICE)
_GRAPH_ID, _INPUTS = in_path("id", "scale"), by_name(component("Operand"))
_GRAPH_CALL = {**optional(graph=NAME, args=_INPUTS, store=list_of(NAME)), "required": ["graph"]}
_BATCH = request_body(
    optional(
        steps=list_of({"anyOf": [{**_STEP, "required": ["op", "args"]}, _GRAPH_CALL, models.STEP]}),
        fetch=list_of(component("Operand")),
        free=list_of(NAME),
        describe={**list_of(NAME), "description": "Tensors to describe, once the batch has run."},
        seq={"type": "integer", "minimum": 1},
        precision=PRECISION,
    ),
    {
        "steps": [
            {"op": "clamp", "args": {"input": [-2.5, 0.5, 7], "min": 0}, "store": "a"},
            {"op": "clamp_", "args": {"input": {"id": "a"}, "max": 6}},
        ],
        "fetch": [{"id": "a"}],
        "free": ["a"],
    },
)
_BATCH_REPLY = object_of(
    outputs=list_of({"anyOf": [component("Tensor"), {"type": "null"}]}),
    errors=list_of(component("Error")),
)
_BATCH_REPLY["properties"]["described"] = list_of(
    {"anyOf": [object_of(id=TEXT, dtype=TEXT, shape=list_of(COUNT), device=TEXT), {"type": "null"}]}
)
_GRAPH_INPUT = optional(dtype=TEXT, shape=list_of(COUNT), strides=list_of({"type": "integer"}))
_GRAPH_STEP = optional(op=TEXT, args={"type": "object"}, store=NAME, label=TEXT)
_GRAPH = request_body(
    optional(
        inputs=by_name({**_GRAPH_INPUT, "required": ["dtype", "shape"]}),
        steps=list_of({**_GRAPH_STEP, "required": ["op", "args"]}),
        outputs=list_of(component("Operand")),
        device=DEVICE,
    ),
    {
        "inputs": {"x": {"dtype": "float32", "shape": [3]}},
        "steps": [
            {"op": "mul", "args": {"input": {"id": "x"}, "other": 2}, "store": "a"},
            {"op": "clamp", "args": {"input": {"id": "a"}, "min": 0}, "store": "b"},
        ],
        "outputs": [{"id": "b"}],
    },
)
_UPLOAD = request_body(
    {**SCHEMAS["Tensor"], "properties": {**SCHEMAS["Tensor"]["properties"], "device": DEVICE}},
    {"dtype": "float32", "data": [[1, 2], [3, 4]]},
)
_METRICS = operation("server", "Metrics, for Prometheus.", TEXT)
_METRICS["responses"]["200"]["content"] = {"text/plain": {"schema": TEXT}}

PATHS = {
    "/run": {
        "post": operation(
            "tensors",
            "Run steps, then fetch tensors, then free some.",
            _BATCH_REPLY,
            FORMAT,
            SESSION,
            errors=(404, 409, *BODY_ERRORS),
            requestBody=_BATCH,
        )
    },
    "/tensors/{id}": {
        "put": operation(
            "tensors",
            "Upload a tensor, keeping its buffer and layout.",
            component("Reference"),
            _ID,
            SESSION,
            _AFTER_SEQ,
            errors=(409, *BODY_ERRORS),
            requestBody=_UPLOAD,
        ),
        "get": operation(
            "tensors",
            "Download a tensor, row-major.",
            component("Tensor"),
            _ID,
            FORMAT,
            SESSION,
            errors=(404, 413, 507),
        ),
        "delete": operation("tensors", "Free a tensor, if it exists.", _EMPTY, _ID, SESSION),
    },
    "/tensors": {
        "get": operation(
            "tensors",
            "List the session's tensors.",
            object_of(tensors=by_name(_DESCRIBED)),
            SESSION,
        )
    },
    "/graphs/{id}": {
        "put": operation(
            "graphs",
            "Store or replace a graph, for steps of /run to call.",
            object_of(id=TEXT, outputs=list_of(_DESCRIBED)),
            _GRAPH_ID,
            SESSION,
            errors=(404, 409, *BODY_ERRORS),
            requestBody=_GRAPH,
        ),
        "delete": operation("graphs", "Free a graph, if it exists.", _EMPTY, _GRAPH_ID, SESSION),
    },
    "/graphs/{id}/explain": {
        "post": operation(
            "graphs",
            "Time each launch of a graph's plan. No tensor changes.",
            object_of(steps=COUNT, launches=list_of(LAUNCH), arena_bytes=COUNT, packed_bytes=COUNT),
            _GRAPH_ID,
            SESSION,
            errors=(404, 409, *BODY_ERRORS),
            requestBody=request_body(
                optional(args=_INPUTS, precision=PRECISION), {"args": {"x": [-1, 0.5, 2]}}
            ),
        )
    },
    "/session": {
        "post": operation(
            "sessions",
            "Open a session, unless it is open.",
            object_of(**_LEASE),
            {**SESSION, "required": True, "example": "my-session"},
        ),
        "get": operation(
            "sessions",
            "Report the session's use.",
            object_of(**_LEASE, tensors=COUNT, bytes=COUNT),
            SESSION,
        ),
        "delete": operation("sessions", "Close the session and free its tensors.", _EMPTY, SESSION),
    },
    "/weights/{set}": {
        "put": operation(
            "weights",
            "Store or replace a weight set.",
            _WEIGHT_SET,
            _SET,
            SHARED,
            errors=BODY_ERRORS,
            requestBody=file_body("A safetensors file."),
        ),
        "get": operation(
            "weights", "Describe a weight set.", _WEIGHT_SET, _SET, SHARED, errors=(404,)
        ),
        "delete": operation("weights", "Delete a weight set.", _EMPTY, _SET, SHARED, errors=(404,)),
    },
    "/weights": {
        "get": operation(
            "weights",
            "List the weight sets.",
            object_of(weights=by_name(object_of(bytes=COUNT))),
            SHARED,
        )
    },
    "/ops": {
        "get": operation(
            "server",
            "Every op, with its arguments, dtypes and devices.",
            object_of(ops=list_of(_EMPTY)),
        )
    },
    "/info": {
        "get": operation(
            "server",
            "Versions, devices, limits and the owner's use.",
            object_of(
                version=TEXT,
                protocol_version=COUNT,
                default_device=TEXT,
                default_precision=PRECISION,
                devices=list_of(_EMPTY),
                limits=by_name({"type": "number"}),
                admin={"type": "boolean"},
                use=object_of(owner=TEXT, sessions=COUNT, tensors=COUNT, queued=COUNT),
            ),
        )
    },
    "/metrics": {"get": _METRICS},
}
