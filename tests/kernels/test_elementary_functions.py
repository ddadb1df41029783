"""The transcendental functions in float32, from the least float to the greatest."""

import itertools

import numpy as np
import pytest

from support.generate import row_major
from teletensor_service.selftest.samples import SAMPLES

EDGES = np.float32([0, 1e-45, 0.5, 1, 2, 3, 2**24 - 1, 2**24, 3e38, np.inf])
EDGES = np.concatenate([EDGES, -EDGES, np.float32([np.nan])])
# The most error of each, in units in the last place.
ULPS = {
    **dict.fromkeys(("exp2", "expm1", "log", "log2", "log10", "erf"), 2),
    **dict.fromkeys(("sin", "cos", "acos", "atan", "sinh", "cosh"), 2),
    **dict.fromkeys(("log1p", "tan", "asin", "asinh", "acosh", "atanh", "erfinv"), 4),
    "erfc": 8,
}


@pytest.fixture
def least_ulps(device):
    """WebGPU has no float64 to compute these in."""
    return 8 if device == "webgpu" else 0


def every_size(rng, count):
    return rng.integers(2**32, size=count, dtype=np.uint32).view(np.float32)


def assert_within(got, exact, ulps, *operands):
    """NaN, the infinities and the sign of zero must match too."""
    with np.errstate(all="ignore"):
        want = exact.astype(np.float32)
        is_near = abs(got - exact) <= ulps * np.spacing(abs(want)).astype(float)
    is_right = (is_near | (got == want)) & (np.signbit(got) == np.signbit(want))
    is_right |= np.isnan(got) & np.isnan(want)
    assert is_right.all(), [each[~is_right][:5] for each in (*operands, got, want)]


@pytest.mark.parametrize("op", ULPS)
def test_a_function_of_one_number(run, scaled, least_ulps, op):
    rng, count = np.random.default_rng(0), scaled(10_000)
    spans = [rng.uniform(-end, end, count) for end in (1, 12, 160, 2e5)]
    near_one = 1 + rng.integers(-9999, 9999, count) * 2.0**-24
    right_angles = rng.integers(100_000, size=count) * np.pi / 2
    x = np.concatenate(
        [EDGES, every_size(rng, count), *np.float32([*spans, near_one, right_angles])]
    )
    with np.errstate(all="ignore"):
        exact = SAMPLES[op].reference(x)
        if op == "erfinv":
            # The reference rounds `1 - x`, which loses a tiny x.
            exact = np.where(abs(x) < 1e-5, x.astype(float) * (np.sqrt(np.pi) / 2), exact)
    assert_within(run(op, input=row_major(x)), exact, max(ULPS[op], least_ulps), x)


@pytest.mark.parametrize(
    ("op", "second", "function", "ulps"),
    [
        ("pow", "exponent", np.power, 1),
        ("atan2", "other", np.arctan2, 3),
        ("hypot", "other", np.hypot, 1),
        ("fmod", "other", np.fmod, 0),
    ],
)
def test_a_function_of_two_numbers(run, scaled, least_ulps, op, second, function, ulps):
    rng, count = np.random.default_rng(0), scaled(10_000)
    pairs = [
        np.transpose([*itertools.product(EDGES, repeat=2)]),
        (every_size(rng, count), every_size(rng, count)),
        (every_size(rng, count), rng.uniform(-2, 2, count)),
        (rng.uniform(-4, 4, count), rng.integers(-150, 150, count)),
        (1 + rng.uniform(-1e-3, 1e-3, count), rng.uniform(-1e5, 1e5, count)),
        (rng.uniform(-1e8, 1e8, count), rng.uniform(-3, 3, count)),
    ]
    with np.errstate(all="ignore"):
        # Passing through float64 makes every NaN a quiet one.
        wide = np.concatenate([np.float32(each).astype(float) for each in pairs], axis=1)
        a, b = wide.astype(np.float32)
        exact = function(*wide)
    got = run(op, input=row_major(a), **{second: row_major(b)})
    assert_within(got, exact, ulps and max(ulps, least_ulps), a, b)


@pytest.mark.only_on("cpu")
def test_whole_powers_and_their_logarithms_are_exact(run):
    exponents = np.arange(11, dtype=np.float32)
    for base, logarithm in ((2, "log2"), (10, "log10")):
        powers = [base**n for n in range(11)]
        assert run("pow", input=base, exponent=row_major(exponents)).tolist() == powers
        assert run(logarithm, input=row_major(np.float32(powers))).tolist() == [*range(11)]
    assert run("exp2", input=row_major(exponents)).tolist() == [2**n for n in range(11)]
    zero = row_major(np.float32([0]))
    assert [run(op, input=zero).item() for op in ("cos", "cosh", "erfc", "sinc")] == [1] * 4


def test_erfinv_undoes_erfc_in_float64_up_to_the_last_float_below_one(run):
    tails = 2.0 ** -np.arange(1, 54)
    roots = run("erfinv", input=row_major(1 - tails))
    np.testing.assert_allclose(SAMPLES["erfc"].reference(roots), tails, rtol=1e-13)
