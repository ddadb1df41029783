"""Placing temporaries in one block of memory, where those that are not alive together overlap."""

import bisect
from collections.abc import Sequence

from teletensor.spec.graph import last_uses
from teletensor.spec.layout import View

from ..backends.launches import ARENA, Buffer, Launch

# Placing by size looks at each pair of temporaries that are alive together. It is tried only with
# at most this many pairs for each temporary, so that planning takes linear time.
_MOST_PAIRS_EACH = 16
_TOLERATED_WASTE = 1.05


def place_temporaries(launches: Sequence[Launch], alignment: int) -> int:
    """Give each temporary its offset, and return the arena's bytes."""
    changes = _lifetimes(launches)
    sizes = {buffer: buffer.bytes + -buffer.bytes % alignment for buffer, _ in changes}
    alive = alive_bytes = peak_bytes = pairs = 0
    for buffer, is_born in changes:
        pairs += alive * is_born
        alive += 1 if is_born else -1
        alive_bytes += sizes[buffer] if is_born else -sizes[buffer]
        peak_bytes = max(peak_bytes, alive_bytes)
    offsets = _place_in_order(changes, sizes)
    is_wasteful = _end(offsets) > _TOLERATED_WASTE * peak_bytes
    if is_wasteful and pairs <= _MOST_PAIRS_EACH * max(len(sizes), 256):
        offsets = min(offsets, _place_by_size(changes, sizes), key=_end)
    for buffer, offset in offsets.items():
        buffer.offset = offset
    return _end(offsets)


def _end(offsets: dict[Buffer, int]) -> int:
    return max([offset + buffer.bytes for buffer, offset in offsets.items()], default=0)


def _lifetimes(launches: Sequence[Launch]) -> list[tuple[Buffer, bool]]:
    """Each temporary twice, in the order of events: when it is born, and when it dies."""
    used = [
        {
            buffer: None
            for each in launch.pointers
            if type(each) is View
            and type(buffer := each.storage) is Buffer
            and buffer.slot == ARENA
            and buffer.bytes
        }
        for launch in launches
    ]
    last_use, born, changes = last_uses(used), set[Buffer](), []
    for number, buffers in enumerate(used):
        changes += [(buffer, True) for buffer in buffers if buffer not in born]
        changes += [(buffer, False) for buffer in buffers if last_use[buffer] == number]
        born.update(buffers)
    return changes


def _place_in_order(
    changes: list[tuple[Buffer, bool]], sizes: dict[Buffer, int]
) -> dict[Buffer, int]:
    """As a best-fit allocator would. Neighbouring gaps merge, and the last gap has no end."""
    offsets: dict[Buffer, int] = {}
    # Each gap as (size, start) in order, and its end by its start, and its start by its end.
    gaps: list[tuple[int, int]] = []
    ends: dict[int, int] = {}
    starts: dict[int, int] = {}
    top = 0

    def open_gap(start: int, end: int) -> None:
        bisect.insort(gaps, (end - start, start))
        ends[start], starts[end] = end, start

    def close_gap(start: int) -> int:
        del starts[end := ends.pop(start)]
        del gaps[bisect.bisect_left(gaps, (end - start, start))]
        return end

    for buffer, is_born in changes:
        size = sizes[buffer]
        if not is_born:
            start, end = offsets[buffer], offsets[buffer] + size
            if end in ends:
                end = close_gap(end)
            if start in starts:
                close_gap(start := starts[start])
            if end == top:
                top = start
            else:
                open_gap(start, end)
        elif (best := bisect.bisect_left(gaps, (size, 0))) < len(gaps):
            start = offsets[buffer] = gaps[best][1]
            if (end := close_gap(start)) > start + size:
                open_gap(start + size, end)
        else:
            offsets[buffer], top = top, top + size
    return offsets


def _place_by_size(
    changes: list[tuple[Buffer, bool]], sizes: dict[Buffer, int]
) -> dict[Buffer, int]:
    """The largest first, each at the lowest offset that is free for all of its life."""
    neighbours: dict[Buffer, list[Buffer]] = {}
    alive: dict[Buffer, None] = {}
    for buffer, is_born in changes:
        if is_born:
            neighbours[buffer] = [*alive]
            for other in alive:
                neighbours[other].append(buffer)
            alive[buffer] = None
        else:
            del alive[buffer]
    offsets: dict[Buffer, int] = {}
    for buffer in sorted(sizes, key=sizes.__getitem__, reverse=True):
        taken = [(offsets[each], sizes[each]) for each in neighbours[buffer] if each in offsets]
        offset = 0
        for start, size in sorted(taken):
            if start >= offset + sizes[buffer]:
                break
            offset = max(offset, start + size)
        offsets[buffer] = offset
    return offsets
