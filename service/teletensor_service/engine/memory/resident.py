"""Keeping the process's real memory near the limit, which counts only the bytes of the elements.

Freed memory stays resident in the pool of buffers and in malloc's heap. That makes the next request
quick, so it is given back only when the limit is near. What cannot be given back is overhead: each
tensor's objects, and the gaps between small tensors.
"""

from collections.abc import Callable

from teletensor.spec.buffers import POOL

from ...backends import host
from .cache import Budget

# As shares of the limit: how far the process may outgrow it before freed memory is given back, how
# much overhead does not count, and how much is allocated between two measurements.
_SLACK, _FREE_OVERHEAD, _STEP = 0.05, 0.1, 1 / 64
# Plans and loops also grow the process, and must never make a server with few tensors refuse.
_MOST_OVERHEAD_PER_TENSOR = 2**16
# About what the objects of a stored tensor take.
_OBJECT_BYTES = 1024


class ResidentMemory:
    """Any thread may use it. It takes no lock, since a race only moves a measurement."""

    def __init__(self, budget: Budget, count_tensors: Callable[[], int]) -> None:
        self._budget, self._count_tensors = budget, count_tensors
        self._step = int(budget.limit * _STEP)
        self._ceiling = int(budget.limit * (1 + _SLACK))
        # The process's size with nothing stored. Until that is known, nothing is measured.
        self._baseline: int | None = None
        self._unmeasured_reserved = self._unmeasured_allocated = 0
        # The least of each since the heap was last trimmed.
        self._trimmed_growth = self._trimmed_overhead = 0

    def start(self) -> None:
        """Call it once the server is ready. One server in a process may, since the pool is one."""
        host.trim_heap()
        self._baseline = host.resident_bytes() - self._budget.stored
        POOL.before_allocating, POOL.max_surplus_bytes = self.before_allocating, 2 * self._step

    def before_storing(self, tensors: int) -> None:
        """Many tiny tensors must lead to a measurement too."""
        if tensors > 0:
            self._unmeasured_reserved += tensors * _OBJECT_BYTES
            self._unmeasured_allocated += tensors * _OBJECT_BYTES

    def before_reserving(self, size: int, unpooled: int) -> None:
        """Bring the budget's overhead up to date. `unpooled` of the bytes will come from malloc."""
        self.before_allocating(unpooled)
        self._unmeasured_reserved += size
        budget = self._budget
        if self._baseline is None or not (
            budget.overhead or self._unmeasured_reserved > self._step
        ):
            return
        self._unmeasured_reserved, overhead = 0, self._overhead()
        self._trimmed_overhead = min(self._trimmed_overhead, overhead)
        is_in_the_way = size + overhead > budget.free_bytes() + budget.overhead
        if is_in_the_way and overhead > self._trimmed_overhead + self._step // 4:
            host.trim_heap()
            self._trimmed_overhead = overhead = self._overhead()
        budget.overhead = overhead

    def before_allocating(self, size: int) -> None:
        """Give freed memory back, if the process would otherwise outgrow the limit."""
        self._unmeasured_allocated += size
        if self._unmeasured_allocated <= self._step or self._baseline is None:
            return
        self._unmeasured_allocated, growth = 0, self._growth()
        self._trimmed_growth = min(self._trimmed_growth, growth)
        # A page becomes resident when it is first written, so all that is held may be yet to come.
        if (excess := growth + max(size, self._budget.held) - self._ceiling) <= 0:
            return
        # Trimming takes milliseconds, so it is repeated only after further growth.
        if POOL.drop_idle(excess) or growth + size > self._trimmed_growth + self._step:
            host.trim_heap()
            self._trimmed_growth = self._growth()

    def _growth(self) -> int:
        return host.resident_bytes() - (self._baseline or 0)

    def _overhead(self) -> int:
        budget = self._budget
        free = int(budget.limit * _FREE_OVERHEAD)
        if (most := self._count_tensors() * _MOST_OVERHEAD_PER_TENSOR) <= free:
            return 0
        counted = budget.stored + budget.held + budget.cached + POOL.idle_bytes()
        return max(min(self._growth() - counted, most) - free, 0)
