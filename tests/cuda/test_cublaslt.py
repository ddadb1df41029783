"""Products through cuBLASLt: layouts, precision, epilogues and graphs."""

import gc
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from emulator import cublaslt
from emulator.cuda import EmulatedCuda
from support.engines import make_engine
from teletensor.spec.composite import composite
from teletensor.spec.dtypes import FLOATS, bfloat16, float16, float32, float64
from teletensor.spec.layout import as_array
from teletensor.spec.ops import OPS
from teletensor.spec.value import Value
from teletensor_service.backends.cuda.cublaslt import calls
from teletensor_service.planner.plan import plan_node
from teletensor_service.selftest.runner import Runner

emulated = pytest.mark.only_on("emulated")

# The real library builds and checks descriptors with no GPU, but has no handle for a heuristic.
WITH_THE_REAL_LIBRARY = """
import itertools, types
from emulator.cublaslt import load_driver
load_driver()
import nvmath
from nvmath.bindings import cublas, cublasLt as lt
from teletensor.spec.dtypes import FLOATS
from teletensor_service.backends.cuda.cublaslt import calls

assert "nvidia/cublas" in open("/proc/self/maps").read()
asked = []
lt.matmul_algo_get_heuristic = lambda *arguments: asked.append(arguments)
library = types.SimpleNamespace(lt=lt, cublas=cublas, data_types=nvmath.CudaDataType, handle=0)
matrix = calls.Matrix(8, 8, 8, 64, 16)
for dtype, precision, flag in itertools.product(FLOATS, ("highest", "high", "medium"), (0, 1)):
    gemm = calls.Gemm(dtype, precision, 2, flag, flag, 2**20, matrix, matrix, None, matrix)
    try:
        calls._PreparedGemm(library, gemm)
    except calls.UnsupportedCall:
        pass
print(len(asked))
"""


@pytest.fixture(scope="module")
def shared_runner(cuda):
    engine = make_engine("cuda", cuda)
    return Runner(engine, engine.devices.default)


@pytest.fixture
def runner(shared_runner):
    """The library serves wherever it can, and must never be found wrong."""
    with shared_runner.preferring("cublaslt"):
        yield shared_runner
    assert not [
        each for each in shared_runner.backend.fast_paths.describe().values() if each["problem"]
    ]


def integers(rng, shape, dtype=float32):
    """Sums of their products are exact in every float."""
    return rng.integers(-2, 3, shape).astype(dtype)


def any_view(rng, shape, dtype):
    """Dimensions in any order, some narrowed, repeated or reversed."""
    order = rng.permutation(len(shape)) if rng.random() < 0.5 else np.arange(len(shape))
    margins = rng.choice([0, 0, 1, 8], len(shape))
    whole = integers(rng, (np.array(shape) + margins)[order], dtype)
    key = tuple(slice(margin, None) for margin in margins)
    view = whole.transpose(np.argsort(order))[key]
    return np.flip(view, rng.integers(len(shape))) if rng.random() < 0.15 else view


def exact(array):
    return array.astype(float64)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_it_multiplies_any_views(runner, dtype):
    rng, served = np.random.default_rng(FLOATS.index(dtype)), 0
    for _ in range(30):
        m, k, n = rng.choice([1, 2, 5, 8, 16], 3)
        batch = rng.integers(1, 4, rng.integers(3))
        left, right = (
            any_view(rng, (*np.where(rng.random(len(batch)) < 0.3, 1, batch), *last), dtype)
            for last in ((m, k), (k, n))
        )
        if rng.random() < 0.2:
            right = any_view(rng, (k,), dtype)
        got = runner.run("matmul", input=left, other=right)
        assert np.array_equal(got, exact(left) @ exact(right)), (left.strides, right.strides)
        served += runner.fast_path("matmul", input=left, other=right) == "cublaslt"
    assert served >= 25


@pytest.mark.parametrize("dtype", [float16, float32], ids=str)
@pytest.mark.parametrize(
    "bias",
    [np.s_[:7], np.s_[1:8], np.s_[:14:2], np.s_[3:4]],
    ids=["aligned", "not aligned", "strided", "one element"],
)
def test_linear_adds_any_bias(runner, dtype, bias):
    rng = np.random.default_rng(0)
    x, w, b = (
        integers(rng, (2, 3, 9), dtype),
        integers(rng, (7, 9), dtype),
        integers(rng, 16, dtype),
    )
    arguments = {"input": x, "weight": w, "bias": b[bias]}
    assert runner.fast_path("linear", **arguments) == "cublaslt"
    assert np.array_equal(runner.run("linear", **arguments), exact(x) @ exact(w).T + b[bias])


