"""The client of teletensor, a tensor service. The names in `__all__` are its whole interface."""

from ._client import Client, connect
from .spec import VERSION as __version__
from .spec.errors import (
    ArgumentError,
    AuthError,
    ConflictError,
    DeviceError,
    DTypeError,
    Error,
    IndexOutOfRangeError,
    LayoutError,
    NotFoundError,
    OutOfMemoryError,
    OverloadedError,
    RequestTimeoutError,
    ServerError,
    SessionGoneError,
    ShapeError,
    TooLargeError,
    TransportError,
)

__all__ = [
    "ArgumentError",
    "AuthError",
    "Client",
    "ConflictError",
    "DTypeError",
    "DeviceError",
    "Error",
    "IndexOutOfRangeError",
    "LayoutError",
    "NotFoundError",
    "OutOfMemoryError",
    "OverloadedError",
    "RequestTimeoutError",
    "ServerError",
    "SessionGoneError",
    "ShapeError",
    "TooLargeError",
    "TransportError",
    "__version__",
    "connect",
]
