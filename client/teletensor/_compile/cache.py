"""The traces of one function."""

import itertools
import threading
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from .._tensor.calls import users_line
from .._tensor.tensor import Tensor
from ..spec.errors import ArgumentError
from .trace import Trace

# One signature for each parameter, and then one for each of `_CONTEXT`.
Key = tuple[Hashable, ...]

_CONTEXT = ("which of its tensors share a storage", "the gradient mode")
_QUIET_TRACES = 32
# Only the most recently used traces keep their graphs on the server, where those count.
_MOST_TRACES, _MOST_GRAPHS = 1024, 64


class TraceCache:
    """Finds a call's trace by its key, and then by the guards of those that share the key."""

    def __init__(self, name: str, parameters: Sequence[str]) -> None:
        self._name = name
        self._parts = [*(f"its argument {each!r}" for each in parameters), *_CONTEXT]
        # The newest of a key's traces comes first. The tuples are replaced, and never changed.
        self._traces: dict[Key, tuple[Trace, ...]] = {}
        self._made, self._calls = 0, itertools.count(1)
        # Threads that make the same first call wait for one trace.
        self._lock = threading.RLock()

    def find(self, key: Key, arguments: list[Tensor]) -> tuple[Trace, list[Any]] | None:
        """The trace for a call, and the tensors to call it with."""
        for trace in self._traces.get(key, ()):
            if not trace.is_outdated() and (tensors := trace.bind(arguments)) is not None:
                trace.used_at = next(self._calls)
                return trace, tensors
        return None

    def add(
        self, key: Key, arguments: list[Tensor], make: Callable[[], Trace]
    ) -> tuple[Trace, list[Any]]:
        with self._lock:
            if found := self.find(key, arguments):
                return found
            trace = make()
            self._made += 1
            trace.used_at = next(self._calls)
            if self._made > _MOST_GRAPHS:
                self._evict()
            older = (each for each in self._traces.get(key, ()) if not each.is_outdated())
            self._traces[key] = (trace, *older)
            if self._made == _QUIET_TRACES + 1:
                self._warn()
        if (tensors := trace.bind(arguments)) is None:
            raise ArgumentError(f"another thread changed the state that {self._name} was traced on")
        return trace, tensors

    def _evict(self) -> None:
        held = [(trace, key) for key, traces in self._traces.items() for trace in traces]
        held.sort(key=lambda each: -each[0].used_at)
        for trace, _ in held[_MOST_GRAPHS - 1 :]:
            if trace.graph is not None:
                trace.graph.free_on_server()
        if len(held) >= _MOST_TRACES:
            oldest, key = held[-1]
            self._traces[key] = tuple(each for each in self._traces[key] if each is not oldest)
            if not self._traces[key]:
                del self._traces[key]

    def _warn(self) -> None:
        variety = [len(set(values)) for values in zip(*self._traces, strict=True)]
        cause = self._parts[variety.index(max(variety))]
        if len(self._traces) < _QUIET_TRACES // 4:
            cause = "a learning rate that it reads, or a tensor that it closes over,"
        warnings.warn_explicit(
            f"{self._name} has been traced more than {_QUIET_TRACES} times, because {cause} keeps "
            "changing. Pass a number that changes as a tensor, and pad tensors to a few shapes",
            UserWarning,
            *users_line(),
        )
