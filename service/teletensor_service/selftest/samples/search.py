"""Finding where values belong among sorted ones."""

from functools import partial
from typing import Any

import numpy as np

from teletensor.spec.dtypes import Array, bool_

from .compare import same_values, widened
from .draw import Draw
from .entry import PYTORCH_NUMBERS, Arguments, Samples
from .values import among


def _searchsorted(
    sorted_sequence: Array, input: Any, out_int32: bool = False, right: bool = False
) -> Any:
    """It counts, with NaN as the greatest."""
    values, sequence = widened(np.asarray(input))[..., None], widened(sorted_sequence)
    sequence = sequence[..., None, :] if sequence.ndim > 1 else sequence
    is_before = (sequence <= values if right else sequence < values) | (values != values)
    return is_before.sum(-1, np.int32 if out_int32 else np.int64)


def _draw_search(draw: Draw, sequence: str) -> Arguments:
    """A view cannot be drawn sorted, so the sequence is a list."""
    choices = (0, 1) if draw.dtype == bool_ else (0, 1, 2, 3, 5, 8, 9)
    return {
        sequence: sorted(draw.pick(*choices[:5]) for _ in range(draw.integer(1, 12))),
        "input": draw.tensor(draw.shape(), among(*choices)),
        "out_int32": draw.chance(0.3),
        "right": draw.chance(0.5),
    }


SAMPLES = {
    "searchsorted": Samples(
        lambda sorted_sequence, **rest: _searchsorted(np.array(sorted_sequence), **rest),
        [partial(_draw_search, sequence="sorted_sequence")],
        same_values,
        count=2,
        pytorch=lambda torch, sorted_sequence, input, **options: torch.searchsorted(
            torch.tensor(sorted_sequence), input, **options
        ),
        pytorch_dtypes=PYTORCH_NUMBERS,
        views=("transposed",),
    ),
    "bucketize": Samples(
        lambda boundaries, **rest: _searchsorted(np.array(boundaries), **rest),
        [partial(_draw_search, sequence="boundaries")],
        same_values,
        count=1,
        pytorch=lambda torch, input, boundaries, **options: torch.bucketize(
            input, torch.tensor(boundaries), **options
        ),
        pytorch_dtypes=PYTORCH_NUMBERS,
        views=("transposed",),
    ),
}
