"""Who uses how much memory.

Memory is counted when a request is checked, before it is allocated. A request holds what it needs
until its reply has left; what it leaves in a session is booked when its turn ends.
"""

import dataclasses
import threading

from teletensor.spec.errors import Error, OutOfMemoryError, OverloadedError, TooLargeError

from ..backends.host import usable_memory_bytes
from .devices import Devices
from .limits import Limits, above
from .storage import Resident, stored_bytes

HOST = "cpu"
# What a request may use without asking, so that an owner at its limit can still read and free.
UNCOUNTED_BYTES = 2**20
# The interpreter, the compiler and the pool of idle buffers.
_OWN_BYTES = 512 * 2**20
_LEAST_BYTES = 64 * 2**20
_USABLE_SHARE = 0.75


class Pot:
    """Bytes under one limit."""

    __slots__ = ("held", "limit", "name", "stored")

    def __init__(self, name: str, limit: int) -> None:
        self.name, self.limit = name, limit
        self.stored = self.held = 0


class Account:
    """One owner's use."""

    def __init__(self, owner: str, limits: dict[str, int]) -> None:
        self.owner = owner
        self.pots = {device: Pot("max_owner_bytes", most) for device, most in limits.items()}
        self.sessions = self.tensors = self.queued = 0


class Quotas:
    def __init__(self, devices: Devices, limits: Limits, owners: list[str]) -> None:
        described = {name: backend.describe() for name, backend in devices.backends.items()}
        usable = int((usable_memory_bytes() - _OWN_BYTES) * _USABLE_SHARE)
        # A GPU's total is its pool's to enforce.
        self.host = Pot("max_memory_bytes", limits.max_memory_bytes or max(usable, _LEAST_BYTES))
        self.capacities: dict[str, int] = {
            name: each.get("max_bytes", self.host.limit) for name, each in described.items()
        }
        # Requests and replies take host memory even on a server that has no cpu device.
        self.capacities[HOST] = self.host.limit
        shares = {
            name: limits.max_owner_bytes or capacity // min(len(owners), 2)
            for name, capacity in self.capacities.items()
        }
        self.accounts = {owner: Account(owner, shares) for owner in owners}
        self.limits = dataclasses.replace(
            limits, max_memory_bytes=self.host.limit, max_owner_bytes=shares[devices.default.device]
        )
        # An owner who may have all of a GPU meets the pool's own limit first.
        self._unbound = {
            name
            for name, share in shares.items()
            if share >= self.capacities[name] and name != HOST
        }
        self.lock = threading.Lock()

    def pots(self, account: Account, device: str) -> tuple[Pot, ...]:
        """Those that bound the owner's use of the device."""
        if device in self._unbound:
            return ()
        return (self.host, account.pots[device]) if device == HOST else (account.pots[device],)

    def book(self, account: Account, growth: dict[str, int], tensors: int) -> None:
        """Note what sessions have gained or lost."""
        with self.lock:
            account.tensors += tensors
            self.host.stored += growth.get(HOST, 0)
            for device, size in growth.items():
                account.pots[device].stored += size

    def used_bytes(self, device: str) -> int:
        if device == HOST:
            return self.host.stored + self.host.held
        return sum(each.pots[device].stored for each in self.accounts.values())


class Hold:
    """The memory of one request."""

    __slots__ = ("_held", "_quotas", "account")

    def __init__(self, quotas: Quotas, account: Account) -> None:
        self._quotas, self.account = quotas, account
        self._held: dict[Pot, int] = {}

    def add(self, what: str, size: int) -> None:
        """Host memory that the request needs for a while."""
        if size > UNCOUNTED_BYTES:
            self.add_kept(what, size, HOST)

    def add_kept(self, what: str, size: int, device: str) -> None:
        """As `add`, for memory that may stay in a session, where small amounts add up."""
        pots = self._quotas.pots(self.account, device)
        with self._quotas.lock:
            if short := [pot for pot in pots if pot.stored + pot.held + size > pot.limit]:
                raise self._refusal(what, size, device, short)
            for pot in pots:
                self._take(pot, size)

    def add_tensor(self, what: str, view: Resident, *, is_new: bool) -> None:
        """For a tensor that is to stay in a session, under a new id or in place of another."""
        if is_new:
            count = self.account.tensors + 1
            self._quotas.limits.check("max_tensors", count, "with this one, the owner")
        self.add_kept(what, stored_bytes(view), view.storage.backend.device)

    def add_small(self, what: str, size: int) -> None:
        """Host memory that even a full account may have, and that keeps no other owner out."""
        self.check_backlog(what)
        with self._quotas.lock:
            self._take(self.account.pots[HOST], size)

    def check_backlog(self, what: str) -> None:
        """Before using memory without asking. The owner's unread replies may have piled up."""
        pot = self.account.pots[HOST]
        if pot.held - self._held.get(pot, 0) > pot.limit:
            raise _busy(what)

    def check_stored(self, what: str, about_to_go: int) -> None:
        pot = self.account.pots[HOST]
        if pot.stored - about_to_go > pot.limit:
            raise TooLargeError(
                f"with {what}, the owner has {pot.stored} bytes, {above(pot.name, pot.limit)}"
            )

    def keep_for_reply(self, size: int) -> None:
        """Give up all but the reply's memory. What it borrows from a tensor is not the host's."""
        host = self._quotas.host
        allocated = min(size, self._held.get(host, 0))
        self.release()
        with self._quotas.lock:
            self._take(host, allocated)
            self._take(self.account.pots[HOST], size)

    def room(self, device: str) -> float:
        """How much more it could have if no other request were under way."""
        pots = self._quotas.pots(self.account, device)
        return min((self._room(pot) for pot in pots), default=float("inf"))

    def release(self) -> None:
        if self._held:
            with self._quotas.lock:
                for pot, size in self._held.items():
                    pot.held -= size
                self._held.clear()

    def _take(self, pot: Pot, size: int) -> None:
        pot.held += size
        self._held[pot] = self._held.get(pot, 0) + size

    def _room(self, pot: Pot) -> int:
        return pot.limit - pot.stored - self._held.get(pot, 0)

    def _refusal(self, what: str, size: int, device: str, short: list[Pot]) -> Error:
        lasting = [pot for pot in short if size > self._room(pot)]
        if not lasting:
            return _busy(what)
        # If the owner's own limit is the tighter, no room on the server would help.
        pot = min(lasting, key=lambda each: each.limit)
        need = size + self._held.get(pot, 0)
        is_servers = pot is self._quotas.host and need <= pot.limit
        return (OutOfMemoryError if is_servers else TooLargeError)(
            f"with {what}, the request needs {need} bytes on {device}, beside {pot.stored} in "
            f"stored tensors, which is {above(pot.name, pot.limit)}"
        )


def _busy(what: str) -> OverloadedError:
    return OverloadedError(f"other requests hold the memory that {what} needs; try again")
