"""What each window of a pass reads, and with which weights. resample.cu does the same."""

import numpy as np

from teletensor.spec.ops.resample import AREA, LINEAR, NEAREST_EXACT, POOL, Windows

from ...native.compiler import inlined

# PyTorch's parameter of Keys's cubic kernel.
_A = -0.75

# `Resampling`'s step and centre.
Placing = tuple[float, float]


@inlined
def is_nearest(w: Windows) -> bool:
    return w.method <= NEAREST_EXACT


@inlined
def is_mean(w: Windows) -> bool:
    return w.method >= AREA


@inlined
def nearest_to(window: int, w: Windows, placing: Placing) -> int:
    """As in PyTorch, the choice is rounded to float32."""
    middle = np.float32(window) + np.float32(0.5 if w.method == NEAREST_EXACT else 0.0)
    return min(int(min(middle * np.float32(placing[0]), np.float32(w.length))), w.length - 1)


@inlined
def place_of(window: int, w: Windows, placing: Placing) -> float:
    step, centre = placing
    return min(step * (window + centre) - centre, w.length + 1.0)


@inlined
def span_of(window: int, w: Windows, placing: Placing) -> tuple[int, int]:
    """The range of the input that a window reads. Neither end ever moves back."""
    if w.method == POOL:
        start = window * w.stride - w.padding
        return max(start, 0), min(start + w.taps, w.length)
    if w.method == AREA:
        return window * w.length // w.out_length, -(-(window + 1) * w.length // w.out_length)
    if not is_nearest(w):
        first = int(np.floor(place_of(window, w, placing))) + 1 - w.taps // 2
        return min(max(first, 0), w.length - 1), min(max(first + w.taps, 1), w.length)
    nearest = nearest_to(window, w, placing)
    return nearest, nearest + 1


@inlined
def divisor_of(window: int, count: int, w: Windows) -> int:
    """For a window of `count` elements that all weigh the same."""
    if w.count_include_pad and not w.divisor:
        return min(w.taps, w.length + 2 * w.padding - window * w.stride)
    return w.divisor or count


@inlined
def tap_weight(distance: float, w: Windows) -> float:
    x = abs(distance)
    if w.method == LINEAR:
        return 1 - x
    if x <= 1:
        return ((_A + 2) * x - (_A + 3)) * x * x + 1
    return _A * (((x - 5) * x + 8) * x - 4)


@inlined
def weight_of(window: int, element: int, w: Windows, placing: Placing) -> float:
    """The weight in a window of an element that it reads."""
    if is_nearest(w):
        return 1.0
    if is_mean(w):
        first, end = span_of(window, w, placing)
        return 1 / divisor_of(window, end - first, w)
    place, weight = place_of(window, w, placing), 0.0
    first = int(np.floor(place)) + 1 - w.taps // 2
    for tap in range(first, first + w.taps):
        # Taps beyond an end read the element at that end.
        if min(max(tap, 0), w.length - 1) == element:
            weight += tap_weight(place - tap, w)
    return weight


@inlined
def first_window_past(element: int, w: Windows, placing: Placing) -> int:
    """The first window that ends after the element."""
    low, high = 0, w.out_length
    while low < high:
        middle = (low + high) // 2
        low, high = (
            (low, middle) if span_of(middle, w, placing)[1] > element else (middle + 1, high)
        )
    return low
