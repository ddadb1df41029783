"""Sorting a chunk of a row in scratch memory, after selecting the keys that may be wanted."""

from ...native.arithmetic import filled, total
from ...native.comparisons import count_less, lanes_between, lowest_bit, smaller
from ...native.compiler import inlined, native
from ...native.pointers import Pointer, Words, address_of, lane_count, pointer_to
from ...native.runs import copy_run
from ...native.tasks import task_function
from ...native.vectors import load, store
from .keys import CHUNK, Ranking, greatest_key, load_chunk, row_start

# Each array in scratch memory has room for a chunk, and for padding it to whole vectors.
_PADDING = 64
_ROOM = CHUNK + _PADDING
_DIGIT_BITS, _DIGITS = 8, 256
_MOST_INSERTED = 24
# With this many groups for each wanted rank, few groups hold two of the wanted keys.
_GROUPS_PER_RANK = 4


@task_function()
def sort_chunks(
    task: int, scratch: Pointer, indices: Words, sorted_keys: Pointer, input: Pointer, r: Ranking
) -> None:
    """`sorted_keys` is null unless a row has several chunks, which are then merged."""
    chunks = (r.length + CHUNK - 1) // CHUNK
    for unit in range(task * r.per_task, min((task + 1) * r.per_task, r.rows * chunks)):
        row, chunk = unit // chunks, unit % chunks
        keys, places = scratch, pointer_to("int32", address_of(scratch + 2 * _ROOM))
        count = load_chunk(keys, input, unit, r)
        wanted = min(r.wanted, count)
        count, skipped = _select(keys, places, count, r.first, wanted)
        start = _sort(keys, places, count) + r.first - skipped
        at = row_start(row, r.out_length, r.out_inner) + chunk * r.wanted
        for i in range(wanted):
            indices[at + i * r.out_inner] = places[start + i] + chunk * CHUNK
        if address_of(sorted_keys):
            copy_run(sorted_keys + at, keys + start, wanted)


@native
def _select(keys: Pointer, places: Pointer, count: int, first: int, wanted: int) -> tuple[int, int]:
    """Move to the front, in order, some keys that include the wanted ones, and note their places.

    Returns how many there are, and how many lesser ones were left out.
    """
    if 2 * wanted > count:
        for i in range(count):
            places[i] = i
        return count, 0
    lanes, end = lane_count(keys), first + wanted
    for i in range(0, _PADDING, lanes):
        store(keys + (count + i), filled(keys, greatest_key(keys)))
    groups = (_GROUPS_PER_RANK * end + _PADDING - 1) // _PADDING * _PADDING
    low, skipped, bounding, size = -greatest_key(keys) - 1, 0, keys, count
    if not first and 2 * groups <= count:
        # Each group's least key is some key, so `end` keys are at most that of rank `end - 1`.
        bounding, size = keys + _ROOM, groups
        copy_run(bounding, keys, groups)
        for start in range(groups, count, groups):
            for i in range(0, min(groups, count - start), lanes):
                store(bounding + i, smaller((load(bounding + i), load(keys + (start + i)))))
    high = _key_of_rank(bounding, size, end - 1)
    if first and wanted == 1:
        low, skipped = high, _count_below(keys, count, high)
    lows, highs, kept = filled(keys, low), filled(keys, high), 0
    for start in range(0, count, lanes):
        found = lanes_between(load(keys + start), lows, highs)
        while found:
            i = start + lowest_bit(found)
            keys[kept], places[kept] = keys[i], i
            kept, found = kept + (i < count), found & (found - 1)
    return kept, skipped


@inlined
def _count_below(keys: Pointer, count: int, bound: int) -> int:
    """The keys are padded with the greatest one, to a whole number of pairs of vectors."""
    lanes, bounds = lane_count(keys), filled(keys, bound)
    even = odd = filled(keys, 0)
    for i in range(0, count, 2 * lanes):
        even = count_less((even, load(keys + i), bounds))
        odd = count_less((odd, load(keys + (i + lanes)), bounds))
    return int(total(even + odd))


@inlined
def _key_of_rank(keys: Pointer, count: int, rank: int) -> int:
    """By bisection, which takes the same time for any keys, and has no branch to mispredict."""
    key = 0 if _count_below(keys, count, 0) <= rank else -greatest_key(keys) - 1
    step = greatest_key(keys) // 2 + 1
    while step:
        key += step if _count_below(keys, count, key + step) <= rank else 0
        step >>= 1
    return key


@native
def _sort(keys: Pointer, places: Pointer, count: int) -> int:
    """A stable sort of both arrays. Returns where they then start, which is 0 or `_ROOM`."""
    if count <= _MOST_INSERTED:
        for i in range(1, count):
            key, place, at = keys[i], places[i], i
            while at and keys[at - 1] > key:
                keys[at], places[at] = keys[at - 1], places[at - 1]
                at -= 1
            keys[at], places[at] = key, place
        return 0
    least = most = keys[0]
    for i in range(count):
        least, most = min(least, keys[i]), max(most, keys[i])
    # A radix sort of the distances from the least key. One of 2**63 or more wraps, and is negative.
    starts, source, shift = places + 2 * _ROOM, 0, 0
    while shift < 64 and (most - least) >> shift:
        for digit in range(_DIGITS):
            starts[digit] = 0
        for i in range(source, source + count):
            starts[(keys[i] - least) >> shift & (_DIGITS - 1)] += 1
        at = _ROOM - source
        for digit in range(_DIGITS):
            starts[digit], at = at, at + starts[digit]
        for i in range(source, source + count):
            key = keys[i]
            digit = (key - least) >> shift & (_DIGITS - 1)
            at = starts[digit]
            keys[at], places[at], starts[digit] = key, places[i], at + 1
        source, shift = _ROOM - source, shift + _DIGIT_BITS
    return source
