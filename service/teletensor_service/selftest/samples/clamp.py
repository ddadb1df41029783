"""Limiting values to a range."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from teletensor.spec.dtypes import NUMBERS, Array

from .compare import same_values
from .draw import Draw
from .entry import EVERY_VIEW, PYTORCH_NUMBERS, Arguments, Samples
from .values import special


def plain_clamp(input: Array, min: Any = None, max: Any = None) -> Array:
    """NumPy's maximum and minimum pass NaN on, as clamp must."""
    raised = input if min is None else np.maximum(input, np.asarray(min, input.dtype))
    return raised if max is None else np.minimum(raised, np.asarray(max, input.dtype))


def _clamp_in_pytorch(torch: Any, input: Any, **bounds: Any) -> Any:
    """PyTorch does not take a number for one bound and a tensor for the other."""
    return input.clamp(**{key: torch.as_tensor(x, dtype=input.dtype) for key, x in bounds.items()})


def _draw_clamp(draw: Draw, with_tensor: bool, writable: bool = False) -> Arguments:
    shape = draw.shape(most=300_000)

    def bound(is_tensor: bool) -> Any:
        if is_tensor:
            return draw.tensor(draw.broadcastable(shape), special)
        return draw.element(special)

    given, optional = draw.pick(("min", "max"), ("max", "min"))
    return {
        "input": draw.tensor(shape, special, writable=writable),
        given: bound(with_tensor),
        optional: draw.maybe(bound(with_tensor and draw.chance(0.5))),
    }


def _draw_hardtanh(draw: Draw, writable: bool = False) -> Arguments:
    low, high = sorted([draw.element(), draw.element()])
    input = draw.tensor(draw.shape(most=5000), special, writable=writable)
    return {"input": input, "min_val": low, "max_val": high}


_CLAMP = Samples(
    plain_clamp,
    [partial(_draw_clamp, with_tensor=each) for each in (False, True)],
    same_values,
    NUMBERS,
    count=18,
    pytorch=_clamp_in_pytorch,
    pytorch_dtypes=PYTORCH_NUMBERS,
    views=EVERY_VIEW,
    shape=(2, 70, 80),
)
_HARDTANH = replace(
    _CLAMP,
    reference=lambda input, min_val, max_val: plain_clamp(input, min_val, max_val),
    draws=[_draw_hardtanh],
    count=10,
    pytorch=None,
)

SAMPLES = {
    "clamp": _CLAMP,
    "clamp_": replace(
        _CLAMP,
        draws=[partial(_draw_clamp, with_tensor=each, writable=True) for each in (False, True)],
    ),
    "hardtanh": _HARDTANH,
    "hardtanh_": replace(_HARDTANH, draws=[partial(_draw_hardtanh, writable=True)]),
}
