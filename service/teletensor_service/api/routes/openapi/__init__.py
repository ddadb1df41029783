"""The OpenAPI document of the routes that are plain ASGI, which FastAPI cannot describe."""

from . import models, usage, v2
from .components import SCHEMAS, Json
from .ops import describe_ops, op_paths
from .routes import PATHS

__all__ = ["add_routes", "describe_ops"]

_KEY = {"type": "http", "scheme": "bearer", "description": "The secret of a key."}


def add_routes(document: Json) -> Json:
    return {
        **document,
        # Relative to the document's own URL, so that calls keep a proxy's path prefix.
        "servers": [{"url": "."}],
        "paths": op_paths() | models.PATHS | PATHS | usage.PATHS | v2.PATHS | document["paths"],
        "components": {"schemas": SCHEMAS, "securitySchemes": {"key": _KEY}},
        # Only a server that has keys asks for one.
        "security": [{"key": []}, {}],
    }
