"""The samples' plain NumPy versions of the ops, and assertions that compare with them."""

import ml_dtypes
import numpy as np

from teletensor_service.selftest.samples import SAMPLES
from teletensor_service.selftest.samples.compare import NORM_TOLERANCES

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = [np.dtype("float16"), BFLOAT16, np.dtype("float32"), np.dtype("float64")]
NUMBERS = INTEGERS + FLOATS
DTYPES = [np.dtype(bool), *NUMBERS]


def widened(array):
    """float64, or for integers uint64, in which sums wrap as they do in any narrower type."""
    with np.errstate(invalid="ignore"):
        return array.astype(np.float64 if array.dtype in FLOATS else np.uint64)


def call(op, **arguments):
    """The op on arrays, computed in their own dtypes."""
    with np.errstate(all="ignore"):
        return SAMPLES[op].reference(**arguments)


def conv1d(input, kernel, bias=None, stride=1, padding=0, dilation=1, groups=1):
    """The result is not rounded, but left in the widened dtype."""
    bias = None if bias is None else widened(bias)
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return call("conv1d", input=widened(input), kernel=widened(kernel), bias=bias, **options)


def assert_same(got, want):
    """Equal in dtype, shape and value; any NaN equals any other."""
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    np.testing.assert_array_equal(widened(got), widened(want))


def assert_same_bits(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert got.tobytes() == want.tobytes()


def assert_close(got, exact):
    assert got.shape == exact.shape
    if got.dtype not in FLOATS:
        np.testing.assert_array_equal(got, exact.astype(got.dtype))
        return
    error = np.linalg.norm(widened(got) - exact)
    assert error <= NORM_TOLERANCES[got.dtype] * np.linalg.norm(exact)
