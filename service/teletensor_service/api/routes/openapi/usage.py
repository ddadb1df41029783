"""The routes that show who uses the server, and that stop work."""

from .components import (
    COUNT,
    SESSION,
    TEXT,
    in_path,
    list_of,
    object_of,
    operation,
    optional,
    request_body,
)

_FLAG, _NUMBER, _NUMBER_OR_NULL = (
    {"type": "boolean"},
    {"type": "number"},
    {"type": ["number", "null"]},
)
_SESSION = object_of(
    id={**TEXT, "description": "A handle to stop it by. It is never its X-Session-Id."},
    bytes=COUNT,
    tensors=COUNT,
    device_seconds=_NUMBER,
    running=_FLAG,
    op={"type": ["string", "null"], "description": "The op that it is running."},
    queued={**COUNT, "description": "Its requests that wait or run."},
    age_seconds=_NUMBER,
)
_OWNER = object_of(
    name=TEXT, bytes=COUNT, device_seconds=_NUMBER, queued=COUNT, sessions=list_of(_SESSION)
)
_DEVICE = object_of(
    device=TEXT,
    name=TEXT,
    used_bytes=COUNT,
    cached_bytes={**COUNT, "description": "Loaded models and plans, which make way for tensors."},
    max_bytes=COUNT,
    running=_FLAG,
    waiting=COUNT,
)
_MODEL = object_of(
    owner={**TEXT, "description": "Who called it."},
    name=TEXT,
    calls=COUNT,
    failures=COUNT,
    calls_per_second=_NUMBER,
    median_seconds=_NUMBER_OR_NULL,
    p95_seconds=_NUMBER_OR_NULL,
)
_USAGE = object_of(
    version=TEXT,
    owner={**TEXT, "description": "The caller."},
    admin=_FLAG,
    stopping=_FLAG,
    devices=list_of(_DEVICE),
    owners=list_of(_OWNER),
    models=list_of(_MODEL),
    ops=list_of(object_of(name=TEXT, calls=COUNT, device_seconds=_NUMBER)),
)

PATHS = {
    "/session/cancel": {
        "post": operation(
            "sessions",
            "Stop the session's running and waiting steps, and spoil what they would have made.",
            object_of(),
            SESSION,
            errors=(400,),
            requestBody=request_body(
                optional(seq={**COUNT, "description": "The latest batch that has been sent."}), {}
            )
            | {"required": False},
        )
    },
    "/usage": {
        "get": operation(
            "server",
            "Memory, device time and sessions: your own, or everyone's for an admin.",
            _USAGE,
        )
    },
    "/sessions/{owner}/{id}": {
        "delete": operation(
            "sessions",
            "Cancel and close a session, by its id in /usage: your own, or anyone's for an admin.",
            object_of(),
            in_path("owner", "default"),
            in_path("id", "5f3a9c01"),
            errors=(404,),
        )
    },
}
