"""What only a GPU's kernels have: a choice of algorithms, ranges of terms, and two index widths."""

import collections
import itertools
import math
import re

import numpy as np
import pytest

import teletensor as tt
from support import generate, reference
from support.convs import FAMILIES, logical, random_case
from support.cpu_device import needs_cpu_device
from support.engines import call, make_engine
from support.reference import assert_close, assert_same, assert_same_bits
from teletensor.spec.layout import Layout, View, as_array
from teletensor.spec.ops import OPS
from teletensor.spec.ops.conv import ConvGeometry
from teletensor.spec.ops.elementwise import FORMULAS
from teletensor_service.backends.cuda import attention, conv_plan, matmul
from teletensor_service.backends.cuda.compiler import KERNEL_FOLDER
from teletensor_service.backends.cuda.structs import divisor
from teletensor_service.engine import Limits
from teletensor_service.engine.storage import Storage
from teletensor_service.selftest.workloads import CONVS

ATTENTION = "scaled_dot_product_attention"


@pytest.fixture(scope="module")
def engine(cuda):
    return make_engine("cuda", cuda, limits=Limits(max_tensor_bytes=2**40))


@pytest.fixture
def plans(monkeypatch):
    made, plan = [], conv_plan.plan.__wrapped__
    monkeypatch.setattr(conv_plan, "plan", lambda *args: made.append(plan(*args)) or made[-1])
    return made


@pytest.mark.parametrize(
    ("algorithm", "dtype"),
    [
        *itertools.product(conv_plan.ALGORITHMS, [tt.float32]),
        *itertools.product(conv_plan.GENERAL, [tt.bfloat16, tt.int64]),
    ],
    ids=str,
)
def test_each_algorithm_on_any_shape(engine, monkeypatch, plans, algorithm, dtype):
    kernel = engine.dispatcher.kernel(("conv1d", "cuda:0", dtype))
    monkeypatch.setattr(kernel, "algorithms", (algorithm,))
    ran, short_range = collections.Counter(), 256 if algorithm == "filter" else 16
    for seed in range(1000):
        rng = np.random.default_rng(seed)
        tensors, scalars, g = random_case(rng, FAMILIES[seed % 6], dtype, 200_000)
        # Such a shape would take the emulator long, in an algorithm that does not suit it.
        work = conv_plan._work(algorithm, g)
        if work.blocks * (work.terms * work.per_term + work.per_block) > 3e6:
            continue
        print(seed, g)
        slices, most = rng.choice([1, 3]).item(), rng.choice([short_range, 2**14]).item()
        monkeypatch.setattr(conv_plan, "_slice_counts", lambda *_, slices=slices: [slices])
        monkeypatch.setattr(conv_plan, "_MOST_PRODUCTS_PER_RANGE", most)
        if dtype == tt.float32 and seed % 5 == 0:
            tensors["input"].buffer[rng.integers(tensors["input"].buffer.size)] = np.nan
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
def test_common_shapes_get_their_own_kind_of_kernel_and_fill_the_gpu(processors):
    for name, conv in CONVS.items():
        (batch, channels, length), (rows, in_channels, taps) = conv[:2]
        count = (length + 2 * conv.padding - conv.dilation * (taps - 1) - 1) // conv.stride + 1
        sizes = in_channels, rows // conv.groups, length, count, taps
        g = ConvGeometry(batch, conv.groups, *sizes, conv.stride, conv.dilation, conv.padding)
        steps = conv_plan.Steps(channels * length, length, 1, 0)
        plan = conv_plan.plan(g, steps, conv_plan.ALGORITHMS, processors)
        kind = {"conformer": "filter", "fir": "filter", "mamba": "depthwise"}.get(name, "dense")
        assert plan.algorithm.startswith(kind), name
        assert "general" not in plan.algorithm
        assert plan.blocks * plan.slices >= 0.9 * processors


