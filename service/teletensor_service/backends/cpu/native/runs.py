"""Copying a run of elements, which most kernels come down to."""

from .compiler import inlined
from .pointers import Pointer, address_of, item_size, lane_count, prefetch
from .target import CACHE_LINE_BYTES
from .vectors import gather_vectors, load, store, stream

# A shorter run is streamed only if it is whole cache lines: partial lines stream slowly.
_STREAM_RUN_BYTES = 1024
_PREFETCH_BYTES = 2048


@inlined
def copy_run(target: Pointer, source: Pointer, count: int) -> None:
    """The two must not overlap."""
    lanes = lane_count(target)
    if count < lanes:
        for i in range(count):
            target[i] = source[i]
        return
    i = 0
    while i < count - lanes:
        store(target + i, load(source + i))
        i += lanes
    store(target + (count - lanes), load(source + (count - lanes)))


@inlined
def gather_run(target: Pointer, source: Pointer, step: int, count: int) -> None:
    """As `copy_run`, from elements that lie `step` apart."""
    lanes = lane_count(target)
    if step == 1:
        copy_run(target, source, count)
    elif step == 2 and count >= lanes:
        gather_vectors(target, source, 2, count)
    elif step == 3 and count >= lanes:
        gather_vectors(target, source, 3, count)
    elif step == 4 and count >= lanes:
        gather_vectors(target, source, 4, count)
    else:
        for i in range(count):
            target[i] = source[i * step]


@inlined
def prefetch_run(source: Pointer, count: int) -> None:
    """Ask for the start of a run. Past that, the processor sees the pattern by itself."""
    size = item_size(source)
    for i in range(0, min(count, _PREFETCH_BYTES // size), CACHE_LINE_BYTES // size):
        prefetch(source + i)


@inlined
def streamed_part(target: Pointer, count: int) -> tuple[int, int]:
    """The range of a run that is worth streaming, which is whole cache lines; it may be empty."""
    size = item_size(target)
    gap = -address_of(target) % CACHE_LINE_BYTES
    whole_lines = gap == 0 and count * size % CACHE_LINE_BYTES == 0
    if gap % size or not (whole_lines or count * size >= _STREAM_RUN_BYTES):
        return 0, 0
    start = gap // size
    return start, count - (count - start) % (CACHE_LINE_BYTES // size)


@inlined
def write_run(target: Pointer, source: Pointer, count: int, streaming: int) -> None:
    """As `copy_run`, but around the cache if `streaming`."""
    start, end = streamed_part(target, count) if streaming else (0, 0)
    copy_run(target, source, start)
    while start < end:
        stream(target + start, load(source + start))
        start += lane_count(target)
    copy_run(target + end, source + end, count - end)
