"""One emulated GPU, whose streams run their work as late as they may.

Each stream knows how much of the others' work is sure to come before its own: a vector clock. Work
that shares a block with another stream's, and writes it or reads what that writes, must come after.
"""

import collections
import threading
from typing import Any, NamedTuple

from . import build
from .memory import Allocations

# The machine runs one launch at a time.
LOCK = threading.RLock()
_MOST_QUEUED = 1024


class DeviceFault(Exception):
    def __init__(self, status, report):
        super().__init__(report)
        self.status = status


class Work(NamedTuple):
    run: Any
    # (address, bytes) of device memory. With no bytes it is a pointer, which need not be valid.
    reads: Any = ()
    writes: Any = ()
    # That of the kernel, if it is one.
    name: str | None = None


def merge(clock, other):
    for stream, count in other.items():
        clock[stream] = max(clock.get(stream, 0), count)


class Stream:
    def __init__(self, gpu):
        self.gpu = gpu
        # How much of each stream's work comes before the next that is queued here.
        self.clock = {self: 0}
        self.done, self._queue = 0, collections.deque()
        self.capture = None

    @property
    def pending(self):
        return len(self._queue)

    def enqueue(self, work):
        with LOCK:
            merge(self.clock, self.gpu.host_clock)
            before, count = dict(self.clock), self.clock[self] + 1
            uses = [*self._uses(work.reads, False), *self._uses(work.writes, True)]
            for allocation, is_write in uses:
                block = allocation.block
                for other, last in (block.last_uses if is_write else block.last_writes).items():
                    assert last <= before.get(other, 0), (
                        "nothing orders two streams' uses of a block"
                    )
            for allocation, is_write in uses:
                allocation.block.last_uses[self] = count
                if is_write:
                    allocation.block.last_writes[self] = count
            self.clock[self] = count
            self._queue.append((work.run, {each for each, _ in uses}, before))
            if work.name:
                self.gpu.launches[work.name] += 1
            self.run_until(count - _MOST_QUEUED)

    def run_until(self, count):
        while self.done < count:
            run, allocations, before = self._queue.popleft()
            for stream, earlier in before.items():
                stream.run_until(earlier)
            self.done += 1
            if self.gpu.fault is None:
                self._run(run, allocations)

    def _uses(self, ranges, is_write):
        for address, size in ranges:
            found = self.gpu.allocations.find(address, size)
            assert found or not size, f"the GPU holds no {size} bytes at {address:#x}"
            if found:
                yield found, is_write

    def _run(self, run, allocations):
        """A kernel may touch only the allocations that it was given."""
        machine = build.machine()
        for each in allocations:
            each.prepare()
            machine.add_allocation(each.address, each.size, self.gpu.number)
        try:
            run()
        except DeviceFault as fault:
            self.gpu.fault = fault
        finally:
            for each in allocations:
                machine.remove_allocation(each.address)


class Gpu:
    def __init__(self, number, memory_bytes):
        self.number, self.memory_bytes = number, memory_bytes
        self.is_started = False
        # The bytes that all of its pools hold together.
        self.held_bytes = 0
        self.fault = None
        # How often the host has had to wait for queued work, and how often each kernel has run.
        self.waits, self.launches = 0, collections.Counter()
        self.graph_launches = 0
        self.allocations = Allocations()
        # The first is the default stream.
        self.streams = [Stream(self)]
        # How much of each stream's work the host has seen finish.
        self.host_clock = {}

    def holds(self, address, size):
        with LOCK:
            return self.allocations.find(address, size) is not None

    def has_reached(self, clock):
        return all(stream.done >= count for stream, count in clock.items())

    def wait(self, clock):
        with LOCK:
            self.waits += not self.has_reached(clock)
            for stream, count in clock.items():
                stream.run_until(count)
            merge(self.host_clock, clock)

    def wait_for_all(self):
        with LOCK:
            self.wait({each: each.clock[each] for each in self.streams})
