"""Cutting a plan's launches into the parts that become graphs, and sorting out their addresses."""

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...launches import MovableSlot
from .. import error_slots
from ..arrays import ALIGNMENT
from ..calls import ERRORS, Call

# A graph's launch costs the host about as much as this many plain ones.
LEAST_LAUNCHES = 4
# A run can pause, or be stopped, only between two graphs.
MOST_LAUNCHES = 1024
# The size of the one buffer that holds a graph's error slots, and the copies of its moving slots.
BUFFER_BYTES = 2 * 2**20


class Placed(NamedTuple):
    """A movable slot, and the place that its copy would have in the buffer."""

    slot: int
    bytes: int
    is_result: bool
    offset: int


class Part:
    """Launches in a row. It has a graph for each combination of its `fixed_addresses`."""

    __slots__ = ("calls", "error_slots", "fixed_addresses", "movable", "runs_before_capture")

    def __init__(self, calls: Sequence[Call], movable: Sequence[MovableSlot]) -> None:
        self.calls = calls
        self.error_slots = [each for call in calls for each in call.error_slots]
        self.movable: list[Placed] = []
        bases, end = _bases(calls) - {ERRORS}, len(self.error_slots) * error_slots.SLOT_BYTES
        for each in sorted(movable, key=operator.attrgetter("bytes")):
            offset = end + -end % ALIGNMENT
            if each.slot in bases and offset + each.bytes <= BUFFER_BYTES:
                self.movable.append(Placed(*each, offset))
                bases.remove(each.slot)
                end = offset + each.bytes
        self.fixed_addresses = picker(sorted(bases))
        # A capture costs several plain runs, so this grows when one has been in vain.
        self.runs_before_capture = 1


def replayable_parts(calls: Sequence[Call], movable: Sequence[MovableSlot]) -> dict[int, Part]:
    """By the position of each one's first launch."""
    if len(calls) < LEAST_LAUNCHES:
        return {}
    cut = {at: calls[at : at + MOST_LAUNCHES] for at in range(0, len(calls), MOST_LAUNCHES)}
    if len(cut) > 1:
        # A result is only copied out, so no other part may have begun it, or go on with it.
        users = Counter(base for each in cut.values() for base in _bases(each))
        movable = [each for each in movable if not each.is_result or users[each.slot] == 1]
    parts = {at: Part(each, movable) for at, each in cut.items() if len(each) >= LEAST_LAUNCHES}
    return {at: each for at, each in parts.items() if len(each.error_slots) <= error_slots.SLOTS}


def picker(indices: Sequence[int]) -> Callable[[Sequence[int]], Any]:
    """A function whose results are equal for two lists if those agree at these indices."""
    return operator.itemgetter(*indices) if indices else lambda bases: ()


def _bases(calls: Sequence[Call]) -> set[int]:
    return {base for call in calls for _, base, _ in call.pointers}
