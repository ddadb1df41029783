"""The memory that one request holds.

Memory is counted when a request is checked, before it is allocated. A request holds what it needs
until its reply has left; what it leaves in a session is booked when it unlocks that.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence

from teletensor.spec.errors import Error, OutOfMemoryError, OverloadedError, TooLargeError

from ..limits import above
from .admission import Holder
from .cache import Budget, Entry, Value
from .quotas import HOST, UNCOUNTED_BYTES, Account, Quotas

_NOTHING: Mapping[Budget, int] = {}


class Reservation(Holder):
    """The memory of one request."""

    __slots__ = ("_quotas", "_wanted_for", "account")

    def __init__(self, quotas: Quotas, account: Account) -> None:
        super().__init__()
        self._quotas, self.account = quotas, account

    def add(self, what: str, size: int) -> None:
        """Host memory that the request needs for a while."""
        if size > UNCOUNTED_BYTES:
            self.reserve_stored(what, size, HOST)

    def reserve_stored(self, what: str, size: int, device: str) -> None:
        """As `add`, on any device, and even for small amounts, which add up in a session."""
        self.request(what, size, device)
        self.check_granted()

    def check_granted(self) -> None:
        if self.wanted:
            self.wanted = {}
            raise _busy(self._wanted_for)

    def request(self, what: str, size: int, device: str = HOST, *, pooled: int = 0) -> None:
        """As `reserve_stored`, but what others hold stays `wanted`, for `engine/waiting.py`.

        At least `pooled` of the bytes will come from the pool of buffers.
        """
        quotas = self._quotas
        budgets = quotas.budgets(self.account, device)
        if device == HOST:
            quotas.resident.before_reserving(size, size - pooled)
        with quotas.lock:
            if not budgets and (own := self.account.budgets[device]).cached:
                quotas.cache.evict(own, lambda budget: size <= budget.free_bytes())
            self._request(what, size, device, budgets)

    def check_room(self, what: str, size: int, device: str) -> None:
        """Raise if so much would not fit even with no other request under way."""
        if device == HOST:
            self._quotas.resident.before_reserving(size, 0)
        self._check_room(what, size, device, self._quotas.budgets(self.account, device))

    def replace(self, kept: Mapping[Budget, int], what: str, size: int, device: str) -> None:
        """`release(kept)` and `reserve_stored`, for memory that must not pass to others between."""
        with self._quotas.lock:
            self._shrink(kept)
            try:
                self._request(what, size, device, self._quotas.budgets(self.account, device))
            finally:
                self._quotas.admission.serve_waiting()
        self.check_granted()

    @contextlib.contextmanager
    def waiting(
        self, wake: Callable[[], object], *, blocks_others: bool
    ) -> Iterator[Callable[[], bool]]:
        """Stand in line for what is `wanted`.

        The function says whether it should give up: nothing has moved since it was last called.
        """
        quotas, admission = self._quotas, self._quotas.admission
        host_bytes, seen = self.wanted.get(quotas.host, 0), -1

        def is_deadlocked() -> bool:
            nonlocal seen
            with quotas.lock:
                is_still, seen = seen == admission.releases, admission.releases
                return is_still and admission.must_give_up(self)

        with quotas.lock:
            self.wake, admission.waiting[self] = wake, blocks_others or self.has_started
            admission.holders[self] = None
            admission.serve_waiting()
        try:
            yield is_deadlocked
        finally:
            with quotas.lock:
                self.headroom = 0
                if admission.waiting.pop(self, None) is not None:
                    admission.serve_waiting()
        quotas.resident.before_allocating(host_bytes)

    def can_cache(self, size: int, device: str) -> bool:
        with self._quotas.lock:
            budgets = self._quotas.cache_budgets(self.account, device)
            return self._quotas.cache.has_room(size, budgets)

    def cache(
        self, value: Value, size: int, device: str, *, evicts: bool = False
    ) -> Entry[Value] | None:
        """An entry that outlasts the request, if there is room.

        If packed weights evicted each other, a model that does not fit would pack at every call.
        """
        cache, budgets = self._quotas.cache, self._quotas.cache_budgets(self.account, device)
        with self._quotas.lock:
            for budget in budgets if evicts else ():
                cache.evict(budget, lambda budget: size <= budget.cache_room())
            return cache.add(value, size, budgets) if cache.has_room(size, budgets) else None

    def check_tensors(self, when: str, more: int) -> None:
        self._quotas.resident.before_storing(more)
        self._quotas.limits.check("max_tensors", self.account.tensors + more, f"{when}, the owner")

    def add_small(self, what: str, size: int) -> None:
        """Host memory that even a full account may have, and that keeps no other owner out."""
        self.check_unread_replies(what)
        with self._quotas.lock:
            self.take(self.account.budgets[HOST], size)

    def check_unread_replies(self, what: str) -> None:
        """Before using memory without asking. The owner's unread replies may have piled up."""
        budget = self.account.budgets[HOST]
        if budget.held - self.held.get(budget, 0) > budget.limit:
            raise _busy(what)

    def check_stored(self, what: str, about_to_go: int) -> None:
        budget = self.account.budgets[HOST]
        if budget.stored - about_to_go > budget.limit:
            raise TooLargeError(
                f"with {what}, the owner has {budget.stored} bytes, "
                f"{above(budget.name, budget.limit)}"
            )

    def keep_for_reply(self, size: int) -> None:
        """Give up all but the reply's memory. What it borrows from a tensor is not the host's."""
        quotas = self._quotas
        allocated = min(size, self.held.get(quotas.host, 0))
        with quotas.lock:
            self._shrink({quotas.host: allocated})
            self.take(self.account.budgets[HOST], size)
            if size > UNCOUNTED_BYTES:
                quotas.admission.holders[self], self.has_started = None, True
            if quotas.admission.waiting:
                quotas.admission.serve_waiting()

    def room(self, device: str) -> float:
        """How much more it could have if no other request were under way."""
        budgets = self._quotas.budgets(self.account, device)
        return min(map(self.room_in, budgets), default=float("inf"))

    def snapshot(self) -> Mapping[Budget, int]:
        return self.held.copy()

    def release(self, kept: Mapping[Budget, int] = _NOTHING) -> None:
        """Give up all that it holds, but for what it held at the `snapshot` that is `kept`."""
        admission = self._quotas.admission
        if self.held or self in admission.holders:
            with self._quotas.lock:
                self._shrink(kept)
                if kept is _NOTHING:
                    admission.holders.pop(self, None)
                    self.has_started = False
                if admission.waiting:
                    admission.serve_waiting()

    def _request(self, what: str, size: int, device: str, budgets: Sequence[Budget]) -> None:
        admission, is_large = self._quotas.admission, size > UNCOUNTED_BYTES
        if is_large:
            admission.holders[self] = None
        # A small amount is too quickly back to be worth a place in the line.
        if not self.wanted and admission.may_take(self, dict.fromkeys(budgets, size), is_large):
            self.has_started |= is_large
            for budget in budgets:
                admission.give(self, budget, size)
            return
        self._check_room(what, size, device, budgets)
        admission.holders[self], self._wanted_for = None, what
        for budget in budgets:
            self.wanted[budget] = self.wanted.get(budget, 0) + size

    def _check_room(self, what: str, size: int, device: str, budgets: Sequence[Budget]) -> None:
        if lasting := [budget for budget in budgets if size > self.room_in(budget)]:
            # If the owner's own limit is the tighter, no room on the server would help.
            budget = min(lasting, key=lambda each: each.limit)
            need = size + budget.room() - self.room_in(budget)
            self.wanted = {}
            raise _refusal(what, need, device, budget, is_servers=budget is self._quotas.host)

    def _shrink(self, kept: Mapping[Budget, int]) -> None:
        for budget, size in self.held.items():
            budget.held -= size - kept.get(budget, 0)
        self.held, self.wanted = {**kept}, {}


def _refusal(what: str, need: int, device: str, budget: Budget, *, is_servers: bool) -> Error:
    overhead = f" and {budget.overhead} of overhead for small ones" if budget.overhead else ""
    return (OutOfMemoryError if is_servers and need <= budget.limit else TooLargeError)(
        f"with {what}, the request needs {need} bytes on {device}, beside {budget.stored} in "
        f"stored tensors and graphs{overhead}, which is {above(budget.name, budget.limit)}"
    )


def _busy(what: str) -> OverloadedError:
    return OverloadedError(f"other requests hold the memory that {what} needs; try again")