@pytest.mark.parametrize(
    ("precision", "least", "most"),
    [("highest", 0, 1e-6), ("high", 1e-5, 2e-3), ("medium", 1e-3, 1e-2)],
)
def test_precision_decides_how_far_float32_products_round(runner, device, precision, least, most):
    left, right = np.random.default_rng(0).standard_normal((2, 32, 32), float32)
    with runner.at_precision(precision):
        assert runner.fast_path("matmul", input=left, other=right) == "cublaslt"
        got = runner.run("matmul", input=left, other=right)
    error = np.linalg.norm(got - exact(left) @ right) / np.linalg.norm(exact(left) @ right)
    # A real library may be more exact than it has to be.
    assert least * (device == "emulated") <= error <= most


def test_a_float32_sum_too_long_to_stay_exact_is_left_to_our_kernels(runner):
    row = np.ones(2**14 + 1, float32)
    assert runner.fast_path("matmul", input=row, other=row) is None
    with runner.at_precision("high"):
        assert runner.fast_path("matmul", input=row, other=row) == "cublaslt"


def test_a_float16_sum_is_rounded_only_once(runner):
    left = np.repeat(np.float16([[200, -200]]), 256, 1)
    got = runner.run("matmul", input=left, other=np.full((512, 2), 200, float16))
    assert got.tolist() == [[0, 0]]


def residual(x: Value, w: Value, b: Value, y: Value):
    return y + x.linear(w, b)


def bias_and_residual(x: Value, w: Value, b: Value, y: Value):
    return x @ w.mT + b + y


def column(x: Value, w: Value, b: Value, y: Value):
    return x @ w.mT + y[..., :1]


def two_matrices(x: Value, w: Value, b: Value, y: Value):
    return x @ w.mT + y[0] + y


def doubled(x: Value, w: Value, b: Value, y: Value):
    product = x.linear(w, b)
    return product + product


def rectified(x: Value, w: Value, b: Value, y: Value):
    return x.linear(w, b).relu()


def gelu_by_tanh(x: Value, w: Value, b: Value, y: Value):
    return x.linear(w, b).gelu(approximate="tanh")


def tanh_gelu(z):
    return z * (1 + np.tanh(np.sqrt(2 / np.pi) * (z + 0.044715 * z**3))) / 2


@pytest.fixture
def declare(monkeypatch):
    def declared(function):
        # This makes the test's end remove the op again.
        monkeypatch.setitem(OPS, function.__name__, None)
        composite(example={})(function)
        return function.__name__

    return declared


@pytest.mark.parametrize(
    ("function", "dtype", "reference", "launches"),
    [
        (residual, float32, lambda p, b, y: p + b + y, "cublaslt_TN_align16_c_bias"),
        (bias_and_residual, float32, lambda p, b, y: p + b + y, "cublaslt_TN_align16_c_bias"),
        (column, float32, lambda p, b, y: p + y[..., :1], r"copy\w*, cublaslt_TN_align16_c"),
        (two_matrices, float32, lambda p, b, y: p + y[0] + y, r"\w+, cublaslt_TN_align16_c"),
        (doubled, float32, lambda p, b, y: 2 * (p + b), r"\w+_bias; fused\w*"),
        (rectified, float32, lambda p, b, y: np.maximum(p + b, 0), r"\w+_bias; fused\w*"),
        (gelu_by_tanh, float32, lambda p, b, y: tanh_gelu(p + b), r"\w+_bias; fused\w*"),
        (gelu_by_tanh, float16, lambda p, b, y: tanh_gelu(p + b), r"\w+_bias_gelu"),
    ],
    ids=lambda each: getattr(each, "__name__", "").strip("<>") or None,
)
def test_only_epilogues_that_keep_the_result_are_left_to_the_library(
    runner, declare, function, dtype, reference, launches
):
    rng, op = np.random.default_rng(0), declare(function)
    x, w, b, y = (integers(rng, shape, dtype) for shape in ((2, 3, 8), (8, 8), 8, (2, 3, 8)))
    x[1, 2, 3] = np.nan
    arguments = {"x": x, "w": w, "b": b, "y": y}
    expected = reference(exact(x) @ exact(w).T, exact(b), exact(y))
    tolerance = 2e-3 if dtype == float16 else 1e-6
    np.testing.assert_allclose(runner.run(op, **arguments), expected, tolerance, tolerance)
    plan = plan_node(
        runner.engine.check(OPS[op], runner._on_device(arguments)), runner.backend.target
    )
    runner.backend.link(plan)
    assert re.fullmatch(launches, "; ".join(each.function.name for each in plan.launches))