@pytest.mark.parametrize("algorithm", matmul.ALGORITHMS)
def test_each_product_kernel_on_any_view(engine, monkeypatch, algorithm):
    kernel = engine.dispatcher.kernel(("linear", "cuda:0", tt.float32))
    monkeypatch.setattr(kernel, "algorithms", (algorithm,))
    for seed, (samples, m, k, n) in enumerate(
        [(2, 131, 13, 9), (1, 5, 300, 133), (3, 1, 0, 2)] * 2
    ):
        rng = np.random.default_rng(seed)
        shapes = {"input": (samples, m, k), "weight": (n, k), "bias": (n,)}
        operands = {name: generate.view(rng, tt.float32, each) for name, each in shapes.items()}
        x, weight, bias = (each.logical().astype(float) for each in operands.values())
        assert_close(call(engine, "linear", **operands), x @ weight.T + bias)


@pytest.mark.parametrize("processors", [40, 132])
def test_a_transformers_shapes_get_their_own_kind_of_kernel_and_fill_the_gpu(processors):
    for rows, columns, kind in [(1500, 384, "tiles"), (1500, 1536, "tiles"), (1, 51865, "few")]:
        factors = Layout.row_major((rows, 384)), Layout((384, columns), (1, 384))
        plan = matmul.plan(*factors, 1, matmul.ALGORITHMS, processors)
        assert plan.algorithm.startswith(kind)
        assert math.prod(plan.grid) >= processors
    for queries, kind in [(1500, "query_tiles"), (1, "each_query")]:
        layouts = [Layout.row_major((6, length, 64)) for length in (queries, 1500, 1500)]
        params = OPS[ATTENTION].rule(*(View(tt.float32, each, None) for each in layouts)).params
        operands = (*layouts, Layout((), ())), (tt.float32, tt.float32)
        plan = attention.plan(params, *operands, attention.ALGORITHMS, processors)
        assert plan.algorithm == kind
        assert math.prod(plan.grid) >= processors


def test_attention_needs_no_room_for_its_scores(cuda):
    x = generate.row_major(np.ones((2, 256, 4), np.float32))
    engine = make_engine("cuda", cuda, max_device_bytes=8 * x.buffer.nbytes)
    assert_close(call(engine, ATTENTION, query=x, key=x, value=x), x.logical())


@pytest.mark.parametrize("dtype", [tt.float32, tt.uint64], ids=str)
def test_the_first_extreme_of_a_row_that_is_cut_into_slices(engine, dtype):
    x = np.full(40_000, 5, dtype)
    x[[17_000, 17_001, 39_999]], x[[9_000, 30_000]] = 2**63, 1
    for op, want in {"argmax": 17_000, "argmin": 9_000, "amax": 2**63, "amin": 1}.items():
        assert call(engine, op, input=generate.row_major(x)) == want


def test_the_kernel_numbers_the_formulas_as_they_are_declared():
    listed = re.search(
        r"enum Formula \{(.*?)\}", (KERNEL_FOLDER / "formulas.cuh").read_text(), re.S
    )
    assert re.findall(r"\w+", listed[1].lower()) == list(FORMULAS)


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
    engine.execute(engine.prepare(OPS["copy_"], {"input": rows, "src": values.tolist()}))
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
    assert_same(call(engine, "amax", input=rows, dim=1), values.max(1))
    assert_same(call(engine, "gather", input=rows, dim=0, index=[[1]]), values[1:, :1])
    assert_same(call(engine, "linear", input=rows, weight=rows), values @ values.T)
    weights = np.exp(values.astype(float))
    assert_close(call(engine, "softmax", input=rows, dim=0), weights / weights.sum(0))
    got = call(engine, ATTENTION, query=rows, key=rows, value=rows, scale=0)
    assert_close(got, np.tile(values.astype(float).mean(0), (2, 1)))
    tall = view((32, 32), (1, far // 31))
    square = rng.integers(-9, 9, (32, 32)).astype(tt.float16)
    engine.execute(engine.prepare(OPS["copy_"], {"input": tall, "src": square.tolist()}))
    assert_same(as_array(engine.run(engine.prepare(OPS["copy"], {"input": tall}))), square)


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
    on_cpu = as_array(engine.run(engine.prepare(OPS["clamp"], views, "cpu")))
    assert_same_bits(call(engine, "clamp", **operands), on_cpu)
