"""Every op under its own name: as `tt.<op>`, and as `client.ops.<op>`.

`tools/generate.py` writes their signatures to `_functions.pyi`.
"""

from typing import NoReturn

from ._lazy.state import Driver, HasClientState
from ._ops import array_method_for
from ._tensor.tensor import FUNCTIONS, Tensor
from .spec.errors import NotFoundError, unknown
from .spec.function_forms import FUNCTION_FORMS
from .spec.ops import OPS

_EXPORTED = FUNCTIONS | {name: getattr(Tensor, name) for name in FUNCTION_FORMS}
__all__ = sorted(_EXPORTED)
globals().update(_EXPORTED)


class _UnknownOpError(NotFoundError, AttributeError):
    """It is an AttributeError too, so that `hasattr` works."""


class Ops(HasClientState[Driver]):
    """The server's ops, from arrays or Tensors to a NumPy array."""

    def __getattr__(self, name: str) -> NoReturn:
        raise _UnknownOpError(unknown("op", name, OPS), "unknown_op")


for _op in OPS.values():
    setattr(Ops, _op.name, array_method_for(_op))
