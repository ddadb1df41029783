"""Our rules for numbers, where WGSL's own differ. NumPy gives the expected values."""

import math

import numpy as np
import pytest

import teletensor as tt
from support.generate import Strided

pytestmark = pytest.mark.only_on("webgpu")

EDGES = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 2, -3, 0.5, 3e38, -3e38], np.float32)
TINY = np.finfo(np.float32).tiny


def any_floats(seed, count=4000):
    """Every exponent is as likely as any other."""
    bits = np.random.default_rng(seed).integers(2**32, size=count, dtype=np.uint32)
    return np.concatenate([EDGES, bits.view(np.float32)])


def flat(array):
    return Strided(array, array.shape, (1,), 0)


def assert_same_floats(got, expected):
    np.testing.assert_array_equal(got, expected)
    is_number = expected == expected
    np.testing.assert_array_equal(np.signbit(got)[is_number], np.signbit(expected)[is_number])


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("dtype", [tt.float32, tt.float16], ids=str)
def test_clamp_keeps_nan_and_subnormal_numbers(run, dtype):
    x = any_floats(0, 5000).astype(dtype)
    np.testing.assert_array_equal(run("clamp", input=flat(x), min=-1, max=2), x.clip(-1, 2))
    np.testing.assert_array_equal(run("hardtanh", input=flat(x)), x.clip(-1, 1))
    np.testing.assert_array_equal(run("clamp", input=flat(x), min=0), np.maximum(x, 0))
    assert np.isnan(run("clamp", input=flat(x), max=math.nan)).all()


@pytest.mark.parametrize(
    ("op", "function"),
    [("div", np.divide), ("fmod", np.fmod), ("lt", np.less), ("eq", np.equal)],
)
def test_quotients_and_comparisons_are_exact(run, op, function):
    x, y = (
        np.concatenate([pairs(EDGES, len(EDGES)), any_floats(seed)])
        for seed, pairs in enumerate((np.repeat, np.tile))
    )
    assert_same_floats(run(op, input=flat(x), other=flat(y)), function(x, y))


@pytest.mark.parametrize("op", ["sqrt", "floor", "ceil", "trunc", "round", "isfinite"])
def test_roots_and_roundings_are_exact(run, op):
    x = np.concatenate([any_floats(1), np.arange(-50, 50, dtype=np.float32) / 2])
    assert_same_floats(run(op, input=flat(x)), getattr(np, op)(x))


@pytest.mark.parametrize("dtype", [tt.float16, tt.bfloat16], ids=str)
def test_casts_of_16_bit_floats_round_to_even(run, dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    wide = every.astype(np.float32)
    assert_same_floats(run("to_dtype", input=flat(every), dtype="float32"), wide)
    halfway = wide[:-1] / 2 + wide[1:] / 2
    x = np.concatenate([halfway, np.nextafter(halfway, 0), np.nextafter(halfway, 2 * halfway)])
    got = run("to_dtype", input=flat(x), dtype=dtype.name)
    assert_same_floats(got.astype(np.float32), x.astype(dtype).astype(np.float32))


FUNCTIONS = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "log", "log2", "log10")},
    **{name: getattr(np, name) for name in ("log1p", "sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: getattr(np, name) for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")},
    "erf": np.vectorize(math.erf),
    "erfc": np.vectorize(math.erfc),
}


def assert_close(got, exact):
    """Within 8 units in the last place. A GPU may take a subnormal result for zero."""
    np.testing.assert_allclose(got, exact.astype(np.float32), rtol=8 * 2.0**-23, atol=2 * TINY)


@pytest.mark.parametrize("op", FUNCTIONS)
def test_functions_are_accurate_over_all_of_float32(run, op):
    ranges = [np.linspace(-end, end, 600, dtype=np.float32) for end in (1, 10, 105)]
    x = np.concatenate([any_floats(2, 2000), *ranges])
    assert_close(run(op, input=flat(x)), FUNCTIONS[op](x.astype(np.float64)))


def test_erfinv_undoes_erf(run):
    y = np.float32([*np.linspace(-1, 1, 999)[1:-1], 1e-30, 1 - 2.0**-24, 2.0**-20 - 1])
    x = run("erfinv", input=flat(y)).astype(np.float64)
    miss = (FUNCTIONS["erf"](x) - y) * np.exp(x * x) * math.sqrt(math.pi) / 2
    assert (abs(miss) <= 1e-6 * abs(x)).all()


def test_powers_are_accurate_up_to_overflow(run):
    rng = np.random.default_rng(3)
    base = np.float32(np.exp(rng.standard_normal(3000) * rng.choice([1e-3, 0.3, 20], 3000)))
    exponent = np.float32(rng.uniform(-90, 90, 3000) / np.log(base))
    x, y = np.append(base, np.repeat(EDGES, 12)), np.append(exponent, np.tile(EDGES, 12))
    assert_close(run("pow", input=flat(x), exponent=flat(y)), x.astype(np.float64) ** y)


def test_ramps_round_as_float64_does(run):
    got = run("arange", start=-1234.5678, end=5000, step=0.0987654321)
    np.testing.assert_array_equal(got, np.float32(-1234.5678 + np.arange(len(got)) * 0.0987654321))
    steps = run("linspace", start=-3, end=9, steps=13, dtype="int64")
    np.testing.assert_array_equal(steps, np.arange(-3, 10))


def test_narrow_integers_keep_their_values_in_int64(run):
    wide = flat(np.full(4, 2**50))
    for counts in (np.int32([-1, 0, 5, 64]), np.uint32([2**32 - 1, 0, 5, 64])):
        got = run("bitwise_right_shift", input=wide, other=flat(counts))
        assert got.tolist() == [0, 2**50, 2**45, 0]


@pytest.mark.parametrize("dtype", [tt.int64, tt.uint64], ids=str)
def test_64_bit_integers_of_any_size_are_divided_exactly(run, dtype):
    rng, limits = np.random.default_rng(4), np.iinfo(dtype)
    shifts = rng.integers(64, size=(2, 3000), dtype=dtype)
    x, y = rng.integers(limits.min, limits.max, shifts.shape, dtype) >> shifts
    x[:3], y[:3] = (limits.min, limits.max, 7), (limits.max, 1, 0)
    np.testing.assert_array_equal(run("fmod", input=flat(x), other=flat(y)), np.fmod(x, y))
    np.testing.assert_array_equal(run("floor_divide", input=flat(x), other=flat(y)), x // y)


def test_a_float64_of_rank_0_is_rounded_to_float32_as_a_number_is(run):
    ties = 1 + 2.0**-24, 1 + 2.0**-24 + 2.0**-52, 1 + 3 * 2.0**-24
    numbers = np.float64([*EDGES, *ties, 0.1, -1e-30, 1e300, -1e-300, 5e-324])
    ones = flat(np.ones(1, np.float32))
    got = [run("mul", input=ones, other=Strided(numbers, (), (), n)) for n in range(len(numbers))]
    assert_same_floats(np.concatenate(got), numbers.astype(np.float32))
    for other in (flat(numbers[:1]), Strided(numbers, (), (), 0)):
        with pytest.raises(tt.DeviceError, match="lacks lt in float64"):
            run("lt", input=flat(np.int32([1])), other=other)


def test_a_comparison_that_needs_float64_is_refused_by_name(run):
    with pytest.raises(tt.DeviceError, match="lacks lt in float64"):
        run("lt", input=flat(np.int64([1])), other=2**70)
