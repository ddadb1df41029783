"""Device memory, from CuPy's pools.

A single pool would cut a small request out of a large free block, and then keep the whole block
for as long as the piece lives. So each power of two has its own, and a block holds one tensor.
"""

from typing import Any

# Each of these uses has blocks of its own. No tensor takes an arena's, so a plan gets the same
# address at each run, as its graph needs. No queued work uses the free blocks of large uploads, so
# another stream may fill them.
TENSORS, ARENAS, LARGE_UPLOADS = "tensors", "arenas", "large uploads"
# CuPy rounds every size up to a multiple of this.
_ROUNDING_BYTES = 512

_Key = tuple[str, int]


class Pool:
    """One GPU's allocator. That GPU must be current, and one thread at a time may allocate."""

    def __init__(self, cuda: Any, max_bytes: int) -> None:
        self._cuda, self._max_bytes = cuda, max_bytes
        self._pools: dict[_Key, Any] = {}
        # The bytes that each pool holds, whether in use or free, and their sum.
        self._pooled: dict[_Key, int] = {}
        self._total_bytes = 0
        # It grows whenever blocks go back to the driver.
        self.releases = 0

    def malloc(self, size: int, use: str) -> Any:
        """A pointer that owns the memory. The free blocks are given up before any MemoryError."""
        key = use, (size - 1 if size > _ROUNDING_BYTES else _ROUNDING_BYTES - 1).bit_length()
        if (pool := self._pools.get(key)) is None:
            pool = self._cuda.MemoryPool()
            # A limit of 0 is none, in place of the one that CuPy takes from the environment.
            pool.set_limit(size=0)
            self._pools[key], self._pooled[key] = pool, 0
        if self._total_bytes + size + _ROUNDING_BYTES <= self._max_bytes:
            try:
                pointer = pool.malloc(size)
            except MemoryError:
                self.free_idle_blocks()
            else:
                if pool.total_bytes() != self._pooled[key]:
                    self._recount(key, size)
                return pointer
        elif pool.free_bytes() < size:
            # CuPy collects garbage before it refuses, which is slow, so make room first.
            self.free_idle_blocks()
        else:
            try:
                return self._malloc_within_limit(key, size)
            except MemoryError:
                self.free_idle_blocks()
        return self._malloc_within_limit(key, size)

    def used_bytes(self) -> int:
        return sum(pool.used_bytes() for pool in self._pools.copy().values())

    def total_bytes(self) -> int:
        return self._total_bytes

    def free_idle_blocks(self) -> None:
        """The driver waits for all queued work before it frees a block."""
        for key, pool in self._pools.items():
            pool.free_all_blocks()
            self._recount(key)

    def _malloc_within_limit(self, key: _Key, size: int) -> Any:
        pool, room = self._pools[key], self._max_bytes - self._total_bytes
        pool.set_limit(size=max(self._pooled[key] + room, 1))
        try:
            return pool.malloc(size)
        finally:
            pool.set_limit(size=0)
            self._recount(key, size)

    def _recount(self, key: _Key, requested: int = 0) -> None:
        """CuPy too gives up a pool's free blocks, when it cannot serve a request."""
        growth = self._pools[key].total_bytes() - self._pooled[key]
        self._total_bytes += growth
        self._pooled[key] += growth
        if growth not in (0, requested + -requested % _ROUNDING_BYTES):
            self.releases += 1
