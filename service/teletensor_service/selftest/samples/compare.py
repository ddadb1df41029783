"""Ways to compare a result with the expected one. Each returns what is wrong, or None."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from teletensor.spec.dtypes import FLOATS, Array, DType, float16, is_float

# The 16-bit floats are rounded once, so they are within half a unit in the last place.
NORM_TOLERANCES = dict(zip(FLOATS, (2**-11 + 1e-5, 2**-8 + 1e-5, 1e-5, 1e-13), strict=True))
ELEMENT_TOLERANCES = dict(zip(FLOATS, (2**-10, 2**-7, 2e-6, 1e-14), strict=True))
SUM_TOLERANCES = dict(zip(FLOATS, (2**-10, 2**-8, 1e-6, 1e-14), strict=True))


class Expected(NamedTuple):
    dtype: DType
    # Floats may be more precise than `dtype`.
    values: Array
    # The same result, computed from the operands' absolute values. Only `by_terms` needs it.
    terms: Array | None = None


Comparison = Callable[[Array, Expected], str | None]


def widened(array: Array) -> Array:
    """Floats become float64, and other dtypes stay as they are."""
    with np.errstate(invalid="ignore"):
        return array.astype(np.float64) if is_float(array.dtype) else array


def same_bits(got: Array, expected: Expected) -> str | None:
    return None if got.tobytes() == expected.values.tobytes() else "the result's bits differ"


def same_values(got: Array, expected: Expected) -> str | None:
    """Any NaN equals any other, and so do the two zeros."""
    ours, theirs = widened(got), widened(expected.values)
    return _first_wrong(got, theirs, (ours == theirs) | ((ours != ours) & (theirs != theirs)))


def by_element(got: Array, expected: Expected) -> str | None:
    """Each element is close to the expected one: relatively, or absolutely below 1."""
    tolerance, rounded = ELEMENT_TOLERANCES[got.dtype], _rounded(expected)
    is_close = np.isclose(widened(got), rounded, tolerance, tolerance, equal_nan=True)
    return _first_wrong(got, rounded, is_close)


def by_terms(got: Array, expected: Expected) -> str | None:
    """Each element is a sum, whose error is small beside its terms, since those may cancel."""
    assert expected.terms is not None
    allowed = SUM_TOLERANCES[got.dtype] * np.nan_to_num(expected.terms, posinf=0)
    # Near zero, float16's values are 6e-8 apart.
    allowed += 1e-7 * (got.dtype == float16)
    is_close = np.isclose(widened(got), expected.values, 0, allowed, equal_nan=True)
    return _first_wrong(got, expected.values, is_close)


def by_norm(got: Array, expected: Expected) -> str | None:
    """The error's norm is small beside the result's, and NaNs and infinities match exactly."""
    wide, rounded = widened(got), _rounded(expected)
    is_finite = np.isfinite(rounded)
    if not np.array_equal(wide[~is_finite], rounded[~is_finite], equal_nan=True):
        return "a NaN or an infinity is missing"
    exact = expected.values[is_finite]
    error, norm = np.linalg.norm(wide[is_finite] - exact), np.linalg.norm(exact)
    if error <= NORM_TOLERANCES[got.dtype] * norm:
        return None
    return f"the error's norm is {error:.1e}, and the result's is {norm:.1e}"


def _rounded(expected: Expected) -> Array:
    with np.errstate(all="ignore"):
        return widened(expected.values.astype(expected.dtype))


def _first_wrong(got: Array, expected: Array, is_right: Array | np.bool_) -> str | None:
    if is_right.all():
        return None
    place = tuple(np.argwhere(~is_right)[0].tolist())
    return f"element {list(place)} is {got[place]}, and should be {expected[place]}"
