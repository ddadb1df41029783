import collections
import itertools
import math
import tracemalloc

import numpy as np
import pytest

from support import generate, reference
from support.generate import row_major, size
from support.reference import NUMBERS, assert_close, assert_same
from teletensor.spec.buffers import POOL
from teletensor.spec.ops.conv import ConvGeometry
from teletensor_service.backends.cpu import conv

FLOAT32 = np.dtype("float32")


def family(rng, name):
    """(groups, channels in, channels out, taps, stride, dilation), channels counted in a group."""
    pick = lambda *choices: int(rng.choice(choices))  # noqa: E731
    wide = lambda: int(rng.integers(40, 150))  # noqa: E731
    if name == "dense":
        return pick(1, 1, 2), wide(), wide(), size(rng, 12) + 1, pick(1, 1, 2, 3), pick(1, 2, 3, 17)
    if name == "deep":
        return 1, 4 * wide(), 15 + size(rng, 30), 15 + size(rng, 20), pick(1, 2), 1
    if name == "pointwise":
        return pick(1, 3), size(rng, 700), size(rng, 90), 1, pick(1, 1, 2), 1
    if name == "few inputs":
        return 1, pick(1, 2, 3), wide(), size(rng, 700), size(rng, 200), 1
    if name == "depthwise":
        return size(rng, 90), 1, pick(1, 1, 2), size(rng, 40), pick(1, 1, 2), pick(1, 1, 4)
    if name == "long filter":
        return pick(1, 2), pick(1, 1, 2), pick(1, 2), 30 + size(rng, 1500), pick(1, 1, 1, 3), 1
    return tuple(size(rng, most) for most in (5, 30, 30, 20, 7, 400))


FAMILIES = ["dense", "pointwise", "few inputs", "depthwise", "long filter", "anything"]


