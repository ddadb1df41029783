"""An emulated GPU's memory: the blocks that the driver gives, and the allocations inside them."""

import bisect
import collections
import ctypes
import mmap

_ALIGNMENT = 256
# Larger allocations are sparse, and are not filled.
_POISONED_BYTES = 2**27
_MAP_NORESERVE = 0x4000


class Block:
    """What one cudaMalloc gives."""

    def __init__(self, size):
        if size < 2**16:
            self._memory = bytearray(size + 3 * _ALIGNMENT)
        else:
            self._memory = mmap.mmap(-1, size + 3 * _ALIGNMENT, mmap.MAP_PRIVATE | _MAP_NORESERVE)
        base = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        # No more aligned than CUDA promises.
        self.address = base + (_ALIGNMENT - base) % (2 * _ALIGNMENT)
        # For each stream, how much of its work it takes to include its last use, and last write.
        self.last_uses, self.last_writes = {}, {}


class Allocation:
    """The bytes that one call of a pool has handed out."""

    def __init__(self, block, address, size):
        self.block, self.address, self.size = block, address, size
        self._is_new = True

    def prepare(self):
        """Before work runs on it. Until the first does, its block may serve older allocations."""
        if self._is_new and self.size <= _POISONED_BYTES:
            ctypes.memset(self.address, 0xFF, self.size)
        self._is_new = False


class Allocations:
    """Those that the host holds at the moment."""

    def __init__(self):
        self._addresses, self._live = [], {}
        # Finalizers may run at any moment, so they only leave a note.
        self.freed = collections.deque()

    def add(self, allocation):
        self._forget_freed()
        bisect.insort(self._addresses, allocation.address)
        self._live[allocation.address] = allocation

    def find(self, address, size=0):
        """The one that holds all these bytes, if any."""
        self._forget_freed()
        if at := bisect.bisect_right(self._addresses, address):
            found = self._live[self._addresses[at - 1]]
            if address + size <= found.address + found.size:
                return found
        return None

    def _forget_freed(self):
        while self.freed:
            address = self.freed.popleft().address
            del self._live[address], self._addresses[bisect.bisect_left(self._addresses, address)]
