"""A pass of resampling, over a row-major tensor seen as `[outer, length, inner]`.

A task lists the weights of some *targets*, which are places along the result's dimension, and then
applies the list to many lines. A target is a weighted sum of neighbouring *sources*, whether the
pass is transposed or not, so no two tasks write to the same element.
"""

from typing import NamedTuple

import numpy as np

from teletensor.spec.ops import resample as ops
from teletensor.spec.ops.resample import AREA, CUBIC, LINEAR, NEAREST_EXACT, POOL, Windows

from ...builder import Builder
from ...dims import around, ceil_div
from ...launches import Tensor
from ...widening import in_wide_dtype
from ..native.arithmetic import filled, total
from ..native.compiler import inlined, native
from ..native.edges import load_lanes, store_first
from ..native.pointers import Pointer, Words, address_of, as_float, lane_count, pointer_like
from ..native.tasks import float_word, task_function
from ..native.vectors import load, splat, store
from .registry import KERNELS

# An entry of the list. A target with many sources has several, and all but the first add to it.
TARGET, FIRST, COUNT, ADDS, ENTRY_WORDS = range(5)
_MOST_ENTRIES, _MOST_SOURCES = 1024, 128
_TASK_PRODUCTS, _MOST_TASK_INNER = 2**19, 4096
# PyTorch's parameter of Keys's cubic kernel.
_A = -0.75

# `Resampling`'s step and centre.
Placing = tuple[float, float]


class Tiles(NamedTuple):
    outer: int
    targets: int
    sources: int
    inner: int
    task_outer: int
    task_targets: int
    task_inner: int


@KERNELS.register(ops.resize_dim, ops.pool_dim)
@in_wide_dtype
def resample(b: Builder, out: Tensor, input: Tensor, r: ops.Resampling) -> None:
    (outer, targets, inner), w = around(out.shape, r.dim), r.windows
    depth, task_inner = w.out_length * min(w.taps, w.length) // targets + 1, _MOST_TASK_INNER
    task_inner = min(inner, task_inner, max(_TASK_PRODUCTS // depth, 64))
    task_targets = min(targets, _MOST_ENTRIES, ceil_div(_TASK_PRODUCTS, depth * task_inner))
    task_outer = ceil_div(_TASK_PRODUCTS, depth * task_inner * task_targets)
    tasks = ceil_div(outer, task_outer) * ceil_div(targets, task_targets)
    tiles = Tiles(outer, targets, input.shape[r.dim], inner, task_outer, task_targets, task_inner)
    values = int(r.is_transposed), float_word(r.step), float_word(r.centre), *w, *tiles
    pointers = out, b.row_major(input)
    b.launch(resample_tiles[out.dtype], tasks * ceil_div(inner, task_inner), pointers, *values)


@inlined
def _place(window: int, w: Windows, placing: Placing) -> float:
    step, centre = placing
    return min(step * (window + centre) - centre, w.length + 1.0)


@native
def _span(window: int, w: Windows, placing: Placing) -> tuple[int, int]:
    """The range of the input that a window reads. Neither end ever moves back."""
    if w.method == POOL:
        start = window * w.stride - w.padding
        return max(start, 0), min(start + w.taps, w.length)
    if w.method == AREA:
        return window * w.length // w.out_length, -(-(window + 1) * w.length // w.out_length)
    if w.method in (LINEAR, CUBIC):
        first = int(np.floor(_place(window, w, placing))) + 1 - w.taps // 2
        return min(max(first, 0), w.length - 1), min(max(first + w.taps, 1), w.length)
    # As in PyTorch, the choice of the nearest element is rounded to float32.
    middle = np.float32(window + (0.5 if w.method == NEAREST_EXACT else 0.0))
    nearest = min(int(min(middle * np.float32(placing[0]), np.float32(w.length))), w.length - 1)
    return nearest, nearest + 1


@native
def _weight(window: int, element: int, w: Windows, placing: Placing) -> float:
    """The weight in a window of an element that it reads."""
    if w.method not in (LINEAR, CUBIC):
        if w.divisor:
            return 1 / w.divisor
        if w.count_include_pad:
            return 1 / min(w.taps, w.length + 2 * w.padding - window * w.stride)
        first, end = _span(window, w, placing)
        return 1 / (end - first)
    place, weight = _place(window, w, placing), 0.0
    first = int(np.floor(place)) + 1 - w.taps // 2
    for tap in range(first, first + w.taps):
        # Taps beyond an end read the element at that end.
        if min(max(tap, 0), w.length - 1) == element:
            x = abs(place - tap)
            if w.method == LINEAR:
                weight += 1 - x
            elif x <= 1:
                weight += ((_A + 2) * x - (_A + 3)) * x * x + 1
            else:
                weight += _A * (((x - 5) * x + 8) * x - 4)
    return weight


@inlined
def _first_window_past(element: int, w: Windows, placing: Placing) -> int:
    """The first window that ends after the element."""
    low, high = 0, w.out_length
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if _span(middle, w, placing)[1] > element else (middle + 1, high)
    return low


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
    t: Tiles,
) -> None:
    across, down = -(-t.inner // t.task_inner), -(-t.targets // t.task_targets)
    inner, start = task % across * t.task_inner, task // across % down * t.task_targets
    outer, placing = task // (across * down) * t.task_outer, (as_float(step), as_float(centre))
    tensors = out + outer * t.targets * t.inner + inner, input + outer * t.sources * t.inner + inner
    sizes = min(t.task_outer, t.outer - outer), min(t.task_inner, t.inner - inner)
    weights = pointer_like(out, address_of(entries + _MOST_ENTRIES * ENTRY_WORDS))
    first = end = _first_window_past(start, w, placing) if is_transposed else 0
    listed, weight = 0, weights
    for target in range(start, min(start + t.task_targets, t.targets)):
        if is_transposed:
            while first < w.out_length and _span(first, w, placing)[1] <= target:
                first += 1
            while end < w.out_length and _span(end, w, placing)[0] <= target:
                end += 1
        else:
            first, end = _span(target, w, placing)
        for source in range(first, max(end, first + 1), _MOST_SOURCES):
            if listed == _MOST_ENTRIES:
                _apply(tensors, sizes, entries, listed, weights, t)
                listed, weight = 0, weights
            entry, count = entries + listed * ENTRY_WORDS, min(end - source, _MOST_SOURCES)
            entry[TARGET], entry[FIRST], entry[COUNT] = target, source, count
            entry[ADDS] = source - first
            for i in range(count):
                window, element = (source + i, target) if is_transposed else (target, source + i)
                weight[i] = _weight(window, element, w, placing)
            listed, weight = listed + 1, weight + count
    _apply(tensors, sizes, entries, listed, weights, t)


@native
def _apply(
    tensors: tuple[Pointer, Pointer],
    sizes: tuple[int, int],
    entries: Words,
    listed: int,
    weights: Pointer,
    t: Tiles,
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
    t: Tiles,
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
