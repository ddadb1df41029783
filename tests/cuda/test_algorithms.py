"""What only a GPU's kernels have: a choice of algorithms, ranges of terms, and two index widths."""

import collections
import dataclasses
import itertools
import math

import numpy as np
import pytest

import teletensor as tt
from emulator.temporaries import separate_temporaries
from support import generate, reference
from support.convs import FAMILIES, logical, random_case
from support.cpu_device import needs_cpu_device
from support.engines import as_views, call, make_engine, prefer
from support.reference import assert_close, assert_same, assert_same_bits
from teletensor.spec.layout import Layout, View, as_array
from teletensor.spec.ops import OPS
from teletensor_service.backends.cuda.fast_paths.choice import Choice
from teletensor_service.backends.cuda.ops import conv as conv_kernel
from teletensor_service.backends.cuda.ops import matmul
from teletensor_service.backends.cuda.ops.conv import algorithms as conv_algorithms
from teletensor_service.backends.cuda.structs import divisor
from teletensor_service.engine import Limits
from teletensor_service.engine.memory.storage import Storage
from teletensor_service.planner.plan import plan_node
from teletensor_service.selftest.workloads import CONVS

ATTENTION = "scaled_dot_product_attention"


@pytest.fixture(scope="module")
def engine(cuda):
    engine = make_engine("cuda", cuda, limits=Limits(max_tensor_bytes=2**40))
    return separate_temporaries(engine) if cuda else engine


@pytest.fixture
def plans(monkeypatch):
    made, choose = [], conv_algorithms.choose_launch
    monkeypatch.setattr(
        conv_kernel, "choose_launch", lambda *a: made.append(choose(*a)) or made[-1]
    )
    return made


def planned(engine, processors, op, layouts, **scalars):
    """The plan of a float32 op, on a GPU with this many multiprocessors."""
    gpu = engine.devices.default
    operands = {
        name: View(tt.float32, layout, Storage(gpu, layout.span()[1]))
        for name, layout in layouts.items()
    }
    target = dataclasses.replace(gpu.target, processors=processors)
    return plan_node(engine.check(OPS[op], operands | scalars), target)


def first_launch(*arguments, **scalars):
    """That of the plain kernel, whatever fast paths there are beside it."""
    launch = planned(*arguments, **scalars).launches[0]
    return launch.function.plain.launches[0] if type(launch.function) is Choice else launch


@pytest.mark.parametrize(
    ("algorithm", "dtype"),
    [
        *itertools.product(conv_algorithms.ALGORITHMS, [tt.float32]),
        *itertools.product(conv_algorithms.GENERAL, [tt.bfloat16, tt.int64]),
    ],
    ids=str,
)
def test_each_algorithm_on_any_shape(engine, monkeypatch, plans, algorithm, dtype):
    ran, short_range = (
        collections.Counter(),
        {"filter": 256, "depthwise_window": 32}.get(algorithm, 16),
    )
    for seed in range(1000):
        rng = np.random.default_rng(seed)
        tensors, scalars, g = random_case(rng, FAMILIES[seed % 6], dtype, 200_000)
        # Such a shape would take the emulator long, in an algorithm that does not suit it.
        work = conv_algorithms._work(algorithm, g)
        if work.blocks * (work.terms * work.per_term + work.per_block) > 3e6:
            continue
        print(seed, g)
        slices, most = rng.choice([1, 3]).item(), rng.choice([short_range, 2**14]).item()
        monkeypatch.setattr(conv_algorithms, "_slice_counts", lambda *_, slices=slices: [slices])
        monkeypatch.setattr(conv_algorithms, "_MOST_PRODUCTS_PER_RANGE", most)
        if dtype == tt.float32 and seed % 5 == 0:
            tensors["input"].buffer[rng.integers(tensors["input"].buffer.size)] = np.nan
        with prefer(engine, algorithm):
            got = call(engine, "conv1d", **tensors, **scalars)
        want = reference.conv1d(**logical(tensors), **scalars)
        is_nan = want != want
        assert np.array_equal(got != got, is_nan)
        assert_close(got[~is_nan], want[~is_nan])
        if plans[-1].algorithm == algorithm:
            ran[plans[-1].slices > 1, len(plans[-1].launch_terms) > 1] += 1
        if len(ran) == 4 and ran.total() >= 24:
            return
    pytest.fail(f"with and without slices and further launches, it ran only {ran}")


