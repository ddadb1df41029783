"""The routes that are not an op's."""

from .components import (
    COUNT,
    DEVICE,
    FORMAT,
    NAME,
    SCHEMAS,
    SESSION,
    TEXT,
    Json,
    component,
    list_of,
    object_of,
    operation,
    request_body,
)


def _optional(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _by_name(values: Json) -> Json:
    return {"type": "object", "additionalProperties": values}


def _in_path(name: str, example: str) -> Json:
    return {"name": name, "in": "path", "required": True, "schema": NAME, "example": example}


_EMPTY = object_of()
_BODY_ERRORS = (400, 413, 415, 507)
_ID, _SET = _in_path("id", "x"), _in_path("set", "model")
_AFTER_SEQ = {
    "name": "X-After-Seq",
    "in": "header",
    "description": "Store it only if this is still the `seq` of the session's latest batch, or 0.",
    "schema": COUNT,
}
_LEASE = {"id": {"type": ["string", "null"]}, "lease_seconds": {"type": ["number", "null"]}}
_DESCRIBED = object_of(dtype=TEXT, shape=list_of(COUNT))
_WEIGHT_SET = object_of(version=TEXT, tensors=_by_name(_DESCRIBED))
_STEP = _optional(op=TEXT, args={"type": "object"}, store=NAME, device=DEVICE)
_GRAPH_ID, _INPUTS = _in_path("id", "scale"), _by_name(component("Operand"))
_GRAPH_CALL = {**_optional(graph=NAME, args=_INPUTS, store=list_of(NAME)), "required": ["graph"]}
_BATCH = request_body(
    _optional(
        steps=list_of({"anyOf": [{**_STEP, "required": ["op", "args"]}, _GRAPH_CALL]}),
        fetch=list_of(component("Operand")),
        free=list_of(NAME),
        seq={"type": "integer", "minimum": 1},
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
_GRAPH_INPUT = _optional(dtype=TEXT, shape=list_of(COUNT), strides=list_of({"type": "integer"}))
_GRAPH_STEP = _optional(op=TEXT, args={"type": "object"}, store=NAME, label=TEXT)
_GRAPH = request_body(
    _optional(
        inputs=_by_name({**_GRAPH_INPUT, "required": ["dtype", "shape"]}),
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
_LAUNCH = object_of(
    ops=list_of(TEXT),
    label=TEXT,
    shape=list_of(COUNT),
    kernel=TEXT,
    bytes=COUNT,
    seconds={"type": "number"},
)
_UPLOAD = request_body(
    {**SCHEMAS["Tensor"], "properties": {**SCHEMAS["Tensor"]["properties"], "device": DEVICE}},
    {"dtype": "float32", "data": [[1, 2], [3, 4]]},
)
_FILE = {
    "description": "A safetensors file.",
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}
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
            errors=(404, 409, *_BODY_ERRORS),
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
            errors=(409, *_BODY_ERRORS),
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
            object_of(tensors=_by_name(_DESCRIBED)),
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
            errors=(404, 409, *_BODY_ERRORS),
            requestBody=_GRAPH,
        ),
        "delete": operation("graphs", "Free a graph, if it exists.", _EMPTY, _GRAPH_ID, SESSION),
    },
    "/graphs/{id}/explain": {
        "post": operation(
            "graphs",
            "Time each launch of a graph's plan. No tensor changes.",
            object_of(
                steps=COUNT, launches=list_of(_LAUNCH), arena_bytes=COUNT, packed_bytes=COUNT
            ),
            _GRAPH_ID,
            SESSION,
            errors=(404, 409, *_BODY_ERRORS),
            requestBody=request_body(_optional(args=_INPUTS), {"args": {"x": [-1, 0.5, 2]}}),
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
            errors=_BODY_ERRORS,
            requestBody=_FILE,
        ),
        "get": operation("weights", "Describe a weight set.", _WEIGHT_SET, _SET, errors=(404,)),
        "delete": operation("weights", "Delete a weight set.", _EMPTY, _SET, errors=(404,)),
    },
    "/weights": {
        "get": operation(
            "weights", "List the weight sets.", object_of(weights=_by_name(object_of(bytes=COUNT)))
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
                devices=list_of(_EMPTY),
                limits=_by_name(COUNT),
                use=object_of(owner=TEXT, sessions=COUNT, tensors=COUNT, queued=COUNT),
            ),
        )
    },
    "/metrics": {"get": _METRICS},
}
