"""A plan that comes with its weights, so that a run need not look for each, and for its packing."""

import itertools
import operator
import time
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from ..backends.launches import Plan
from ..backends.protocol import Backend, Deadline
from ..planner.cache import CachedPlan
from .memory.reservation import Reservation
from .memory.storage import Weight
from .packing import add_packings

# Looking a packing up is what tells the cache that it is in use, so it is done this often.
_LOOKUP_SECONDS = 0.1
_NONES = itertools.repeat(None)


class BoundPlan(CachedPlan):
    """The weights have the slots between the results' and the packings'."""

    __slots__ = ("_found", "_found_at", "_packs_inputs", "_weights")

    def __init__(self, backend: Backend, plan: Plan, inputs: int, weights: Sequence[Weight]):
        super().__init__(backend, plan)
        self._weights = weights
        self._packs_inputs = any(slot < inputs for each in self.packings for slot in each.sources)
        # The device's storages for those slots. They are held weakly, so that eviction frees them.
        self._found: list[weakref.ref[Any]] = []
        self._found_at = -_LOOKUP_SECONDS

    def add_known(self, slots: list[Any]) -> bool:
        """Add the weights and the packings as a recent run found them, if all are still there."""
        if time.monotonic() - self._found_at >= _LOOKUP_SECONDS:
            return False
        found = [*map(operator.call, self._found)]
        if is_whole := all(map(operator.is_not, found, _NONES)):
            slots += found
        return is_whole

    def look_up(
        self,
        slots: list[Any],
        slot_storages: list[Any],
        reservation: Reservation | None,
        deadline: Deadline,
    ) -> Iterator[None]:
        """Add the weights, and then the packings as `add_packings` does."""
        first = len(slots)
        slots += [each.on(self.backend) for each in self._weights]
        yield from add_packings(
            self, slots, [*slot_storages, *self._weights], {}, reservation, deadline
        )
        if not self._packs_inputs and all(each is not None for each in slots[first:]):
            self._found, self._found_at = [*map(weakref.ref, slots[first:])], time.monotonic()
