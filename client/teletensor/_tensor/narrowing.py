"""`narrow` with a tensor as its start, and a tensor of rank 0 as an index.

Only the server knows that start, so the result cannot be a view. It is a copy, and what is written
to the copy is written back.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._autograd.mode import is_enabled, no_grad
from .._autograd.recording import check_recorded_write
from .._autograd.tape import Root, Tracked, edge_to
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
    # It writes a tensor of the copy's shape to the base's elements.
    write: Callable[[Any], object]
    # The version of the base's storage for which the copy is right.
    version: int
    # Whether it was taken inside a compiled function.
    is_traced: bool

    def check_writable(self, op: str, has_gradient: bool) -> None:
        if self.base is None:
            cause = "a compiled function has returned it"
        elif self.base._view.storage.record is None:
            raise read_only_weight(op)
        elif self.base._view.storage.version != self.version:
            cause = "the tensor that it was taken from has been written since"
        elif has_gradient and self._is_left_to_the_call():
            cause = "a gradient would have to leave a compiled function through the write"
        elif not has_gradient and is_enabled.get() and edge_to(self.base):
            cause = "its source has a gradient, which this write would pass by"
        else:
            if has_gradient:
                check_recorded_write(op, self.base)
            return self.base._view.layout.check_writable()
        raise ArgumentError(
            f"{op}: cannot write to this part of a tensor, whose place is itself a tensor, since "
            f"{cause}; assign to the whole, or use index_copy_"
        )

    def write_back(self, storage: RemoteStorage, root: Root | None = None) -> None:
        """`root` is that of the view that was written, if a gradient passes through the write."""
        if self.base is not None and not self._is_left_to_the_call():
            whole = type(self.base)(View(self.base.dtype, storage.layout, storage))
            with contextlib.nullcontext() if root else no_grad():
                self.write(whole._with_root(root))
            storage.narrowed = self._replace(version=self.base._view.storage.version)

    def _is_left_to_the_call(self) -> bool:
        """A trace does not write back what it was given. Each call of the function does."""
        return active.get() is not None and not self.is_traced


RETURNED = Narrowed(None, id, 0, False)


def writing_back(copy: Source, base: Tracked, write: Callable[[Any], object]) -> Source:
    version, is_traced = base._view.storage.version, active.get() is not None
    copy._view.storage.narrowed = Narrowed(base, write, version, is_traced)
    return copy


def narrow_at(base: Source, dim: int, start: Tracked, length: int) -> Source:
    if start.dtype not in INTEGERS:
        raise DTypeError(f"narrow: start must be an integer; got {NAMES[start.dtype]}")
    if start.numel() != 1:
        raise ShapeError(f"narrow: start must have one element; got shape {list(start.shape)}")
    layout = views.narrow(base._view.layout, dim, 0, length)
    dim, first = views.dimension_of(layout, dim), start.reshape(()).to_dtype(int64)
    steps = np.arange(layout.shape[dim])
    steps_beside = first._new(View(int64, Layout.row_major(steps.shape), steps))
    indices = (first < 0).where_cond(first + base.shape[dim], first) + steps_beside
    write = functools.partial(base.index_copy_, dim, indices)
    return writing_back(base.index_select(dim, indices), base, write)
