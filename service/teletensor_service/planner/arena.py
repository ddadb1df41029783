"""Placing temporaries in one block of memory, where those that are not alive together overlap."""

import bisect
from collections.abc import Sequence

from teletensor.spec.graph import last_uses
from teletensor.spec.layout import View

from ..backends.launches import ARENA, Buffer, Launch


def place_temporaries(launches: Sequence[Launch], alignment: int) -> int:
    """Give each temporary its offset, and return the arena's bytes."""
    used = [_temporaries(launch) for launch in launches]
    last_use, arena_bytes = last_uses(used), 0
    placed: set[Buffer] = set()
    # The temporaries that are alive, in the order of their offsets.
    alive: list[Buffer] = []
    for number, buffers in enumerate(used):
        for buffer in buffers:
            if buffer not in placed:
                placed.add(buffer)
                buffer.offset = _best_fit(alive, buffer.bytes, alignment)
                bisect.insort(alive, buffer, key=lambda each: each.offset)
                arena_bytes = max(arena_bytes, buffer.offset + buffer.bytes)
        alive = [buffer for buffer in alive if last_use[buffer] > number]
    return arena_bytes


def _temporaries(launch: Launch) -> list[Buffer]:
    storages = (each.storage for each in launch.pointers if type(each) is View)
    return [each for each in storages if type(each) is Buffer and each.slot == ARENA and each.bytes]


def _best_fit(alive: Sequence[Buffer], size: int, alignment: int) -> int:
    """The start of the smallest gap that holds `size` bytes, else the end of the last buffer."""
    gaps, start = [], 0
    for buffer in alive:
        if buffer.offset - start >= size:
            gaps.append((buffer.offset - start, start))
        end = buffer.offset + buffer.bytes
        start = end + -end % alignment
    return min(gaps)[1] if gaps else start
