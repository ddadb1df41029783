"""Values that can be made again: plans and packed weights.

They count against their owner, but only fill room that nothing else needs. So they never cause a
refusal: whoever reserves memory first evicts what is in the way, the least recently used first.
"""

import itertools
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")

# The share of a budget that they may fill. Mapped weights need room in the page cache too.
_MOST_SHARE = 0.5
_clock = itertools.count()


class Budget:
    """Bytes under one limit: in sessions, held by requests, and in the cache."""

    __slots__ = ("cached", "held", "limit", "name", "overhead", "stored")

    def __init__(self, name: str, limit: int) -> None:
        self.name, self.limit = name, limit
        self.stored = self.held = self.cached = 0
        # What the stored tensors take beside their elements, as far as that counts.
        self.overhead = 0

    def room(self) -> int:
        """What all requests together may hold."""
        return self.limit - self.stored - self.overhead

    def free_bytes(self) -> int:
        return self.room() - self.held - self.cached

    def cache_room(self) -> float:
        return min(self.free_bytes(), self.limit * _MOST_SHARE - self.cached)


class _Booking(weakref.ref[Any]):
    """An entry's bytes, and a weak reference to it."""

    __slots__ = ("budgets", "size")

    budgets: Sequence[Budget]
    size: int


class Entry(Generic[Value]):
    """Whatever the value was made from holds this, so the value goes with that at the latest."""

    __slots__ = ("__weakref__", "_released", "booking", "used_at", "value")

    def __init__(self, value: Value, released: deque[_Booking]) -> None:
        self.value: Value | None = value
        self._released, self.used_at = released, next(_clock)
        # A finalizer may run while the quotas' lock is held, so it only appends.
        self.booking = _Booking(self, released.append)

    def get(self) -> Value | None:
        """It is None once the entry has been dropped."""
        self.used_at = next(_clock)
        return self.value

    def drop(self) -> None:
        self.value = None
        self._released.append(self.booking)


class Cache:
    """All owners' entries. Each method needs the quotas' lock."""

    def __init__(self) -> None:
        self._bookings: dict[int, _Booking] = {}
        self._released: deque[_Booking] = deque()

    def add(self, value: Value, size: int, budgets: Sequence[Budget]) -> Entry[Value]:
        entry = Entry(value, self._released)
        entry.booking.size, entry.booking.budgets = size, budgets
        self._bookings[id(entry.booking)] = entry.booking
        for budget in budgets:
            budget.cached += size
        return entry

    def has_room(self, size: int, budgets: Sequence[Budget]) -> bool:
        self.settle()
        return all(size <= budget.cache_room() for budget in budgets)

    def evict(self, budget: Budget, is_enough: Callable[[Budget], bool]) -> None:
        """Drop the budget's entries until that is enough, or it has none left."""
        self.settle()
        if is_enough(budget):
            return
        entries = [each() for each in self._bookings.values() if budget in each.budgets]
        for entry in sorted(filter(None, entries), key=lambda each: each.used_at):
            entry.drop()
            self.settle()
            if is_enough(budget):
                break

    def settle(self) -> None:
        """Take the entries that have died or been dropped off their budgets."""
        while self._released:
            if booking := self._bookings.pop(id(self._released.popleft()), None):
                for budget in booking.budgets:
                    budget.cached -= booking.size
