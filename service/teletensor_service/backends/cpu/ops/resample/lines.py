"""Resampling lines with no list of weights: for few lines, or for nearest elements."""

import numpy as np

from teletensor.spec.ops.resample import Windows

from ...native.compiler import inlined, reassociated
from ...native.pointers import Pointer, Words, as_float
from ...native.tasks import task_function
from .weights import (
    Placing,
    divisor_of,
    is_mean,
    is_nearest,
    nearest_to,
    place_of,
    span_of,
    tap_weight,
)

_LEAST_VECTOR_SUM = 32


@task_function()
def resample_lines(
    task: int,
    sources: Words,
    out: Pointer,
    input: Pointer,
    lines: int,
    task_lines: int,
    task_windows: int,
    step: int,
    centre: int,
    w: Windows,
) -> None:
    parts, placing = -(-w.out_length // task_windows), (as_float(step), as_float(centre))
    first, start = task // parts * task_lines, task % parts * task_windows
    end = min(start + task_windows, w.out_length)
    for window in range(start, end if is_nearest(w) else 0):
        sources[window - start] = nearest_to(window, w, placing)
    for number in range(first, min(first + task_lines, lines)):
        to, line = out + number * w.out_length, input + number * w.length
        if is_nearest(w):
            _pick(to + start, line, sources, end - start)
        elif is_mean(w):
            for window in range(start, end):
                to[window] = _mean(line, window, w, placing)
        else:
            for window in range(start, end):
                to[window] = _interpolated(line, place_of(window, w, placing), w)


@inlined
def _pick(out: Pointer, line: Pointer, sources: Words, count: int) -> None:
    whole = count - count % 4
    for i in range(0, whole, 4):
        out[i], out[i + 1] = line[sources[i]], line[sources[i + 1]]
        out[i + 2], out[i + 3] = line[sources[i + 2]], line[sources[i + 3]]
    for i in range(whole, count):
        out[i] = line[sources[i]]


@inlined
def _mean(input: Pointer, window: int, w: Windows, placing: Placing) -> float:
    (first, end), total = span_of(window, w, placing), 0.0
    if end - first >= _LEAST_VECTOR_SUM:
        total = _long_sum(input + first, end - first)
    else:
        for i in range(first, end):
            total += input[i]
    return total / divisor_of(window, end - first, w)


@reassociated
def _long_sum(input: Pointer, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += input[i]
    return total


@inlined
def _interpolated(input: Pointer, place: float, w: Windows) -> float:
    first, total = int(np.floor(place)) + 1 - w.taps // 2, 0.0
    for tap in range(first, first + w.taps):
        total += tap_weight(place - tap, w) * input[min(max(tap, 0), w.length - 1)]
    return total