def random_case(rng, name, dtype, products):
    """Tensors, scalars and their geometry, with up to about `products` multiplications."""
    groups, c_in, c_out, taps, stride, dilation = family(rng, name)
    batch = int(rng.choice([1, 1, 2, 3, size(rng, 40)]))
    most = min(products // (groups * c_in * c_out * taps), 200_000 // (groups * c_in * stride))
    most = max(min(most, 500_000 // (groups * c_out)) // batch, 1)
    out_length = size(rng, most) if rng.random() < 0.4 else int(rng.integers(most // 2, most)) + 1
    window = dilation * (taps - 1) + 1
    padded = (out_length - 1) * stride + window + int(rng.integers(stride))
    left = min(int(rng.choice([0, window // 2, size(rng, 2 * window)])), padded)
    right = min(int(rng.choice([0, window // 2, size(rng, 2 * window)])), padded - left)
    length = padded - left - right
    lead = () if batch == 1 and rng.random() < 0.3 else (batch,)
    tensors = {
        "input": generate.view(rng, dtype, (*lead, groups * c_in, length)),
        "kernel": generate.view(rng, dtype, (groups * c_out, c_in, taps)),
    }
    if rng.random() < 0.6:
        tensors["bias"] = generate.view(rng, dtype, (groups * c_out,))
    scalars = {"stride": stride, "padding": [left, right], "dilation": dilation, "groups": groups}
    sizes = batch, groups, c_in, c_out, length, out_length, taps, stride, dilation, left
    return tensors, scalars, ConvGeometry(*sizes)


def logical(tensors):
    return {name: each.logical() for name, each in tensors.items()}


def test_float32_agrees_in_every_family(run, oracle, engine):
    seen = collections.defaultdict(set)
    for (number, name), seed in itertools.product(enumerate(FAMILIES), range(30)):
        rng = np.random.default_rng([number, seed])
        tensors, scalars, g = random_case(rng, name, FLOAT32, 80_000_000)
        print(name, seed, g)
        got = run("conv1d", **tensors, **scalars)
        assert got.dtype == FLOAT32
        assert_close(got, oracle.conv1d(**logical(tensors), **scalars))
        (lines, t, *_), fast = conv.choose(g, FLOAT32, engine.devices.default.threads)
        seen["winograd"].add(fast is not None)
        if fast is None:
            seen["single rows"].add(t.single_rows)
            seen["sliding"].add(t.sliding)
            seen["groups packed together"].add(min(t.pass_groups, g.groups) > 1)
            seen["channel passes"].add(t.pass_channels < g.in_channels)
            seen["tap passes"].add(t.pass_taps < g.taps)
            seen["a line for each tap"].add(lines.hop == 0 and g.taps > 1)
            seen["several tiles"].add(t.tiles > 1)
    assert all(outcomes == {True, False} for outcomes in seen.values()), seen


@pytest.fixture
def prefer_winograd(monkeypatch):
    monkeypatch.setattr(conv, "_WINOGRAD_START_COST", -math.inf)


def test_winograd_agrees_wherever_it_can_run(run, oracle, monkeypatch, prefer_winograd):
    by_winograd, seen, doubts = conv._Conv1d._by_winograd, collections.defaultdict(set), []

    def watched(self, tensors, kernel, steps, g, plan, cell_width):
        t = plan.tiling
        for taps in (2, 3, 4):
            seen[f"F(4, {taps})"].add(t.chunk_taps == taps)
        seen["strided"].add(plan.lines.period > 1)
        seen["dilated"].add(plan.lines.hop > 1)
        seen["several alignments"].add(t.alignments > 1)
        seen["several passes"].add(t.terms * g.in_channels > t.pass_depth)
        doubts.append(by_winograd(self, tensors, kernel, steps, g, plan, cell_width))
        return doubts[-1]

    monkeypatch.setattr(conv._Conv1d, "_by_winograd", watched)
    for seed in range(120):
        rng = np.random.default_rng([9, seed])
        tensors, scalars, g = random_case(rng, "dense" if seed % 8 else "deep", FLOAT32, 30_000_000)
        print(seed, g)
        doubts.clear()
        got = run("conv1d", **tensors, **scalars)
        assert_close(got, oracle.conv1d(**logical(tensors), **scalars))
        if (
            scalars["padding"] == [0, 0]
            and 0 not in tensors["input"].strides + tensors["kernel"].strides
        ):
            # The direct algorithm would hide a fault here by redoing the work.
            assert not any(cells.size for cells in doubts)
    assert len(seen) == 7
    assert all(outcomes == {True, False} for outcomes in seen.values()), seen


@pytest.mark.parametrize("dtype", [each for each in NUMBERS if each != FLOAT32], ids=str)
def test_other_dtypes_agree_and_integers_wrap(run, oracle, dtype):
    for seed in range(24):
        rng = np.random.default_rng([dtype.itemsize, seed])
        tensors, scalars, geometry = random_case(rng, FAMILIES[seed % 6], dtype, 4_000_000)
        print(seed, geometry)
        got = run("conv1d", **tensors, **scalars)
        assert got.dtype == dtype
        assert_close(got, oracle.conv1d(**logical(tensors), **scalars))


@pytest.mark.parametrize("name", FAMILIES)
def test_nan_and_infinity_reach_exactly_the_outputs_that_read_them(run, name):
    for seed in range(12):
        rng = np.random.default_rng([7, seed])
        tensors, scalars, _ = random_case(rng, name, FLOAT32, 60_000_000)
        buffer = tensors["input"].buffer
        buffer[rng.integers(buffer.size, size=3)] = [np.nan, np.inf, -np.inf]
        got, want = (
            run("conv1d", **tensors, **scalars),
            reference.conv1d(**logical(tensors), **scalars),
        )
        finite = np.isfinite(want)
        np.testing.assert_array_equal(got[~finite], want[~finite])
        assert_close(got[finite], want[finite])


# (channels, taps, stride, dilation)
WINOGRAD = [(96, 3, 1, 1), (192, 3, 2, 1), (64, 7, 1, 3), (64, 9, 1, 1), (48, 32, 1, 1)]


@pytest.fixture(params=WINOGRAD, ids=str)
def winograd(request, run, engine, prefer_winograd):
    """(input's shape, kernel's shape, a function that gives our result and the exact one)."""
    channels, taps, stride, dilation = request.param
    out_length = (2000 - dilation * (taps - 1) - 1) // stride + 1
    g = ConvGeometry(3, 1, channels, channels, 2000, out_length, taps, stride, dilation, 0)
    assert conv.choose(g, FLOAT32, engine.devices.default.threads)[1]

    def both(x, w):
        x, w, scalars = (
            x.astype(FLOAT32),
            w.astype(FLOAT32),
            {"stride": stride, "dilation": dilation},
        )
        got = run("conv1d", input=row_major(x), kernel=row_major(w), **scalars)
        return got, reference.conv1d(x, w, **scalars)

    return (3, channels, 2000), (channels, channels, taps), both


def test_small_integers_stay_exact(winograd):
    rng, (x_shape, w_shape, both) = np.random.default_rng(0), winograd
    np.testing.assert_array_equal(*both(rng.integers(-4, 5, x_shape), rng.integers(-3, 4, w_shape)))
    np.testing.assert_array_equal(*both(np.ones(x_shape), np.ones(w_shape)))


@pytest.mark.parametrize("outlier", [1e6, 1e20, 3e37])
def test_a_huge_value_does_not_spoil_its_neighbours(winograd, outlier):
    rng, (x_shape, w_shape, both) = np.random.default_rng(1), winograd
    x = rng.standard_normal(x_shape)
    x[:, 5, 100::101] = outlier
    got, want = both(x, rng.standard_normal(w_shape))
    assert (np.linalg.norm(got - want, axis=1) <= 1e-4 * np.linalg.norm(want, axis=1)).all()


def test_silence_beside_sound_stays_silent(winograd):
    rng, (x_shape, w_shape, both) = np.random.default_rng(2), winograd
    x = rng.standard_normal(x_shape) * (np.arange(2000) % 301 < 150)
    got, want = both(x, rng.standard_normal(w_shape))
    assert (want == 0).any()
    assert not got[want == 0].any()


def test_equal_samples_give_equal_bits_wherever_they_lie_in_the_batch(winograd):
    rng, (x_shape, w_shape, both) = np.random.default_rng(3), winograd
    x = rng.standard_normal(x_shape)
    x[2] = x[0]
    got, _ = both(x, rng.standard_normal(w_shape))
    np.testing.assert_array_equal(got[0], got[2])


def test_data_far_from_zero_keeps_its_accuracy(winograd):
    rng, (x_shape, w_shape, both) = np.random.default_rng(4), winograd
    assert_close(*both(rng.random(x_shape) + 10, rng.standard_normal(w_shape)))
    assert_close(*both(rng.random(x_shape), rng.random(w_shape)))


def test_an_infinite_weight_times_padding_is_nan(run):
    kernel = np.ones((64, 64, 3), FLOAT32)
    kernel[7, 0, 0] = np.inf
    x = np.ones((64, 3000), FLOAT32)
    got = run("conv1d", input=row_major(x), kernel=row_major(kernel), padding=1)
    assert_same(got, reference.conv1d(x, kernel, padding=(1, 1)).astype(FLOAT32))


@pytest.mark.parametrize(("groups", "channels", "taps"), [(1, 700, 3), (6, 48, 128)])
def test_weights_too_large_for_one_slab(run, engine, prefer_winograd, groups, channels, taps):
    rng = np.random.default_rng(5)
    x = rng.standard_normal((groups * channels, 500 + taps - 1), FLOAT32)
    w = rng.standard_normal((groups * channels, channels, taps), FLOAT32)
    g = ConvGeometry(1, groups, channels, channels, x.shape[1], 500, taps, 1, 1, 0)
    _, plan = conv.choose(g, FLOAT32, engine.devices.default.threads)
    assert plan.slab_groups < groups or plan.row_slabs > 1
    got = run("conv1d", input=row_major(x), kernel=row_major(w), groups=groups)
    assert_close(got, reference.conv1d(x, w, groups=groups))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8"])
def test_few_positions_in_many_channels(run, oracle, dtype):
    for seed in range(30):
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


def test_a_million_taps_keep_their_accuracy(run):
    rng = np.random.default_rng(6)
    x, w = rng.random(1_000_019, FLOAT32), rng.random(1_000_000, FLOAT32)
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


@pytest.mark.parametrize("big", [2**31 + 1, 2**59])
def test_huge_strides_and_padding_do_not_overflow(run, big):
    x, w = [[1, 2, 3]], [[[1, 10]]]
    assert run("conv1d", input=x, kernel=w, stride=big, padding=big).tolist() == [[0, 21, 0]]
    assert run("conv1d", input=x, kernel=w, dilation=big, padding="causal").tolist() == [
        [10, 20, 30]
    ]
    both = {"stride": big, "dilation": big, "padding": [big, big]}
    assert run("conv1d", input=x, kernel=w, **both).tolist() == [[10, 1]]


@pytest.mark.parametrize("dtype", reference.FLOATS[2:] + reference.INTEGERS[:1], ids=str)
def test_any_geometry_has_a_plan_within_the_scratch_memory(engine, dtype):
    from teletensor_service.backends.cpu.conv.registers import BLOCK_ROWS
    from teletensor_service.backends.cpu.native.threads import SCRATCH_BYTES

    rng = np.random.default_rng(8)
    for _ in range(1500):
        g = ConvGeometry(
            *(size(rng, most) for most in (999, 999, 9999, 9999, 1, 10**7, 10**5, 999, 10**4, 1))
        )
        (lines, t, *_), _ = conv.choose(g, dtype, size(rng, 128))
        rows = t.pass_groups * t.pass_channels * lines.period + BLOCK_ROWS
        assert rows * lines.pitch * dtype.itemsize <= SCRATCH_BYTES


@pytest.mark.parametrize(("channels", "taps"), [(64, 31), (1, 1025)])
def test_memory_does_not_grow_with_the_length(run, channels, taps):
    x = row_major(np.ones((channels, 4_000_000 // channels), FLOAT32))
    w = row_major(np.ones((channels, channels, taps), FLOAT32))
    run("conv1d", input=x, kernel=w)
    POOL.clear()
    tracemalloc.start()
    try:
        # The result itself lies in guarded memory, which is not traced.
        got = run("conv1d", input=x, kernel=w)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert got[0, -1] == math.prod(w.shape[1:])
    assert peak < x.buffer.nbytes / 8
