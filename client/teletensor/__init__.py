"""The client of teletensor, a tensor service. The names in `__all__` are its whole interface."""

from . import _functions, optim
from ._autograd.mode import no_grad
from ._client import AsyncClient, Client
from ._compile.function import compile
from ._connect import connect, connect_async
from ._functions import *  # noqa: F403 - one function for each op
from ._local import local
from ._tensor.tensor import Tensor
from .spec import VERSION as __version__
from .spec.dtypes import (
    bfloat16,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from .spec.dtypes import bool_ as bool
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
    "AsyncClient",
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
    "Tensor",
    "TooLargeError",
    "TransportError",
    "__version__",
    "bfloat16",
    "bool",
    "compile",
    "connect",
    "connect_async",
    "float16",
    "float32",
    "float64",
    "int8",
    "int16",
    "int32",
    "int64",
    "local",
    "no_grad",
    "optim",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]
__all__ += _functions.__all__
