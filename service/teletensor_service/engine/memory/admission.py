"""The order in which requests get memory that others hold.

A request that does not fit waits. A later one may start before it, but only with memory that the
earlier one will not need. One that has started may grow whenever there is room, since it frees
its memory only by finishing. If none of them can finish, the latest gives up.
"""

from collections.abc import Callable, Mapping

from .cache import Budget, Cache


class Holder:
    """A request, as admission sees it."""

    __slots__ = ("has_started", "headroom", "held", "is_blocked", "wake", "wanted")

    def __init__(self) -> None:
        self.held: dict[Budget, int] = {}
        # What it has asked for and not yet been given.
        self.wanted: dict[Budget, int] = {}
        # Bytes that must be free beside those, because it is likely to ask for them next.
        self.headroom = 0
        # Whether it has been given a large amount, and whether it waits for another request.
        self.has_started = self.is_blocked = False
        # It is set while the request waits, and may be called on any thread.
        self.wake: Callable[[], object] | None = None

    def take(self, budget: Budget, size: int) -> None:
        budget.held += size
        self.held[budget] = self.held.get(budget, 0) + size

    def room_in(self, budget: Budget) -> int:
        """How much more it could ask for if no other request were under way."""
        return budget.room() - self.held.get(budget, 0) - self.wanted.get(budget, 0)


class Admission:
    """The requests that hold or want a large amount. Each method needs the quotas' lock."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        # In the order of their arrival.
        self.holders: dict[Holder, None] = {}
        # Those of them that are waiting, and whether each keeps others from finishing.
        self.waiting: dict[Holder, bool] = {}
        # It counts the times that memory came free while some request waited.
        self.releases = 0

    def may_take(self, holder: Holder, sizes: Mapping[Budget, int], in_order: bool = True) -> bool:
        must_queue = in_order and self.waiting and not holder.has_started
        for budget, size in sizes.items():
            if size + holder.headroom > budget.room() - budget.held:
                return False
            if must_queue and self._would_delay(holder, budget, size):
                return False
        return True

    def give(self, holder: Holder, budget: Budget, size: int) -> None:
        if budget.cached:
            self._cache.evict(budget, lambda budget: size <= budget.free_bytes())
        holder.take(budget, size)

    def serve_waiting(self) -> None:
        """Wake those that can have what they want, and those that never can."""
        self.releases += 1
        for holder in [each for each in self.holders if each in self.waiting]:
            if self.may_take(holder, holder.wanted):
                for budget, size in holder.wanted.items():
                    self.give(holder, budget, size)
                holder.wanted, holder.headroom, holder.has_started = {}, 0, True
            elif all(holder.room_in(budget) >= holder.headroom for budget in holder.wanted):
                continue
            del self.waiting[holder]
            assert holder.wake is not None
            holder.wake()

    def must_give_up(self, holder: Holder) -> bool:
        """Whether all that hold memory wait for each other, and this is the latest of them."""
        if not self.waiting.get(holder):
            return False
        if any(e.has_started and not e.is_blocked and e not in self.waiting for e in self.holders):
            return False
        return holder is next(each for each in reversed(self.holders) if self.waiting.get(each))

    def _would_delay(self, holder: Holder, budget: Budget, size: int) -> bool:
        """Whether an earlier request would still not fit once those before it had finished."""
        held_by_later, is_earlier = size, False
        for other in reversed(self.holders):
            is_rival = is_earlier and other in self.waiting and budget in other.wanted
            if is_rival and held_by_later + other.headroom > other.room_in(budget):
                return True
            held_by_later += other.held.get(budget, 0)
            is_earlier |= other is holder
        return False
