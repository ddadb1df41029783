"""Resampling many lines with one list of weights.

A task lists the weights of some *targets*, which are places along the result's dimension, and then
applies the list to its lines. A target is a weighted sum of neighbouring *sources*, whether the
pass is transposed or not, so no two tasks write to the same element.
"""

from typing import NamedTuple

from teletensor.spec.ops.resample import Windows

from ...native.arithmetic import filled, total
from ...native.compiler import inlined, native
from ...native.edges import load_lanes, store_first
from ...native.pointers import Pointer, Words, address_of, as_float, lane_count, pointer_like
from ...native.tasks import task_function
from ...native.vectors import load, splat, store
from .weights import first_window_past, is_mean, span_of, weight_of

# An entry of the list. A target with many sources has several, and all but the first add to it.
TARGET, FIRST, COUNT, ADDS, ENTRY_WORDS = range(5)
MOST_ENTRIES, _MOST_SOURCES = 1024, 128


class ResampleTiling(NamedTuple):
    outer: int
    targets: int
    sources: int
    inner: int
    task_outer: int
    task_targets: int
    task_inner: int


@task_function()
def resample_tiles(
    task: int,
    entries: Words,
    out: Pointer,
    input: Pointer,
    is_transposed: int,
    step: int,
    centre: int,
    w: Windows,
    t: ResampleTiling,
) -> None:
    across, down = -(-t.inner // t.task_inner), -(-t.targets // t.task_targets)
    inner, start = task % across * t.task_inner, task // across % down * t.task_targets
    outer, placing = task // (across * down) * t.task_outer, (as_float(step), as_float(centre))
    tensors = out + outer * t.targets * t.inner + inner, input + outer * t.sources * t.inner + inner
    sizes = min(t.task_outer, t.outer - outer), min(t.task_inner, t.inner - inner)
    weights = pointer_like(out, address_of(entries + MOST_ENTRIES * ENTRY_WORDS))
    first = end = first_window_past(start, w, placing) if is_transposed else 0
    listed, weight = 0, weights
    for target in range(start, min(start + t.task_targets, t.targets)):
        if is_transposed:
            while first < w.out_length and span_of(first, w, placing)[1] <= target:
                first += 1
            while end < w.out_length and span_of(end, w, placing)[0] <= target:
                end += 1
        else:
            first, end = span_of(target, w, placing)
        for source in range(first, max(end, first + 1), _MOST_SOURCES):
            if listed == MOST_ENTRIES:
                _apply(tensors, sizes, entries, listed, weights, t)
                listed, weight = 0, weights
            entry, count = entries + listed * ENTRY_WORDS, min(end - source, _MOST_SOURCES)
            entry[TARGET], entry[FIRST], entry[COUNT] = target, source, count
            entry[ADDS] = source - first
            for i in range(count):
                if i and is_mean(w) and not is_transposed:
                    weight[i] = weight[0]
                    continue
                window, element = (source + i, target) if is_transposed else (target, source + i)
                weight[i] = weight_of(window, element, w, placing)
            listed, weight = listed + 1, weight + count
    _apply(tensors, sizes, entries, listed, weights, t)


@native
def _apply(
    tensors: tuple[Pointer, Pointer],
    sizes: tuple[int, int],
    entries: Words,
    listed: int,
    weights: Pointer,
    t: ResampleTiling,
) -> None:
    (out, input), (outer, inner) = tensors, sizes
    for line in range(0, outer, 4 if t.inner == 1 else 1):
        to, source = out + line * t.targets * t.inner, input + line * t.sources * t.inner
        if t.inner == 1:
            _along_four_lines(to, source, outer - line, entries, listed, weights, t)
        else:
            _across_lines(to, source, inner, entries, listed, weights, t.inner)


@inlined
def _along_four_lines(
    out: Pointer,
    input: Pointer,
    lines: int,
    entries: Words,
    listed: int,
    weights: Pointer,
    t: ResampleTiling,
) -> None:
    """Lines past the last repeat it."""
    b, c, d = min(1, lines - 1), min(2, lines - 1), min(3, lines - 1)
    in_b, in_c, in_d = input + b * t.sources, input + c * t.sources, input + d * t.sources
    out_b, out_c, out_d = out + b * t.targets, out + c * t.targets, out + d * t.targets
    zero = total(filled(out, 0))
    for number in range(listed):
        entry = entries + number * ENTRY_WORDS
        at, first, count = entry[TARGET], entry[FIRST], entry[COUNT]
        sum_a = sum_b = sum_c = sum_d = zero
        for k in range(count):
            i, weight = first + k, weights[k]
            sum_a, sum_b = sum_a + weight * input[i], sum_b + weight * in_b[i]
            sum_c, sum_d = sum_c + weight * in_c[i], sum_d + weight * in_d[i]
        if entry[ADDS]:
            sum_a, sum_b = sum_a + out[at], sum_b + out_b[at]
            sum_c, sum_d = sum_c + out_c[at], sum_d + out_d[at]
        out[at], out_b[at], out_c[at], out_d[at] = sum_a, sum_b, sum_c, sum_d
        weights = weights + count


@inlined
def _across_lines(
    out: Pointer,
    input: Pointer,
    width: int,
    entries: Words,
    listed: int,
    weights: Pointer,
    pitch: int,
) -> None:
    """Vectors lie along the inner dimension, of which this takes `width` elements."""
    lanes, zeros = lane_count(out), filled(out, 0)
    for number in range(listed):
        entry = entries + number * ENTRY_WORDS
        to, source, count = out + entry[TARGET] * pitch, input + entry[FIRST] * pitch, entry[COUNT]
        i = 0
        while i + 2 * lanes <= width and not entry[ADDS]:
            low = high = zeros
            for k in range(count):
                weight, row = splat(weights + k), source + (k * pitch + i)
                low, high = low + weight * load(row), high + weight * load(row + lanes)
            store(to + i, low)
            store(to + (i + lanes), high)
            i += 2 * lanes
        while i < width:
            sums = zeros
            for k in range(count):
                values = load_lanes(source + (k * pitch + i), 0, width - i, zeros)
                sums = sums + splat(weights + k) * values
            if entry[ADDS]:
                sums = sums + load_lanes(to + i, 0, width - i, zeros)
            store_first(to + i, width - i, sums)
            i += lanes
        weights = weights + count
