"""Large buffers, reused: the page faults of a fresh one cost more than most kernels."""

import sys
from collections.abc import Callable

import numpy as np

from .dtypes import Array

ALIGNMENT = 64
# Below this, malloc reuses memory by itself.
POOLED_FROM_BYTES = 64 * 1024
_MAX_IDLE_BLOCKS = 64
_NO_BLOCK: Array = np.empty(0, np.uint8)


class BufferPool:
    """Hands out byte arrays. A block comes back only when the last view of it has died.

    A socket that still holds a slice of a reply therefore keeps its block out of the pool. Blocks
    come back from finalizers, on any thread, so the pool takes no lock: whoever pops a block from
    the dict owns it.
    """

    def __init__(self, max_idle_bytes: int) -> None:
        self.max_idle_bytes = max_idle_bytes
        # A block that is lent briefly may exceed the size asked for by this many bytes.
        self.max_surplus_bytes = sys.maxsize
        # It is told the size of each allocation beforehand, and may drop idle blocks to make room.
        self.before_allocating: Callable[[int], None] = lambda size: None
        # By address, oldest first.
        self._idle: dict[int, Array] = {}

    def take(self, size: int, *, is_brief: bool = False) -> Array:
        """`size` bytes, aligned if pooled. They hold stale data: write each before it is read.

        A use that `is_brief` may get a much larger block, so that ever new sizes share a few.
        """
        if size < POOLED_FROM_BYTES:
            self.before_allocating(size)
            return np.empty(size, np.uint8)
        # Eight size classes for each power of two let similar requests share blocks.
        step = 1 << (size.bit_length() - 4)
        capacity = -(-size // step) * step + ALIGNMENT
        for address, block in reversed(self._idle.copy().items()):
            surplus = block.size - capacity
            fits = not surplus or (is_brief and 0 < surplus <= self.max_surplus_bytes)
            if fits and self._idle.pop(address, None) is not None:
                return np.asarray(_Lease(self, block, address, size))
        # The loop's variable would keep a dropped block alive.
        block = _NO_BLOCK
        self.before_allocating(capacity)
        block = np.empty(capacity, np.uint8)
        return np.asarray(_Lease(self, block, block.ctypes.data, size))

    def idle_bytes(self) -> int:
        return sum(map(len, self._idle.copy().values()))

    def drop_idle(self, size: int) -> int:
        """Drop the oldest idle blocks, until they add up to `size`. Returns their bytes."""
        dropped = 0
        for oldest in list(self._idle):
            if dropped < size:
                dropped += len(self._idle.pop(oldest, _NO_BLOCK))
        return dropped

    def clear(self) -> None:
        self._idle.clear()

    def _give_back(self, block: Array, address: int) -> None:
        if block.size > self.max_idle_bytes:
            return
        self._idle[address] = block
        for oldest in self._idle.copy():
            if len(self._idle) <= _MAX_IDLE_BLOCKS and self.idle_bytes() <= self.max_idle_bytes:
                break
            self._idle.pop(oldest, None)


class _Lease:
    """The base of every array over a block, so that it dies with the last of them."""

    def __init__(self, pool: BufferPool, block: Array, address: int, size: int) -> None:
        self._pool, self._block, self._address = pool, block, address
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (size,),
            "data": (address + -address % ALIGNMENT, False),
        }

    def __del__(self) -> None:
        self._pool._give_back(self._block, self._address)


# One for the process, so that a freed request body can hold the next result.
POOL = BufferPool(max_idle_bytes=256 * 2**20)


def take_end_aligned(size: int) -> Array:
    """Room for a message that ends on an aligned address: so does the tensor that it ends with."""
    lead = -size % ALIGNMENT
    return POOL.take(lead + size)[lead:]
