import itertools

import numpy as np
import pytest

from support import generate, reference
from support.convs import FAMILIES, logical, random_case
from support.generate import row_major, size
from support.reference import NUMBERS, assert_close, assert_same

FLOAT32 = np.dtype("float32")


def test_float32_agrees_in_every_family(run, oracle, scaled):
    for (number, name), seed in itertools.product(enumerate(FAMILIES), range(max(scaled(30), 10))):
        rng = np.random.default_rng([number, seed])
        tensors, scalars, g = random_case(rng, name, FLOAT32, scaled(80_000_000))
        print(name, seed, g)
        got = run("conv1d", **tensors, **scalars)
        assert got.dtype == FLOAT32
        assert_close(got, oracle.conv1d(**logical(tensors), **scalars))


@pytest.mark.parametrize("dtype", [each for each in NUMBERS if each != FLOAT32], ids=str)
def test_other_dtypes_agree_and_integers_wrap(run, oracle, scaled, dtype):
    for seed in range(24):
        rng = np.random.default_rng([dtype.itemsize, seed])
        tensors, scalars, geometry = random_case(rng, FAMILIES[seed % 6], dtype, scaled(4_000_000))
        print(seed, geometry)
        got = run("conv1d", **tensors, **scalars)
        assert got.dtype == dtype
        assert_close(got, oracle.conv1d(**logical(tensors), **scalars))


@pytest.mark.parametrize("name", FAMILIES)
def test_nan_and_infinity_reach_exactly_the_outputs_that_read_them(run, scaled, name):
    for seed in range(12):
        rng = np.random.default_rng([7, seed])
        tensors, scalars, _ = random_case(rng, name, FLOAT32, scaled(60_000_000))
        buffer = tensors["input"].buffer
        buffer[rng.integers(buffer.size, size=3)] = [np.nan, np.inf, -np.inf]
        got, want = (
            run("conv1d", **tensors, **scalars),
            reference.conv1d(**logical(tensors), **scalars),
        )
        finite = np.isfinite(want)
        np.testing.assert_array_equal(got[~finite], want[~finite])
        assert_close(got[finite], want[finite])


def test_an_infinite_weight_times_padding_is_nan(run):
    kernel = np.ones((64, 64, 3), FLOAT32)
    kernel[7, 0, 0] = np.inf
    x = np.ones((64, 3000), FLOAT32)
    got = run("conv1d", input=row_major(x), kernel=row_major(kernel), padding=1)
    assert_same(got, reference.conv1d(x, kernel, padding=(1, 1)).astype(FLOAT32))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8"])
def test_few_positions_in_many_channels(run, oracle, scaled, dtype):
    for seed in range(max(scaled(30), 5)):
        rng = np.random.default_rng(seed)
        groups, c_in, c_out, taps = (
            size(rng, 3),
            63 + size(rng, 3000),
            15 + size(rng, 200),
            size(rng, 7),
        )
        batch, out_length = [(1, 1), (1, 4), (2, 2), (3, 1), (1, 21)][seed % 5]
        scalars = {"stride": size(rng, 3), "dilation": size(rng, 3), "groups": groups}
        padded = (out_length - 1) * scalars["stride"] + (taps - 1) * scalars["dilation"] + 1
        scalars["padding"] = [padded // 3, padded // 4]
        shapes = {
            "input": (batch, groups * c_in, padded - sum(scalars["padding"])),
            "kernel": (groups * c_out, c_in, taps),
            "bias": (groups * c_out,),
        }
        tensors = {name: generate.view(rng, np.dtype(dtype), each) for name, each in shapes.items()}
        assert_close(
            run("conv1d", **tensors, **scalars), oracle.conv1d(**logical(tensors), **scalars)
        )


def test_a_million_taps_keep_their_accuracy(run, scaled):
    rng, taps = np.random.default_rng(6), scaled(1_000_000)
    x, w = rng.random(taps + 19, FLOAT32), rng.random(taps, FLOAT32)
    got = run("conv1d", input=row_major(x[None]), kernel=row_major(w[None, None]))
    assert_close(got[0], np.correlate(x.astype(float), w.astype(float)))


@pytest.mark.parametrize("dtype", reference.FLOATS[:2], ids=str)
def test_16_bit_floats_accumulate_in_float32(run, dtype):
    x = np.ones((1, 1025), dtype)
    x[0, 0] = 2048
    got = run("conv1d", input=row_major(x), kernel=row_major(np.ones((1, 1, 1025), dtype)))
    assert_same(got, np.array([[3072]], dtype))


@pytest.mark.parametrize("dtype", reference.FLOATS[:2], ids=str)
def test_every_16_bit_float_widens_exactly_and_products_round_to_even(run, dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    factors = np.array([1, 1.5, 0.3, 3, 2**-9, 1 + 2**-7], dtype)
    got = run("conv1d", input=row_major(every[None]), kernel=row_major(factors[:, None, None]))
    with np.errstate(all="ignore"):
        want = (factors.astype(FLOAT32)[:, None] * every.astype(FLOAT32)).astype(dtype)
    assert_same(got, want)


# WebGPU counts in 32 bits, and refuses these.
@pytest.mark.only_on("cpu", "emulated", "cuda")
@pytest.mark.parametrize("big", [2**31 + 1, 2**59])
def test_huge_strides_and_padding_do_not_overflow(run, big):
    x, w = [[1, 2, 3]], [[[1, 10]]]
    assert run("conv1d", input=x, kernel=w, stride=big, padding=big).tolist() == [[0, 21, 0]]
    assert run("conv1d", input=x, kernel=w, dilation=big, padding="causal").tolist() == [
        [10, 20, 30]
    ]
    both = {"stride": big, "dilation": big, "padding": [big, big]}
    assert run("conv1d", input=x, kernel=w, **both).tolist() == [[10, 1]]
