"""Ranges, the identity matrix and windows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from teletensor.spec.dtypes import FLOATS, NAMES, NUMBERS, Array, is_float, parse_dtype

from .compare import by_element, same_values
from .draw import Draw
from .entry import PYTORCH_NUMBERS, Arguments, Samples

_made = partial(Samples, count=2, views=("row-major",))


def _rounded(values: Any, dtype: str) -> Array:
    """Floats are left in float64."""
    return np.asarray(values, np.float64 if is_float(parse_dtype(dtype)) else parse_dtype(dtype))


def _draw_arange(draw: Draw) -> Arguments:
    count = draw.size(100_000 if draw.dtype.itemsize > 2 else 40)
    start, step = draw.integer(0, 5), draw.pick(1, 3, 0.25 if is_float(draw.dtype) else 2)
    first, last = draw.pick((start, start + count * step), (start + count * step, start))
    step = step if first < last else -step
    return {"start": first, "end": last, "step": step, "dtype": NAMES[draw.dtype]}


def _draw_linspace(draw: Draw) -> Arguments:
    """An integer result has whole steps, since truncating would magnify the last bit."""
    steps = draw.size(100_000 if is_float(draw.dtype) else 40)
    end = draw.rng.uniform(-3, 3) if is_float(draw.dtype) else 2 * steps - 1
    return {"start": 1, "end": end, "steps": steps, "dtype": NAMES[draw.dtype]}


def _draw_eye(draw: Draw) -> Arguments:
    n, m = draw.sizes(200, 200, products=10_000, may_be_empty=True)
    return {"n": n, "m": draw.maybe(m), "dtype": NAMES[draw.dtype]}


def _window(symmetric: Callable[..., Any], **options: tuple[float, ...]) -> Samples:
    def reference(window_length: int, periodic: bool, dtype: str, **chosen: float) -> Any:
        return symmetric(window_length + (periodic and window_length > 1), **chosen)[:window_length]

    def draw_window(draw: Draw) -> Arguments:
        return {
            "window_length": draw.size(500),
            "periodic": draw.chance(0.5),
            **{name: draw.pick(*choices) for name, choices in options.items()},
            "dtype": NAMES[draw.dtype],
        }

    return _made(reference, [draw_window], by_element, FLOATS, pytorch_dtypes=FLOATS[2:])


SAMPLES = {
    "arange": _made(
        lambda start, end, step, dtype: _rounded(np.arange(start, end, step), dtype),
        [_draw_arange],
        by_element,
        pytorch=lambda torch, start, end, step, dtype: torch.arange(start, end, step, dtype=dtype),
        pytorch_dtypes=PYTORCH_NUMBERS,
    ),
    "linspace": _made(
        lambda start, end, steps, dtype: _rounded(np.linspace(start, end, steps), dtype),
        [_draw_linspace],
        by_element,
        NUMBERS,
        pytorch_dtypes=[each for each in PYTORCH_NUMBERS if each not in FLOATS[:2]],
    ),
    "logspace": _made(
        lambda start, end, steps, dtype: _rounded(np.logspace(start, end, steps), dtype),
        [lambda draw: _draw_linspace(draw) | ({} if is_float(draw.dtype) else {"end": 1})],
        by_element,
        NUMBERS,
        pytorch_dtypes=FLOATS[3:],
    ),
    "eye": _made(
        lambda n, dtype, m=None: np.eye(n, m).astype(parse_dtype(dtype)),
        [_draw_eye],
        same_values,
    ),
    "hann_window": _window(np.hanning),
    "hamming_window": _window(np.hamming),
    "blackman_window": _window(np.blackman),
    "bartlett_window": _window(np.bartlett),
    "kaiser_window": _window(np.kaiser, beta=(0.0, 5.0, 12.0)),
}
