"""Who uses how much memory, and who may."""

import dataclasses
import threading

from ...backends.host import usable_memory_bytes
from ..devices import Devices
from ..limits import Limits
from .admission import Admission
from .cache import Budget, Cache
from .resident import ResidentMemory

HOST = "cpu"
# What a request may use without asking, so that an owner at its limit can still read and free.
UNCOUNTED_BYTES = 2**20
# The interpreter, the compiler and the pool of idle buffers.
_OWN_BYTES = 512 * 2**20
_LEAST_BYTES = 64 * 2**20
_USABLE_SHARE = 0.75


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
        self.admission = Admission(self.cache)
        self.resident = ResidentMemory(
            self.host, lambda: sum(each.tensors for each in self.accounts.values())
        )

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
            if self.admission.waiting:
                self.admission.serve_waiting()

    def cache_budgets(self, account: Account, device: str) -> tuple[Budget, ...]:
        """Even on a GPU that is all one owner's, its cache must give way."""
        return self.budgets(account, device) or (account.budgets[device],)

    def cached_bytes(self, account: Account) -> dict[str, int]:
        with self.lock:
            self.cache.settle()
            return {device: budget.cached for device, budget in account.budgets.items()}

    def all_cached_bytes(self, device: str) -> int:
        """Of every owner, and of the shared models."""
        with self.lock:
            self.cache.settle()
            if device == HOST:
                return self.host.cached
            return sum(each.budgets[device].cached for each in self.accounts.values())

    def used_bytes(self, device: str) -> int:
        if device == HOST:
            return self.host.stored + self.host.held
        return sum(each.budgets[device].stored for each in self.accounts.values())
