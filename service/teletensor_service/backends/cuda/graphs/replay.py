"""Choosing a graph for a run's addresses, and keeping a bounded number of graphs.

A graph's addresses are fixed when it is captured, and it owns none of that memory. It is launched
only by a run that holds all those addresses itself. The pool hands out the same blocks again, so
most runs do. A small argument or result that is seen to move, such as the token of a decoding
loop, gets a place in one buffer instead, and is copied there before the launch or from there after
it. All graphs share that buffer, since a replay is queued under the GPU's lock.
"""

import contextlib
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

from teletensor.spec.dtypes import uint8
from teletensor.spec.errors import Error, ServerError

from ...protocol import DeferredError
from ..arrays import DeviceArray
from ..calls import ERRORS
from ..context import OUT_OF_MEMORY, new_stream
from ..error_slots import SLOT_BYTES, ErrorSlots
from ..gpu import Gpu
from ..probe import one_line
from . import parts
from .capture import capture
from .parts import Part, Placed, picker

# Their name among the fast paths.
GRAPHS = "graphs"
# The launches of all the graphs that are kept. The driver holds some kilobytes for each.
MOST_KEPT_LAUNCHES = 2**15
# A capture that is replayed fewer times than this has cost more than it saved.
_LEAST_REPLAYS = 4
# Another thread's call may spoil one capture, so only this many failures in a row turn graphs off.
_MOST_FAILURES = 3


class _Entry:
    """What is known of one part at one combination of its fixed addresses."""

    __slots__ = ("addresses", "arguments", "captured", "graph", "pick", "results", "runs")

    def __init__(self) -> None:
        # `runs` counts the plain runs until there is a graph, and then the replays.
        self.graph = self.runs = 0
        # The movable slots that are copied in, and those that are copied out.
        self.arguments: list[Placed] = []
        self.results: list[Placed] = []
        # The other movable slots, and their addresses in the graph, as `pick` finds a run's.
        self.captured: list[tuple[Placed, int]] = []
        self.pick = picker(())
        self.addresses: Any = None