@pytest.mark.parametrize("processors", [40, 132])
def test_common_shapes_get_their_own_kind_of_kernel_and_fill_the_gpu(engine, processors):
    kinds = {"conformer": "depthwise_window", "mamba": "depthwise_window", "fir": "filter"}
    for name, conv in CONVS.items():
        layouts = {"input": Layout.row_major(conv.input), "kernel": Layout.row_major(conv.kernel)}
        launch = first_launch(engine, processors, "conv1d", layouts, **conv.scalars())
        kind = kinds.get(name, "dense")
        assert launch.function.name.startswith(kind), name
        assert "general" not in launch.function.name
        assert math.prod(launch.grid) >= 0.9 * processors


@pytest.mark.parametrize("dilation", [1, 9])
def test_depthwise_lines_long_enough_to_have_a_middle_without_bounds_checks(engine, dilation):
    rng = np.random.default_rng(0)
    x, kernel = rng.standard_normal((2, 3, 700), np.float32), rng.standard_normal((3, 1, 5), "f")
    tensors = {"input": generate.row_major(x), "kernel": generate.row_major(kernel)}
    for padding in (0, 128, 129):
        scalars = {"padding": padding, "dilation": dilation, "groups": 3}
        with prefer(engine, "depthwise_32bit"):
            got = call(engine, "conv1d", **tensors, **scalars)
        assert_close(got, reference.conv1d(x, kernel, **scalars))


def test_whispers_attention_leaves_no_multiprocessor_idle_for_long(engine):
    """Its 144 tiles of queries alone would be two waves on 132, the second nearly empty."""
    layouts = dict.fromkeys(("query", "key", "value"), Layout.row_major((6, 1500, 64)))
    blocks = math.prod(first_launch(engine, 132, ATTENTION, layouts).grid)
    assert blocks / (132 * math.ceil(blocks / 132)) > 0.85


@pytest.mark.parametrize("algorithm", matmul.ALGORITHMS)
def test_each_product_kernel_on_any_view(engine, algorithm):
    for seed, (samples, m, k, n) in enumerate(
        [(2, 131, 13, 9), (1, 5, 300, 133), (3, 1, 0, 2)] * 2
    ):
        rng = np.random.default_rng(seed)
        shapes = {"input": (samples, m, k), "weight": (n, k), "bias": (n,)}
        operands = {name: generate.view(rng, tt.float32, each) for name, each in shapes.items()}
        x, weight, bias = (each.logical().astype(float) for each in operands.values())
        with prefer(engine, algorithm):
            assert_close(call(engine, "linear", **operands), x @ weight.T + bias)


@pytest.mark.parametrize("processors", [40, 132])
def test_a_transformers_shapes_get_their_own_kind_of_kernel_and_fill_the_gpu(engine, processors):
    for rows, columns, kind in [(1500, 384, "tiles"), (1500, 1536, "tiles"), (1, 51865, "few")]:
        layouts = {
            "input": Layout.row_major((rows, 384)),
            "weight": Layout.row_major((columns, 384)),
        }
        launch = first_launch(engine, processors, "linear", layouts)
        assert launch.function.name.startswith(kind)
        assert math.prod(launch.grid) >= processors
    for queries, kind in [(1500, "query_tiles"), (1, "each_query")]:
        lengths = {"query": queries, "key": 1500, "value": 1500}
        layouts = {name: Layout.row_major((6, length, 64)) for name, length in lengths.items()}
        launch = first_launch(engine, processors, ATTENTION, layouts)
        assert launch.function.name == kind
        assert math.prod(launch.grid) >= processors


