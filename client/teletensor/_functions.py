"""Every op under its own name: as `tt.<op>`, and as `client.ops.<op>`.

`tools/generate.py` writes their signatures to `_functions.pyi`.
"""

from typing import NoReturn

from ._lazy.state import Driver, HasClientState
from ._ops import array_method_for
from ._tensor.tensor import FUNCTIONS
from .spec.errors import NotFoundError, unknown
from .spec.ops import OPS

__all__ = sorted(FUNCTIONS)
globals().update(FUNCTIONS)


class _UnknownOpError(NotFoundError, AttributeError):
    """It is an AttributeError too, so that `hasattr` works."""


class Ops(HasClientState[Driver]):
    """The server's ops, from arrays or Tensors to a NumPy array."""

    def __getattr__(self, name: str) -> NoReturn:
        raise _UnknownOpError(unknown("op", name, OPS), "unknown_op")


for _op in OPS.values():
    setattr(Ops, _op.name, array_method_for(_op))
