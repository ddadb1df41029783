"""Device memory, from CuPy's pools.

A single pool would cut a small request out of a large free block, and then keep the whole block
for as long as the piece lives. So each power of two has its own, and a block holds one tensor.
"""

from typing import Any

# CuPy rounds every size up to a multiple of this.
_ROUNDING_BYTES = 512


class Pool:
    """One GPU's allocator. That GPU must be current, and one thread at a time may allocate."""

    def __init__(self, cuda: Any, max_bytes: int) -> None:
        self._cuda, self._max_bytes = cuda, max_bytes
        self._pools: dict[int, Any] = {}
        # The bytes that each pool holds, whether in use or free, and their sum.
        self._pooled: dict[int, int] = {}
        self._total_bytes = 0

    def malloc(self, size: int) -> Any:
        """A pointer that owns the memory. The free blocks are given up before any MemoryError."""
        power = (max(size, _ROUNDING_BYTES) - 1).bit_length()
        if power not in self._pools:
            self._pools[power], self._pooled[power] = self._cuda.MemoryPool(), 0
        # CuPy collects garbage before it refuses, which is slow, so make room where that is sure.
        if self._total_bytes + size > self._max_bytes and self._pools[power].free_bytes() < size:
            self.free_idle_blocks()
        try:
            return self._malloc(power, size)
        except MemoryError:
            self.free_idle_blocks()
        return self._malloc(power, size)

    def used_bytes(self) -> int:
        return sum(pool.used_bytes() for pool in self._pools.copy().values())

    def total_bytes(self) -> int:
        return self._total_bytes

    def free_idle_blocks(self) -> None:
        for power, pool in self._pools.items():
            pool.free_all_blocks()
            self._recount(power)

    def _malloc(self, power: int, size: int) -> Any:
        pool, room = self._pools[power], self._max_bytes - self._total_bytes
        # A limit of 0 would mean none.
        pool.set_limit(size=max(self._pooled[power] + room, 1))
        try:
            return pool.malloc(size)
        finally:
            self._recount(power)

    def _recount(self, power: int) -> None:
        held = self._pools[power].total_bytes()
        self._total_bytes += held - self._pooled[power]
        self._pooled[power] = held