def layers(x: Value, w: Value, first: Value, second: Value):
    for _ in range(2):
        x = x.linear(w, first).linear(w, second)
    return x


@emulated
def test_a_graph_replays_its_products_each_with_its_own_bias(runner, declare, cuda, monkeypatch):
    rng, op = np.random.default_rng(0), declare(layers)
    x, w, first, second = (integers(rng, shape) for shape in ((4, 8), (8, 8), 8, 8))
    resident = runner._on_device({"x": x, "w": w, "first": first, "second": second})
    expected = x
    for bias in (first, second) * 2:
        expected = expected @ w.T + bias
    for _ in range(4):
        runner.engine.call(OPS[op], resident)
    # From here on, only a replay can give the result.
    monkeypatch.setattr(cuda.cublaslt, "queue", None)
    (result,) = runner.engine.call(OPS[op], resident)
    assert np.array_equal(as_array(result), expected)


def pointwise_layers(x: Value, w: Value, bias: Value):
    for _ in range(4):
        x = x.conv1d(w, bias) * 2
    return x


@emulated
def test_products_that_are_refused_in_a_capture_are_captured_as_plain_kernels(declare, monkeypatch):
    rng, op, cuda = np.random.default_rng(0), declare(pointwise_layers), EmulatedCuda()
    engine = make_engine("cuda", cuda)
    runner = Runner(engine, engine.devices.default)
    x, w, bias = (integers(rng, shape) for shape in ((1, 4, 5), (4, 4, 1), 4))
    resident, expected = runner._on_device({"x": x, "w": w, "bias": bias}), x
    for _ in range(4):
        expected = (w[..., 0] @ expected + bias[:, None]) * 2
    with runner.preferring("cublaslt"):
        engine.call(OPS[op], resident)
        before = cuda.gpus[0].graph_launches
        monkeypatch.setattr(cuda.cublaslt, "queue", None)
        for _ in range(3):
            assert np.array_equal(as_array(*engine.call(OPS[op], resident)), expected)
    assert cuda.gpus[0].graph_launches > before
    assert "refused" in runner.backend.fast_paths.describe()["cublaslt"]["problem"]


@emulated
def test_descriptors_go_with_the_last_plan_that_uses_them(monkeypatch):
    monkeypatch.setattr(calls, "_MOST_PREPARED", 2)
    engine = make_engine("cuda", EmulatedCuda())
    gpu, matrix = engine.devices.default._gpu, calls.Matrix(8, 8, 8, 0, 16)
    gc.collect()
    before = cublaslt.library().live_descriptors()
    with gpu:
        for workspace in range(20):
            calls.Gemm(float32, "highest", 1, False, False, workspace, *[matrix] * 4).link(gpu)
    # A product has an operation, four layouts and a preference.
    assert cublaslt.library().live_descriptors() - before == 2 * 6


@emulated
def test_a_card_before_ampere_is_given_neither_tf32_nor_bfloat16():
    engine = make_engine("cuda", cuda := EmulatedCuda(architecture=75))
    runner, ones = Runner(engine, engine.devices.default), np.ones((8, 8), float32)
    with runner.preferring("cublaslt"), runner.at_precision("medium"):
        runner.run("matmul", input=ones, other=ones)
        halves = ones.astype(bfloat16)
        assert runner.fast_path("matmul", input=halves, other=halves) is None
    assert {each.factors for each in cuda.cublaslt.products} == {"float32"}


@emulated
def test_the_real_library_accepts_our_descriptors():
    program = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r})"
    command = [sys.executable, "-c", program + WITH_THE_REAL_LIBRARY]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout == "24\n", result.stderr
