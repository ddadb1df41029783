"""Every op under its own name: as `tt.<op>`, and as `client.ops.<op>`.

`tools/generate.py` writes their signatures to `_functions.pyi`.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NoReturn

from ._lazy.state import Driver, HasClientState
from ._ops import array_method_for
from ._tensor.tensor import FUNCTIONS, Tensor
from .spec.errors import ArgumentError, NotFoundError, shown, unknown
from .spec.function_forms import FUNCTION_FORMS
from .spec.ops import PUBLIC_OPS
from .spec.python_names import ALIASES


def _as_function(method: Callable[..., Any]) -> Callable[..., Any]:
    """What a method calls `self`, PyTorch's function calls `input`."""
    if "self" not in inspect.signature(method).parameters:
        return method

    @functools.wraps(method)
    def function(*args: Any, **kwargs: Any) -> Any:
        args = args or ((kwargs.pop("input"),) if "input" in kwargs else ())
        if not args or not isinstance(args[0], Tensor):
            got = shown(args[0]) if args else "none"
            raise ArgumentError(f"{method.__name__}: input must be a Tensor; got {got}")
        return method(*args, **kwargs)

    return function


@functools.wraps(FUNCTIONS["where"])
def _where(*args: Any, **kwargs: Any) -> Any:
    """As in PyTorch, a condition alone asks for the places where it holds."""
    if len(args) == 1 and not kwargs and isinstance(args[0], Tensor):
        return args[0].nonzero(as_tuple=True)
    return FUNCTIONS["where"](*args, **kwargs)


_EXPORTED = {name: function for name, function in FUNCTIONS.items() if name in PUBLIC_OPS}
_EXPORTED |= {name: _as_function(getattr(Tensor, name)) for name in FUNCTION_FORMS}
_EXPORTED["where"] = _where
_EXPORTED |= {alias: _EXPORTED[name] for alias, name in ALIASES.items()}
__all__ = sorted(_EXPORTED)
globals().update(_EXPORTED)


class _UnknownOpError(NotFoundError, AttributeError):
    """It is an AttributeError too, so that `hasattr` works."""


class Ops(HasClientState[Driver]):
    """The server's ops, from arrays or Tensors to a NumPy array."""

    def __getattr__(self, name: str) -> NoReturn:
        raise _UnknownOpError(unknown("op", name, PUBLIC_OPS), "unknown_op")


for _op in PUBLIC_OPS.values():
    setattr(Ops, _op.name, array_method_for(_op))
