"""Gathering an operand's elements side by side, on the stack, for a loop to read as vectors.

Addresses and steps are in bytes, and `size` is that of an element.
"""

from .blocks import ITEM_SIZE, LEAST_COPIED_BYTES, RUN, STEP
from .native.arithmetic import filled
from .native.compiler import inlined, native
from .native.pointers import Words, pointer_to
from .native.runs import gather_run
from .native.target import VECTOR_BYTES
from .native.vectors import load, store


@native
def gather_evenly(target: int, source: int, step: int, count: int, size: int) -> None:
    if size == 4:
        gather_run(pointer_to("uint32", target), pointer_to("uint32", source), step >> 2, count)
    elif size == 8:
        for i in range(count):
            pointer_to("uint64", target)[i] = pointer_to("uint64", source + i * step)[0]
    elif size == 2:
        for i in range(count):
            pointer_to("uint16", target)[i] = pointer_to("uint16", source + i * step)[0]
    else:
        for i in range(count):
            pointer_to("uint8", target)[i] = pointer_to("uint8", source + i * step)[0]


@native
def gather_runs(target: int, source: int, offsets: Words, count: int, record: Words) -> None:
    """`count` runs of the operand that has this record. It may write a vector past their end."""
    size = record[ITEM_SIZE]
    length = record[RUN] * size
    if length == size:
        _gather_elements(target, source, offsets, count, size)
    elif record[STEP] == 0:
        for i in range(count):
            _fill(target + i * length, source + offsets[i], length, size)
    else:
        for i in range(count):
            _copy(target + i * length, source + offsets[i], length)


@inlined
def _gather_elements(target: int, source: int, offsets: Words, count: int, size: int) -> None:
    if size == 4:
        for i in range(count):
            pointer_to("uint32", target)[i] = pointer_to("uint32", source + offsets[i])[0]
    elif size == 8:
        for i in range(count):
            pointer_to("uint64", target)[i] = pointer_to("uint64", source + offsets[i])[0]
    elif size == 2:
        for i in range(count):
            pointer_to("uint16", target)[i] = pointer_to("uint16", source + offsets[i])[0]
    else:
        for i in range(count):
            pointer_to("uint8", target)[i] = pointer_to("uint8", source + offsets[i])[0]


@inlined
def _fill(target: int, source: int, length: int, size: int) -> None:
    """Repeat one element over `length` bytes, which are rounded up to whole vectors."""
    if size == 4:
        word = pointer_to("uint32", source)[0] * 0x0000_0001_0000_0001
    elif size == 8:
        word = pointer_to("int64", source)[0]
    elif size == 2:
        word = pointer_to("uint16", source)[0] * 0x0001_0001_0001_0001
    else:
        word = pointer_to("uint8", source)[0] * 0x0101_0101_0101_0101
    vector, at = filled(pointer_to("int64", target), word), VECTOR_BYTES
    store(pointer_to("int64", target), vector)
    while at < length:
        store(pointer_to("int64", target + at), vector)
        at += VECTOR_BYTES


@inlined
def _copy(target: int, source: int, length: int) -> None:
    """The last piece overlaps the one before it, so nothing past the source's end is read."""
    at = 0
    if length >= VECTOR_BYTES:
        last = length - VECTOR_BYTES
        while at < last:
            store(pointer_to("int64", target + at), load(pointer_to("int64", source + at)))
            at += VECTOR_BYTES
        store(pointer_to("int64", target + last), load(pointer_to("int64", source + last)))
    else:
        last = length - LEAST_COPIED_BYTES
        for at in range(0, VECTOR_BYTES, LEAST_COPIED_BYTES):
            start = min(at, last)
            pointer_to("int64", target + start)[0] = pointer_to("int64", source + start)[0]
