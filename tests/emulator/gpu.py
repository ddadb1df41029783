"""One emulated GPU: memory, and a stream whose work runs as late as it may."""

import collections
import ctypes
import mmap
import threading

from . import build

# The machine runs one launch at a time.
LOCK = threading.RLock()
_ALIGNMENT = 256
# Larger allocations are sparse, and start as zeros.
_POISONED_BYTES = 2**27
_MAP_NORESERVE = 0x4000
_MOST_QUEUED = 1024


class DeviceFault(Exception):
    def __init__(self, status, report):
        super().__init__(report)
        self.status = status


class Gpu:
    def __init__(self, number, memory_bytes):
        self.number, self.memory_bytes = number, memory_bytes
        self.is_started = False
        # The bytes that all of its pools hold together.
        self.held_bytes = 0
        self.fault = None
        # How often the host has had to wait for queued work, and how often each kernel has run.
        self.waits, self.launches = 0, collections.Counter()
        self._queue, self._done, self._queued = collections.deque(), 0, 0
        # Finalizers may run at any moment, so they only leave a note.
        self._freed = collections.deque()

    def allocate(self, size):
        """The address, and what to pass to `free`."""
        flags = mmap.MAP_PRIVATE | _MAP_NORESERVE
        if size < 2**16:
            memory = bytearray(size + 2 * _ALIGNMENT)
        else:
            memory = mmap.mmap(-1, size + 2 * _ALIGNMENT, flags)
        base = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        # No more aligned than CUDA promises.
        address = base + (_ALIGNMENT - base) % (2 * _ALIGNMENT)
        if size <= _POISONED_BYTES:
            ctypes.memset(address, 0xFF, size)
        with LOCK:
            build.machine().add_allocation(address, size, self.number)
        return address, (address, memory)

    def free(self, block):
        """Work that is already queued may still use it."""
        self._freed.append((self._queued, block))

    def holds(self, address, size):
        with LOCK:
            return build.machine().is_allocated(address, size, self.number)

    def enqueue(self, work):
        with LOCK:
            self._queue.append(work)
            self._queued += 1
            self._run_until(self._queued - _MOST_QUEUED)

    def mark(self):
        return self._queued

    def has_reached(self, mark):
        return self._done >= mark

    def wait(self, mark):
        with LOCK:
            self.waits += self._done < mark
            self._run_until(mark)

    def _run_until(self, mark):
        while True:
            while self._freed and self._freed[0][0] <= self._done:
                build.machine().remove_allocation(self._freed.popleft()[1][0])
            if self._done >= mark:
                return
            work = self._queue.popleft()
            self._done += 1
            if self.fault is None:
                try:
                    work()
                except DeviceFault as fault:
                    self.fault = fault