@pytest.mark.parametrize("algorithm", ["query_tiles", "each_query", *matmul.ALGORITHMS])
def test_a_preferred_algorithm_is_the_one_launched(engine, algorithm):
    op = "matmul" if algorithm in matmul.ALGORITHMS else ATTENTION
    names = ("input", "other") if op == "matmul" else ("query", "key", "value")
    with prefer(engine, algorithm):
        for side in (2, 2000):
            layouts = dict.fromkeys(names, Layout.row_major((side, side)))
            assert first_launch(engine, 40, op, layouts).function.name == algorithm


def test_attention_needs_no_room_for_its_scores(cuda):
    x = generate.row_major(np.ones((2, 256, 4), np.float32))
    engine = make_engine("cuda", cuda, max_device_bytes=8 * x.buffer.nbytes)
    # This shape fills so small a GPU. A larger one would split the keys, as in the next test.
    gpu = engine.devices.default
    gpu.target = dataclasses.replace(gpu.target, processors=4)
    assert_close(call(engine, ATTENTION, query=x, key=x, value=x), x.logical())


@pytest.mark.parametrize("queries", [1, 256, 4096, 16_384])
def test_attention_that_splits_its_keys_needs_little_room_however_many_they_are(engine, queries):
    def arena_bytes(keys):
        lengths = {"query": queries, "key": keys, "value": keys}
        layouts = {name: Layout.row_major((length, 4)) for name, length in lengths.items()}
        return planned(engine, 132, ATTENTION, layouts).arena_bytes

    assert max(arena_bytes(2**power) for power in range(8, 21)) < 2**20


@pytest.mark.parametrize("dtype", [tt.float32, tt.uint64], ids=str)
def test_the_first_extreme_of_a_row_that_is_cut_into_slices(engine, dtype):
    x = np.full(40_000, 5, dtype)
    x[[17_000, 17_001, 39_999]], x[[9_000, 30_000]] = 2**63, 1
    for op, want in {"argmax": 17_000, "argmin": 9_000, "amax": 2**63, "amin": 1}.items():
        assert call(engine, op, input=generate.row_major(x)) == want


@pytest.mark.parametrize("dtype", [tt.int64, tt.uint64, tt.float32, tt.float16], ids=str)
@pytest.mark.parametrize(
    ("shape", "dim", "levels"),
    [((32,), 0, 1), ((1024,), 0, 1), ((2, 1025, 3), 1, 2), ((32_769,), 0, 2), ((1100, 9), 0, 3)],
)
def test_a_running_sum_carries_through_each_level_of_chunks(engine, dtype, shape, dim, levels):
    """The sums are whole numbers that float32 holds, so each is rounded only as it is stored."""
    x = np.random.default_rng(0).integers(1, 3, shape).astype(dtype)
    x *= np.uint64(2**60 + 1) if dtype == tt.uint64 else dtype.type(1)
    arguments = {"input": generate.row_major(x), "dim": dim, "dtype": dtype.name}
    plan = plan_node(
        engine.check(OPS["cumsum"], as_views(arguments)), engine.devices.default.target
    )
    # Every level but the top one takes a launch for its totals, and another to spread them.
    assert len(plan.launches) == 2 * levels - 1
    exact = x.cumsum(dim, np.float64 if dtype.kind == "f" else dtype)
    assert_same(call(engine, "cumsum", **arguments), exact.astype(dtype))


def test_division_by_multiplying():
    rng = np.random.default_rng(0)
    values = [*range(1, 300), *(2**n + d for n in range(9, 34) for d in (-1, 0, 1))]
    for value in values + [generate.size(rng, 2**31) for _ in range(2000)]:
        _, multiplier, shift = divisor(value)
        assert multiplier < 2**32
        last = (2**31 - 1) // value * value
        for n in {0, value - 1, value, max(last - 1, 0), last, 2**31 - 1}:
            assert n >= 2**31 or ((n * multiplier >> 32) + n) >> shift == n // value


