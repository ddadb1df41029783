"""What the engine asks of a device."""

import ctypes
import functools
import time
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple, Protocol

from teletensor.spec.dtypes import Array, DType
from teletensor.spec.errors import Error

from .builder import Target
from .launches import Plan


class Deadline:
    """When a run should pause. Compiled code reads it, so any thread may move it during a run."""

    def __init__(self) -> None:
        # On the clock CLOCK_MONOTONIC.
        self._nanoseconds = ctypes.c_int64(2**63 - 1)
        self.address = ctypes.addressof(self._nanoseconds)

    def set(self, seconds_from_now: float) -> None:
        self._nanoseconds.value = _now() + int(seconds_from_now * 1e9)

    def has_passed(self) -> bool:
        return _now() > self._nanoseconds.value


_now = functools.partial(time.clock_gettime_ns, time.CLOCK_MONOTONIC)

NEVER = Deadline()


class DeferredError:
    """Whether a queued launch refused its operands' values. It is known after `synchronize`."""

    error: Error | None = None


class Compilation(NamedTuple):
    """Code that must be compiled before a plan can be linked without a wait."""

    run: Callable[[], object]
    # It takes milliseconds, where others take seconds.
    is_quick: bool = False


class Executable(Protocol):
    """A plan in the form that one device runs. Several threads may run it at once."""

    def run(
        self, storages: Sequence[Any], deadline: Deadline, numbers: Array | None = None
    ) -> Generator[None, None, Sequence[DeferredError]]:
        """Run the launches, with a storage for each of the plan's slots, in an arena of its own.

        An optional packing's storage may be None. `numbers` are those of the op's rule. It yields
        whenever it pauses for the deadline; closing it there stops it. A refused value raises at
        once on a host, and is among the returned errors on any other device.
        """


class Backend(Protocol):
    device: str
    # A host's launches have finished when `run` ends, and its storage is a host array. Any other
    # device queues its work, so that even a tiny job may have to wait long.
    is_host: bool
    target: Target

    def link(self, plan: Plan) -> Executable:
        """It first compiles whatever is `uncompiled`."""

    def uncompiled(self, plan: Plan) -> list[Compilation]: ...

    def float32_compilations(self) -> list[Compilation]:
        """The slow ones that the main float32 ops need, to be run in this order."""

    def allocate(self, dtype: DType, count: int) -> Any:
        """Storage with undefined contents."""

    def upload(self, elements: Array) -> Any:
        """Storage that holds a flat host array, which it may take over or share."""

    def upload_constant(self, elements: Array) -> Any:
        """As `upload`, for an array that never changes. It is kept while memory allows."""

    def tail(self, storage: Any, start: int) -> Any:
        """The same memory from element `start` on, which lies on the target's `slot_alignment`."""

    def download(self, storage: Any, start: int, stop: int) -> Array:
        """A flat host array of these elements."""

    def synchronize(self) -> None:
        """Wait for all that is queued."""

    def fault(self) -> str | None:
        """Why only a new process can use the device again, if that is so."""

    def give_memory_back(self) -> None:
        """Return freed memory to the system. It may take a while."""

    def describe(self) -> dict[str, Any]:
        """The device's entry in `/info`."""

    def summary(self) -> str:
        """One line for the person who starts the server."""
