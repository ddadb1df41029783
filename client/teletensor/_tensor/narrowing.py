"""`narrow` with a tensor as its start.

Only the server knows that start, so the result cannot be a view. It is a copy, and what is written
to the copy is written back.
"""

from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._autograd.mode import is_enabled
from .._autograd.tape import Tracked, edge_to
from .._lazy.state import RemoteStorage
from .._tracing import active
from ..spec import views
from ..spec.dtypes import INTEGERS, NAMES, int64
from ..spec.errors import ArgumentError, DTypeError, ShapeError
from ..spec.layout import Layout, View
from ..spec.placement import read_only_weight

Source = TypeVar("Source", bound=Tracked)


class Narrowed(NamedTuple):
    """Where a storage's elements were copied from. `base` is None if that is no longer known."""

    base: Tracked | None
    dim: int
    indices: Tracked | None
    # The version of the base's storage for which the copy is right.
    version: int
    # Whether it was taken inside a compiled function.
    is_traced: bool

    def check_writable(self, op: str, has_gradient: bool = False) -> None:
        if self.base is None:
            cause = "a compiled function has returned it"
        elif self.base._view.storage.record is None:
            raise read_only_weight(op)
        elif self.base._view.storage.version != self.version:
            cause = "the tensor that it was taken from has been written since"
        elif has_gradient or (is_enabled.get() and edge_to(self.base)):
            cause = "a gradient would have to pass through the write"
        else:
            return self.base._view.layout.check_writable()
        raise ArgumentError(
            f"{op}: cannot write to this result of narrow with a tensor as its start, since "
            f"{cause}; use index_copy_"
        )

    def write_back(self, storage: RemoteStorage) -> None:
        if active.get() is not None and not self.is_traced:
            # Each call of the compiled function does it.
            return
        base: Any = self.base
        whole = type(base)(View(base.dtype, storage.layout, storage))
        base.index_copy_(self.dim, self.indices, whole.detach())
        storage.narrowed = self._replace(version=base._view.storage.version)


RETURNED = Narrowed(None, 0, None, 0, False)


def narrow_at(base: Source, dim: int, start: Tracked, length: int) -> Source:
    if start.dtype not in INTEGERS:
        raise DTypeError(f"narrow: start must be an integer; got {NAMES[start.dtype]}")
    if start.numel() != 1:
        raise ShapeError(f"narrow: start must have one element; got shape {list(start.shape)}")
    layout, source = views.narrow(base._view.layout, dim, 0, length), base._view.storage
    dim, first = views.dimension_of(layout, dim), start.reshape(()).to_dtype(int64)
    steps = np.arange(layout.shape[dim])
    steps_beside = first._new(View(int64, Layout.row_major(steps.shape), steps))
    indices = (first < 0).where_cond(first + base.shape[dim], first) + steps_beside
    result = base.index_select(dim, indices)
    narrowed = Narrowed(base, dim, indices, source.version, active.get() is not None)
    result._view.storage.narrowed = narrowed
    return result