class Graphs:
    """One GPU's graphs. Its methods are called inside `with gpu`."""

    def __init__(self, gpu: Gpu, error_slots: ErrorSlots) -> None:
        self._gpu, self._error_slots, self._status = gpu, error_slots, gpu.fast_paths
        # The least recently used comes first. A key keeps its part in memory, so an entry counts
        # for all its launches even while it has no graph.
        self._entries: OrderedDict[tuple[Part, Any], _Entry] = OrderedDict()
        self._kept_launches = 0
        self._buffer: DeviceArray | None = None
        self._buffer_address = self._capturing_stream = self._releases = 0
        # It is set once a replay has agreed with plain launches.
        self.is_proven = False
        self.replays = self._failures = 0

    def replay(
        self,
        part: Part,
        storages: Sequence[DeviceArray],
        bases: Sequence[int],
        errors: list[DeferredError],
    ) -> bool:
        """Queue the part as a graph. If it returns False, the caller must make the launches."""
        if GRAPHS in self._status.disabled:
            return False
        gpu, stream = self._gpu, self._gpu.stream
        if gpu.pool.releases != self._releases:
            # A graph's copies may be tied to a block, and not only to its address.
            self._releases = gpu.pool.releases
            self._evict_all()
        key = part, part.fixed_addresses(bases)
        if (entry := self._entries.get(key)) is None:
            entry = self._add(key)
        else:
            self._entries.move_to_end(key)
        try:
            if entry.pick(bases) != entry.addresses and not self._capture(part, entry, bases):
                return False
            buffer = self._buffer_address
            for slot, size, _, offset in entry.arguments:
                # A plan for a view may also serve a storage that ends sooner after it.
                size = min(size, storages[slot].size * storages[slot].dtype.itemsize)
                gpu.queue_copy(buffer + offset, bases[slot], size, stream)
            gpu.runtime.graphLaunch(entry.graph, stream)
        except Exception as error:
            self._give_up(part, entry, error)
            return False
        entry.runs += 1
        self.replays, self._failures = self.replays + 1, 0
        for slot, size, _, offset in entry.results:
            gpu.queue_copy(bases[slot], buffer + offset, size, stream)
        if part.error_slots:
            slots = self._error_slots.take(part.error_slots, errors)
            gpu.queue_copy(slots, buffer, len(part.error_slots) * SLOT_BYTES, stream)
        return True

    def is_empty(self) -> bool:
        """Any thread may call it, at any time."""
        return not self._entries

    def clear(self) -> None:
        self._evict_all()
        self._buffer = None

    def _add(self, key: tuple[Part, Any]) -> _Entry:
        launches = len(key[0].calls)
        while self._entries and self._kept_launches + launches > MOST_KEPT_LAUNCHES:
            self._evict()
        self._kept_launches += launches
        return self._entries.setdefault(key, _Entry())

    def _evict_all(self) -> None:
        while self._entries:
            self._evict()

    def _evict(self) -> None:
        (part, _), entry = self._entries.popitem(last=False)
        self._kept_launches -= len(part.calls)
        if entry.graph and entry.runs < _LEAST_REPLAYS:
            part.runs_before_capture += 1
        self._destroy(entry)

    def _destroy(self, entry: _Entry) -> None:
        """CUDA lets the graph's queued launches finish."""
        graph, entry.graph, entry.addresses, entry.runs = entry.graph, 0, None, 0
        if graph:
            self._gpu.runtime.graphExecDestroy(graph)

    def _capture(self, part: Part, entry: _Entry, bases: Sequence[int]) -> bool:
        """Give the entry a graph that serves these addresses, if that is worth its cost."""
        if entry.graph:
            for each, address in entry.captured:
                if bases[each.slot] != address:
                    (entry.results if each.is_result else entry.arguments).append(each)
            self._destroy(entry)
        elif entry.runs < part.runs_before_capture:
            entry.runs += 1
            return False
        moving = [*entry.arguments, *entry.results]
        # A copy costs the host as much as a plain launch.
        if len(moving) + 1 >= len(part.calls):
            return False
        gpu, in_graph = self._gpu, [*bases]
        if self._buffer is None and (moving or part.error_slots):
            self._buffer = gpu.allocate(uint8, parts.BUFFER_BYTES)
            self._buffer_address = self._buffer.address
        in_graph[ERRORS] = self._buffer_address
        for each in moving:
            in_graph[each.slot] = self._buffer_address + each.offset
        self._capturing_stream = self._capturing_stream or new_stream(gpu.runtime)
        entry.graph, entry.runs = capture(gpu, self._capturing_stream, part, in_graph), 0
        entry.captured = [(each, bases[each.slot]) for each in part.movable if each not in moving]
        entry.pick = picker([each.slot for each, _ in entry.captured])
        entry.addresses = entry.pick(bases)
        if self.is_proven:
            self._status.count_choice(GRAPHS)
        return True

    def _give_up(self, part: Part, entry: _Entry, error: Exception) -> None:
        """Nothing of the part has run. A GPU that has itself failed is no fault of graphs."""
        with contextlib.suppress(Error):
            self._gpu.context.raise_ours(error)
        if self._gpu.fault is not None:
            raise ServerError(self._gpu.fault)
        self._destroy(entry)
        part.runs_before_capture *= 2
        if isinstance(error, MemoryError) or getattr(error, "status", None) == OUT_OF_MEMORY:
            self._status.report(GRAPHS, "no memory was free for a graph")
            return
        self._failures += 1
        problem = f"a graph failed: {one_line(error)}"
        if self.is_proven and self._failures < _MOST_FAILURES:
            self._status.report(GRAPHS, problem)
        else:
            self._status.disable(GRAPHS, problem)
