"""The client of teletensor. Its interface is `__all__` and `_LIKE_BUILTINS`."""

from math import e, inf, nan, pi
from typing import TYPE_CHECKING

from . import _functions, nn, optim
from ._autograd.mode import enable_grad, inference_mode, is_grad_enabled, no_grad, set_grad_enabled
from ._client import AsyncClient, Client
from ._compile.function import compile as compile
from ._connect import connect, connect_async
from ._dtype_info import finfo, iinfo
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
from .spec.dtypes import float16 as half
from .spec.dtypes import float64 as double
from .spec.dtypes import int16 as short
from .spec.dtypes import int64 as long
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

float, int = float32, int32

# They are public, but `from teletensor import *` must not hide Python's own.
_LIKE_BUILTINS = {"all", "any", "compile", "float", "int", "max", "min", "round"}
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
    "connect",
    "connect_async",
    "double",
    "e",
    "enable_grad",
    "finfo",
    "float16",
    "float32",
    "float64",
    "half",
    "iinfo",
    "inf",
    "inference_mode",
    "int8",
    "int16",
    "int32",
    "int64",
    "is_grad_enabled",
    "local",
    "long",
    "nan",
    "nn",
    "no_grad",
    "optim",
    "pi",
    "set_grad_enabled",
    "short",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]
__all__ += [name for name in _functions.__all__ if name not in _LIKE_BUILTINS]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """PyTorch's `torch.zeros` and its kin need a server here."""
        hint = f"; use client.{name}" if hasattr(Client, name) and name[0] != "_" else ""
        raise AttributeError(f"module 'teletensor' has no attribute {name!r}{hint}")
