"""A launch that calls a library, such as cuBLASLt, in place of one of our kernels."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from teletensor.spec.errors import ServerError

from ..launches import Launch
from .gpu import Gpu

# It is called with the addresses of the launch's pointers, 0 for a null one, and a stream.
QueueCall = Callable[[Sequence[int], int], None]


class RefusedCall(ServerError):
    """A library has queued nothing for a call that it had agreed to prepare."""


class Fallback(NamedTuple):
    """The `function` of a launch that stands for a library's call and the launches after it."""

    path: str
    launches: Sequence[Launch]
    # These compute the same result from the start, and serve once the library has refused.
    plain: Sequence[Launch]


class LibraryCall(ABC):
    """The `function` of a launch that has pointers, but no grid, values or error slots."""

    @property
    @abstractmethod
    def name(self) -> str:
        """What a profile shows."""

    @abstractmethod
    def link(self, gpu: Gpu) -> QueueCall:
        """Prepare the call, inside `with gpu`.

        The result is called inside `with gpu` too. Its stream may be capturing a graph, so it must
        only queue work: it may not allocate or wait. It may raise `RefusedCall`.
        """
