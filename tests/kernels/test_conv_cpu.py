"""The algorithms that only the CPU has."""

import collections
import itertools
import math

import numpy as np
import pytest

from support import reference
from support.convs import FAMILIES, logical, random_case
from support.engines import as_views
from support.generate import row_major, size
from support.reference import assert_close
from teletensor.spec.layout import Layout, View
from teletensor.spec.ops import OPS
from teletensor.spec.ops.conv import ConvGeometry
from teletensor_service.backends.cpu.native.threads import SCRATCH_BYTES
from teletensor_service.backends.cpu.ops import conv
from teletensor_service.backends.cpu.ops.conv.registers import BLOCK_ROWS
from teletensor_service.planner.plan import plan_node

pytestmark = pytest.mark.only_on("cpu")

FLOAT32 = np.dtype("float32")


def test_the_families_reach_every_path(engine):
    seen = collections.defaultdict(set)
    for (number, name), seed in itertools.product(enumerate(FAMILIES), range(30)):
        rng = np.random.default_rng([number, seed])
        *_, g = random_case(rng, name, FLOAT32, 80_000_000)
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
def prefer_winograd(monkeypatch, replan):
    replan()
    monkeypatch.setattr(conv, "_WINOGRAD_START_COST", -math.inf)


def test_winograd_agrees_wherever_it_can_run(run, oracle, monkeypatch, prefer_winograd):
    by_winograd, seen, marks = conv._by_winograd, collections.defaultdict(set), []

    def watched(b, tensors, kernel, epilogue, steps, g, plan, cell_width):
        t = plan.tiling
        for taps in (2, 3, 4, 5):
            seen[f"F(4, {taps})"].add(t.chunk_taps == taps)
        seen["strided"].add(plan.lines.period > 1)
        seen["dilated"].add(plan.lines.hop > 1)
        seen["several alignments"].add(t.alignments > 1)
        seen["several passes"].add(t.terms * g.in_channels > t.pass_depth)
        return by_winograd(b, tensors, kernel, epilogue, steps, g, plan, cell_width)

    def visible_marks(b, cells):
        marks.append(np.zeros(cells, np.int32))
        return View(marks[-1].dtype, Layout.row_major((cells,)), marks[-1])

    monkeypatch.setattr(conv, "_by_winograd", watched)
    monkeypatch.setattr(conv, "_cleared_marks", visible_marks)
    for seed in range(120):
        rng = np.random.default_rng([9, seed])
        tensors, scalars, g = random_case(rng, "dense" if seed % 8 else "deep", FLOAT32, 30_000_000)
        print(seed, g)
        marks.clear()
        got = run("conv1d", **tensors, **scalars)
        assert_close(got, oracle.conv1d(**logical(tensors), **scalars))
        if (
            scalars["padding"] == [0, 0]
            and 0 not in tensors["input"].strides + tensors["kernel"].strides
        ):
            # The direct algorithm would hide a fault here by redoing the work.
            assert not any(each.any() for each in marks)
    assert len(seen) == 8
    assert all(outcomes == {True, False} for outcomes in seen.values()), seen


# (channels, taps, stride, dilation)
WINOGRAD = [
    (96, 3, 1, 1),
    (192, 3, 2, 1),
    (64, 7, 1, 3),
    (64, 9, 1, 1),
    (48, 32, 1, 1),
    (64, 5, 1, 2),
]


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


@pytest.mark.parametrize("dtype", reference.FLOATS[2:] + reference.INTEGERS[:1], ids=str)
def test_any_geometry_has_a_plan_within_the_scratch_memory(engine, dtype):
    rng = np.random.default_rng(8)
    for _ in range(1500):
        g = ConvGeometry(
            *(size(rng, most) for most in (999, 999, 9999, 9999, 1, 10**7, 10**5, 999, 10**4, 1))
        )
        (lines, t, *_), _ = conv.choose(g, dtype, size(rng, 128))
        rows = t.pass_groups * t.pass_channels * lines.period + BLOCK_ROWS
        assert rows * lines.pitch * dtype.itemsize <= SCRATCH_BYTES


@pytest.mark.parametrize(("channels", "taps"), [(64, 31), (1, 1025)])
def test_memory_does_not_grow_with_the_length(run, engine, channels, taps):
    x = row_major(np.ones((channels, 4_000_000 // channels), FLOAT32))
    w = row_major(np.ones((channels, channels, taps), FLOAT32))
    assert run("conv1d", input=x, kernel=w)[0, -1] == math.prod(w.shape[1:])
    node = engine.check(OPS["conv1d"], as_views({"input": x, "kernel": w}))
    assert plan_node(node, engine.devices.cpu.target).arena_bytes < x.buffer.nbytes / 8
