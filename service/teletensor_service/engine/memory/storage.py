"""The storages that outlive a request: those of a session's tensors, and of weights."""

import mmap
import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np

from teletensor.spec.dtypes import Array
from teletensor.spec.graph import Node
from teletensor.spec.layout import Layout, View

from ...backends.protocol import Backend
from ..failures import Failure
from .cache import Entry


class Packable:
    """A storage that keeps what has been packed from it. `engine/packing.py` fills that in."""

    __slots__ = ("__weakref__", "packed", "size")

    packed: dict[Any, Entry[Any] | None] | None
    size: int

    def drop_packed(self) -> None:
        packed, self.packed = self.packed, None
        for entry in filter(None, packed.values() if packed else ()):
            entry.drop()


class Storage(Packable):
    """Elements on one device. It exists from the moment its step is checked, but empty."""

    __slots__ = ("_loans", "backend", "data", "failure", "is_counted")

    def __init__(self, backend: Backend, size: int, data: Any = None) -> None:
        self.backend, self.size, self.data, self.packed = backend, size, data, None
        self.failure: Failure | None = None
        # It is false for the results of a job that was stopped before it was given their memory.
        self.is_counted = True
        self._loans: tuple[weakref.ref[Array], ...] = ()

    def on(self, backend: Backend) -> Any:
        if self.failure is not None:
            raise self.failure.error()
        return self.data

    def spoil(self, failure: Failure) -> None:
        self.failure, self.data = self.failure or failure, None
        self.drop_packed()

    def download(self, start: int, stop: int) -> Array:
        return self.backend.download(self.on(self.backend), start, stop)

    def lend(self, elements: Array) -> Array:
        """`elements` may share our memory. It is lent until nothing refers to the result."""
        # NumPy makes views refer to the array that owns the memory, unless a buffer lies between.
        loan = np.frombuffer(elements.view(np.uint8).data, elements.dtype)
        self._loans = (*(each for each in self._loans if each() is not None), weakref.ref(loan))
        return loan

    def prepare_write(self) -> None:
        """If the memory is lent, move to a copy, and leave it to its borrowers."""
        if self.packed is not None:
            self.drop_packed()
        if (
            self._loans
            and self.data is not None
            and any(loan() is not None for loan in self._loans)
        ):
            copied = self.backend.allocate(self.data.dtype, self.size)
            copied[:] = self.data
            self.data, self._loans = copied, ()


@dataclass(slots=True)
class PackingAllowance:
    """The bytes by which some weights' packings may still outgrow those weights, all together."""

    spare_bytes: int


class Weight(Packable):
    """Read-only elements, in a mapped file or in a graph. A device loads them on first use."""

    __slots__ = ("_allowance", "_allowed_size", "elements")

    def __init__(self, elements: Array, allowance: PackingAllowance | None = None) -> None:
        self.elements, self.size, self.packed = elements, elements.size, None
        # One packed copy takes the place of the file's pages, and may have a little padding.
        self._allowance, self._allowed_size = allowance, self.size + self.size // 16

    def claim_packed_size(self, size: int) -> bool:
        """Whether its packings may have so many elements in all. If so, they may from now on."""
        if self._allowance is not None and size > self._allowed_size:
            growth = (size - self._allowed_size) * self.elements.itemsize
            if growth > self._allowance.spare_bytes:
                return False
            self._allowance.spare_bytes -= growth
            self._allowed_size = size
        return True

    def on(self, backend: Backend) -> Any:
        return backend.upload_constant(self.elements)

    def release_pages(self) -> None:
        """For when kernels read a packed copy. The file's pages come back if they are touched."""
        owner: Any = self.elements
        while isinstance(owner, np.ndarray | memoryview):
            owner = owner.obj if isinstance(owner, memoryview) else owner.base
        if isinstance(owner, mmap.mmap) and self.size:
            start = self.elements.ctypes.data - np.frombuffer(owner, np.uint8).ctypes.data
            before = start % mmap.PAGESIZE
            owner.madvise(mmap.MADV_DONTNEED, start - before, before + self.elements.nbytes)


Resident = View[Storage]
# An inline operand's storage is a host array.
Operand = View[Storage | Weight | Array]


def stored_bytes(view: View[Any]) -> int:
    size: int = view.storage.size * view.dtype.itemsize
    return size


def counted_bytes(view: Resident) -> int:
    """What it takes of the quotas while a session keeps it."""
    storage = view.storage
    return storage.size * view.dtype.itemsize if storage.is_counted else 0


def flat(view: View[Any]) -> View[Any]:
    """All of the view's storage, as a vector."""
    return View(view.dtype, Layout.row_major((view.storage.size,)), view.storage)


def stored_operands(node: Node) -> list[Storage]:
    """The storages that the node reads, but for inline tensors and weights."""
    return [each.storage for each in node.operands if each and type(each.storage) is Storage]
