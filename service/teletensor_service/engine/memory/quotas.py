"""Who uses how much memory.

Memory is counted when a request is checked, before it is allocated. A request holds what it needs
until its reply has left; what it leaves in a session is booked when it unlocks that.
"""

import dataclasses
import threading
from collections.abc import Mapping

from teletensor.spec.errors import Error, OutOfMemoryError, OverloadedError, TooLargeError

from ...backends.host import usable_memory_bytes
from ..devices import Devices
from ..limits import Limits, above
from .cache import Budget, Cache, Entry, Value

HOST = "cpu"
# What a request may use without asking, so that an owner at its limit can still read and free.
UNCOUNTED_BYTES = 2**20
# The interpreter, the compiler and the pool of idle buffers.
_OWN_BYTES = 512 * 2**20
_LEAST_BYTES = 64 * 2**20
_USABLE_SHARE = 0.75
_NOTHING: Mapping[Budget, int] = {}


class Account:
    """One owner's use."""

    def __init__(self, owner: str, limits: dict[str, int]) -> None:
        self.owner = owner
        self.budgets = {device: Budget("max_owner_bytes", most) for device, most in limits.items()}
        self.sessions = self.tensors = self.queued = 0


class Quotas:
    def __init__(self, devices: Devices, limits: Limits, owners: list[str]) -> None:
        described = {name: backend.describe() for name, backend in devices.backends.items()}
        usable = int((usable_memory_bytes() - _OWN_BYTES) * _USABLE_SHARE)
        # A GPU's total is its pool's to enforce.
        self.host = Budget("max_memory_bytes", limits.max_memory_bytes or max(usable, _LEAST_BYTES))
        self.capacities: dict[str, int] = {
            name: each.get("max_bytes", self.host.limit) for name, each in described.items()
        }
        # Requests and replies take host memory even on a server that has no cpu device.
        self.capacities[HOST] = self.host.limit
        self._given = dataclasses.replace(limits, max_memory_bytes=self.host.limit)
        self._default_device = devices.default.device
        self.lock, self.cache = threading.Lock(), Cache()
        # Threads iterate over it, so it is replaced and never changed.
        self.accounts: dict[str, Account] = {}
        self.set_owners(owners)

    def set_owners(self, owners: list[str]) -> None:
        """An owner who has lost its keys keeps its account, since its requests may go on."""
        shares = {
            name: self._given.max_owner_bytes or capacity // min(len(owners), 2)
            for name, capacity in self.capacities.items()
        }
        self.accounts = {owner: Account(owner, shares) for owner in owners} | self.accounts
        for account in self.accounts.values():
            for device, budget in account.budgets.items():
                budget.limit = shares[device]
        self.limits = dataclasses.replace(self._given, max_owner_bytes=shares[self._default_device])
        # An owner who may have all of a GPU meets the pool's own limit first.
        self._unbound = {
            name
            for name, share in shares.items()
            if share >= self.capacities[name] and name != HOST
        }

    def budgets(self, account: Account, device: str) -> tuple[Budget, ...]:
        """The budgets that bound the owner's use of the device."""
        if device in self._unbound:
            return ()
        return (
            (self.host, account.budgets[device]) if device == HOST else (account.budgets[device],)
        )

    def book(self, account: Account, growth: dict[str, int], tensors: int) -> None:
        """Note what sessions have gained or lost."""
        with self.lock:
            account.tensors += tensors
            self.host.stored += growth.get(HOST, 0)
            for device, size in growth.items():
                account.budgets[device].stored += size

    def cache_budgets(self, account: Account, device: str) -> tuple[Budget, ...]:
        """Even on a GPU that is all one owner's, its cache must give way."""
        return self.budgets(account, device) or (account.budgets[device],)

    def cached_bytes(self, account: Account) -> dict[str, int]:
        with self.lock:
            self.cache.settle()
            return {device: budget.cached for device, budget in account.budgets.items()}

    def used_bytes(self, device: str) -> int:
        if device == HOST:
            return self.host.stored + self.host.held
        return sum(each.budgets[device].stored for each in self.accounts.values())


class Reservation:
    """The memory of one request."""

    __slots__ = ("_held", "_quotas", "account")

    def __init__(self, quotas: Quotas, account: Account) -> None:
        self._quotas, self.account = quotas, account
        self._held: dict[Budget, int] = {}

    def add(self, what: str, size: int) -> None:
        """Host memory that the request needs for a while."""
        if size > UNCOUNTED_BYTES:
            self.reserve_stored(what, size, HOST)

    def reserve_stored(self, what: str, size: int, device: str) -> None:
        """As `add`, on any device, and even for small amounts, which add up in a session."""
        budgets = self._quotas.budgets(self.account, device)
        with self._quotas.lock:
            if short := [
                budget for budget in budgets if budget.stored + budget.held + size > budget.limit
            ]:
                raise self._refusal(what, size, device, short)
            for budget in budgets or (self.account.budgets[device],):
                if budget.cached:
                    self._quotas.cache.evict(budget, lambda budget: size <= budget.free_bytes())
            for budget in budgets:
                self._take(budget, size)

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
        self._quotas.limits.check("max_tensors", self.account.tensors + more, f"{when}, the owner")

    def add_small(self, what: str, size: int) -> None:
        """Host memory that even a full account may have, and that keeps no other owner out."""
        self.check_unread_replies(what)
        with self._quotas.lock:
            self._take(self.account.budgets[HOST], size)

    def check_unread_replies(self, what: str) -> None:
        """Before using memory without asking. The owner's unread replies may have piled up."""
        budget = self.account.budgets[HOST]
        if budget.held - self._held.get(budget, 0) > budget.limit:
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
        host = self._quotas.host
        allocated = min(size, self._held.get(host, 0))
        self.release()
        with self._quotas.lock:
            self._take(host, allocated)
            self._take(self.account.budgets[HOST], size)

    def room(self, device: str) -> float:
        """How much more it could have if no other request were under way."""
        budgets = self._quotas.budgets(self.account, device)
        return min((self._room(budget) for budget in budgets), default=float("inf"))

    def snapshot(self) -> Mapping[Budget, int]:
        return self._held.copy()

    def release(self, kept: Mapping[Budget, int] = _NOTHING) -> None:
        """Give up all that it holds, but for what it held at the `snapshot` that is `kept`."""
        if self._held:
            with self._quotas.lock:
                for budget, size in self._held.items():
                    budget.held -= size - kept.get(budget, 0)
                self._held = {**kept}

    def _take(self, budget: Budget, size: int) -> None:
        budget.held += size
        self._held[budget] = self._held.get(budget, 0) + size

    def _room(self, budget: Budget) -> int:
        return budget.limit - budget.stored - self._held.get(budget, 0)

    def _refusal(self, what: str, size: int, device: str, short: list[Budget]) -> Error:
        lasting = [budget for budget in short if size > self._room(budget)]
        if not lasting:
            return _busy(what)
        # If the owner's own limit is the tighter, no room on the server would help.
        budget = min(lasting, key=lambda each: each.limit)
        need = size + self._held.get(budget, 0)
        is_servers = budget is self._quotas.host and need <= budget.limit
        return (OutOfMemoryError if is_servers else TooLargeError)(
            f"with {what}, the request needs {need} bytes on {device}, beside {budget.stored} in "
            f"stored tensors and graphs, which is {above(budget.name, budget.limit)}"
        )


def _busy(what: str) -> OverloadedError:
    return OverloadedError(f"other requests hold the memory that {what} needs; try again")