def test_offsets_beyond_32_bits(engine):
    """The storage is never filled, so on the emulator it takes no memory."""
    gpu, far = engine.devices.default, 2**32 + 64
    storage = Storage(gpu, far + 64, gpu.allocate(tt.float16, far + 64))
    rng = np.random.default_rng(0)
    values = rng.integers(-9, 9, (2, 64)).astype(tt.float16)

    def view(shape, strides, offset=0):
        return View(tt.float16, Layout(shape, strides, offset), storage)

    rows = view((2, 64), (far, 1))
    engine.launch(engine.check(OPS["copy_"], {"input": rows, "src": values.tolist()}))
    assert_same(call(engine, "copy", input=view((2, 64), (-far, 1), far)), values[::-1])
    assert_same(call(engine, "copy", input=view((64, 2), (1, far))), values.T)
    assert_same(call(engine, "clamp", input=rows, min=0), values.clip(0))
    assert_same(call(engine, "to_dtype", input=rows, dtype="int8"), values.astype(np.int8))
    assert_same(call(engine, "embedding", ids=[1, 0], table=rows), values[::-1])
    kernel = np.ones((70, 2, 3), tt.float16)
    got = call(engine, "conv1d", input=rows, kernel=kernel.tolist())
    assert_close(got, reference.conv1d(values, kernel))
    assert_same(call(engine, "add", input=rows, other=rows), values + values)
    assert_same(call(engine, "sum", input=rows, dim=0), values.sum(0))
    assert_same(call(engine, "cumsum", input=rows, dim=0), values.cumsum(0))
    assert_same(call(engine, "amax", input=rows, dim=1), values.max(1))
    assert_same(call(engine, "gather", input=rows, dim=0, index=[[1]]), values[1:, :1])
    assert_same(call(engine, "linear", input=rows, weight=rows), values @ values.T)
    weights = np.exp(values.astype(float))
    assert_close(call(engine, "softmax", input=rows, dim=0), weights / weights.sum(0))
    got = call(engine, ATTENTION, query=rows, key=rows, value=rows, scale=0)
    assert_close(got, np.tile(values.astype(float).mean(0), (2, 1)))
    tall = view((32, 32), (1, far // 31))
    square = rng.integers(-9, 9, (32, 32)).astype(tt.float16)
    engine.launch(engine.check(OPS["copy_"], {"input": tall, "src": square.tolist()}))
    assert_same(call(engine, "copy", input=tall), square)


@pytest.mark.only_on("cuda")
def test_counts_beyond_32_bits(engine):
    row = generate.Strided(np.arange(77, dtype=np.uint8), (2**26, 77), (0, 1), 0)
    got = call(engine, "clamp", input=row, min=9)
    assert (got[:: 2**20 - 1] == row.buffer.clip(9)).all()
    assert (got[-1] == row.buffer.clip(9)).all()


@needs_cpu_device
@pytest.mark.parametrize("dtype", [tt.float32, tt.bfloat16], ids=str)
def test_clamp_gives_the_bits_that_the_cpu_gives(engine, dtype):
    bits = np.dtype(f"u{dtype.itemsize}")
    edges = np.array([0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan], dtype)
    x = np.concatenate([edges, np.array([1, 2], bits).view(dtype)])
    operands = {"input": x[:, None, None], "min": x[:, None], "max": x}
    operands = {name: generate.row_major(each) for name, each in operands.items()}
    views = {name: View(dtype, Layout(*each[1:]), each.buffer) for name, each in operands.items()}
    on_cpu = as_array(*engine.call(OPS["clamp"], views, "cpu"))
    assert_same_bits(call(engine, "clamp", **operands), on_cpu)
