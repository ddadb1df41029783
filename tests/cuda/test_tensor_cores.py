"""The tensor-core paths, each forced in turn, against NumPy in float64."""

import dataclasses
import itertools
import math
import re

import numpy as np
import pytest

import teletensor as tt
from emulator.cuda import EmulatedCuda
from support import generate, reference
from support.convs import logical, random_case
from support.engines import call, make_engine, prefer
from support.generate import row_major
from support.tensor_cores import (
    ATTENTION,
    call_on,
    error_by_norm,
    exact_attention,
    exact_conv2d,
    fast_launches,
    sample_call,
    with_epilogue,
)
from teletensor.spec.layout import Layout, View
from teletensor.spec.ops.conv2d import Conv2dGeometry
from teletensor_service.backends.cuda.ops.tensor_cores import (
    ATTENTION_PATHS,
    CONV_PATHS,
    NO_AXIS,
    conv_paths,
)
from teletensor_service.backends.launches import Buffer
from teletensor_service.selftest.workloads import CONVS

# Twice the error by norm that rounding both operands, or the result, to 10 or 7 bits gives.
TOLERANCES = {tt.float16: 7e-4, tt.bfloat16: 6e-3, "high": 7e-4, "medium": 6e-3}


def tolerance(dtype, precision):
    return TOLERANCES[precision if dtype == tt.float32 else dtype]


@pytest.fixture
def engine(cuda):
    return make_engine("cuda", cuda)


def skip_unless_multiplied(engine, dtype):
    if dtype != tt.float16 and not engine.devices.default.target.has_tf32:
        pytest.skip("before sm_80, tensor cores multiply only float16")


def with_processors(engine, count):
    """With few, a block has whole sums. With many, the sums are split."""
    gpu = engine.devices.default
    gpu.target = dataclasses.replace(gpu.target, processors=count)
    return engine


@pytest.mark.parametrize(
    ("path", "dtype", "precision"),
    [
        *zip(CONV_PATHS, itertools.repeat(tt.float16), itertools.repeat("highest")),
        ("mma_64x64", tt.bfloat16, "highest"),
        ("mma_64x64", tt.float32, "high"),
        ("mma_64x128", tt.float32, "medium"),
    ],
    ids=str,
)
def test_conv1d_of_any_shape_and_view(engine, path, dtype, precision):
    skip_unless_multiplied(engine, dtype)
    served = 0
    for seed, family in enumerate(["dense", "pointwise", "anything", "few inputs"] * 3):
        rng = np.random.default_rng(seed)
        tensors, scalars, g = random_case(rng, family, dtype, 300_000)
        if g.batch * g.groups > 12 or not fast_launches(
            engine, "conv1d", precision, path, **tensors, **scalars
        ):
            continue
        print(seed, g)
        got = call_on(engine, path, "conv1d", precision, **tensors, **scalars)
        want = reference.conv1d(**logical(tensors), **scalars)
        assert error_by_norm(got, want) < tolerance(dtype, precision)
        served += 1
    assert served >= 6


@pytest.mark.parametrize("seed", range(8))
def test_conv2d_of_any_shape_and_view(engine, seed):
    rng = np.random.default_rng(seed)
    batch, groups = rng.integers(1, 3, 2).tolist()
    taps, stride, dilation, padding = rng.integers(1, 4, (4, 2)).tolist()
    inputs, outputs = rng.integers(1, 40, 2).tolist()
    tensors = {
        "input": (batch, groups * inputs, *rng.integers(7, 13, 2).tolist()),
        "weight": (groups * outputs, inputs, *taps),
        "bias": (groups * outputs,),
    }
    tensors = {name: generate.view(rng, tt.float16, shape) for name, shape in tensors.items()}
    scalars = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    got = call_on(engine, "mma_64x64", "conv2d", **tensors, **scalars)
    assert error_by_norm(got, exact_conv2d(**logical(tensors), **scalars)) < TOLERANCES[tt.float16]


@pytest.mark.parametrize(
    ("op", "shapes"),
    [
        ("linear", {"input": (3, 25, 77), "weight": (70, 77), "bias": (70,)}),
        ("linear", {"input": (9, 2000), "weight": (13, 2000), "bias": (13,)}),
        ("matmul", {"input": (3, 20, 33), "other": (3, 33, 65)}),
        ("matmul", {"input": (20, 33), "other": (2, 33, 9)}),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_matrix_products_of_any_view(engine, op, shapes, seed):
    rng = np.random.default_rng(seed)
    tensors = {name: generate.view(rng, tt.float16, shape) for name, shape in shapes.items()}
    left, right, *bias = (each.astype(float) for each in logical(tensors).values())
    want = left @ right.T + bias[0] if op == "linear" else left @ right
    got = call_on(with_processors(engine, 40), "mma_64x64", op, **tensors)
    assert error_by_norm(got, want) < TOLERANCES[tt.float16]


@pytest.mark.parametrize(
    ("op", "shapes"),
    [
        ("conv1d", {"input": (3, 20, 50), "kernel": (30, 20, 1), "bias": (30,)}),
        ("conv2d", {"input": (20, 5, 10), "weight": (30, 20, 1, 1), "bias": (30,)}),
    ],
)
def test_a_pointwise_convolution_is_a_product_for_cublaslt(engine, cuda, op, shapes):
    rng, backend = np.random.default_rng(0), engine.devices.default
    x, weight, bias = arrays = [rng.standard_normal(each, np.float32) for each in shapes.values()]
    with prefer(engine, "cublaslt"):
        got = call(engine, op, **dict(zip(shapes, map(row_major, arrays), strict=True)))
    want = weight.reshape(30, 20).astype(float) @ x.reshape(-1, 20, 50) + bias[:, None]
    assert error_by_norm(got.reshape(want.shape), want) < 1e-6
    status = backend.describe()["fast_paths"]["cublaslt"]
    if cuda is None and re.search("not installed|cannot be loaded", status["problem"] or ""):
        pytest.skip("this GPU's host lacks cuBLASLt")
    assert (status["checked"], status["problem"]) == (1, None)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_nan_or_an_infinity_reaches_exactly_the_outputs_that_read_it(engine, bad):
    """Neither the channels nor the taps fill their last chunk or stage."""
    x, kernel = np.ones((2, 11, 90), np.float16), np.ones((9, 11, 3), np.float16)
    x[0, 10, 40] = x[1, 0, 0] = kernel[8, 10, 2] = bad
    got = call_on(engine, "mma_64x64", "conv1d", input=row_major(x), kernel=row_major(kernel))
    want = np.full((2, 9, 88), 33, np.float16)
    want[0, :, 38:41] = want[1, :, 0] = want[:, 8] = bad
    np.testing.assert_array_equal(got, want)


ATTENTIONS = {
    "plain": ("mma_attention_16", tt.float16, 64, None),
    "two tiles of queries": ("mma_attention_32", tt.float16, 32, None),
    "wide": ("mma_attention_16", tt.bfloat16, 96, tt.bool),
    "TF32": ("mma_attention_16", tt.float32, 64, tt.float32),
    "wide TF32": ("mma_attention_16", tt.float32, 128, None),
}


@pytest.mark.parametrize(("path", "dtype", "width", "mask"), ATTENTIONS.values(), ids=ATTENTIONS)
def test_attention_of_any_shape_and_view(engine, path, dtype, width, mask):
    skip_unless_multiplied(engine, dtype)
    for seed in range(4):
        rng = np.random.default_rng(seed)
        queries, keys = rng.integers(1, 64 + 64 * ("32" in path)), rng.integers(1, 150)
        queries, keys, shares_heads = int(queries), int(keys), seed % 2 == 0
        narrower, heads = int(rng.integers(12)), 2 if shares_heads else 1
        shapes = {
            "query": (2 * heads, queries, width - narrower),
            "key": (2, keys, width - narrower),
            "value": (2, keys, width - narrower // 2 * 2),
        }
        tensors = {name: generate.view(rng, dtype, shape) for name, shape in shapes.items()}
        if mask is not None:
            shape = [(queries, keys), (1, keys), (2 * heads, queries, keys), (queries, 1)][seed]
            hidden = rng.random(shape) < 0.3
            added = np.where(hidden, -np.inf, rng.standard_normal(shape))
            tensors["attn_mask"] = row_major(~hidden if mask == tt.bool else added.astype(mask))
        scalars = {"enable_gqa": shares_heads, "is_causal": mask is None and seed > 1}
        got = call_on(engine, path, ATTENTION, "high", **tensors, **scalars)
        want = exact_attention(**logical(tensors), **scalars)
        assert error_by_norm(got, want) < 2 * tolerance(dtype, "high")


def test_attention_on_batches_that_broadcast_with_a_mask_of_any_view(engine):
    skip_unless_multiplied(engine, tt.float32)
    for seed in range(6):
        rng, batch = np.random.default_rng(seed), (2, 3)
        shapes = {
            "query": (*batch, 9, 40),
            "key": (*generate.broadcastable(rng, batch), 70, 40),
            "value": (*generate.broadcastable(rng, batch), 70, 6),
            "attn_mask": (*generate.broadcastable(rng, (*batch, 9)), 70),
        }
        tensors = {name: generate.view(rng, tt.float32, shape) for name, shape in shapes.items()}
        got = call_on(engine, "mma_attention_16", ATTENTION, "high", **tensors)
        assert error_by_norm(got, exact_attention(**logical(tensors))) < 2 * TOLERANCES["high"]


def test_scores_far_beyond_float16_do_not_overflow(engine):
    """They are 3e10 for the keys of a query's own sign, and so many values sum to 2e6."""
    x = np.full((70, 64), 60_000, np.float16)
    x[::2] *= -1
    tensors = dict.fromkeys(("query", "key", "value"), row_major(x))
    np.testing.assert_array_equal(call_on(engine, "mma_attention_16", ATTENTION, **tensors), x)


def test_a_nan_in_attention_reaches_exactly_the_outputs_that_read_it(engine):
    """Neither the queries, the keys nor the widths fill their tiles."""
    query, key, value = (np.ones((3, length, 50), np.float16) for length in (9, 70, 70))
    query[0, 8, 49] = key[1, 69, 49] = value[2, 69, 49] = np.nan
    tensors = {"query": row_major(query), "key": row_major(key), "value": row_major(value)}
    want = np.ones((3, 9, 50), np.float16)
    want[0, 8] = want[1] = want[2, :, 49] = np.nan
    np.testing.assert_array_equal(call_on(engine, "mma_attention_16", ATTENTION, **tensors), want)


def test_blocks_of_five_warps_on_heads_that_are_a_view_of_a_projection(engine):
    """With four warps, the six heads would be twelve blocks on six multiprocessors."""
    packed = np.random.default_rng(0).standard_normal(2 * 79 * 3 * 192).astype(np.float16)
    tensors = {
        name: generate.Strided(packed, (2, 3, 79, 64), (79 * 576, 64, 576, 1), 192 * n)
        for n, name in enumerate(("query", "key", "value"))
    }
    path = "mma_attention_16"
    launches = fast_launches(with_processors(engine, 6), ATTENTION, path=path, **tensors)
    assert launches[path][1].function.threads == 5 * 32
    got = call_on(engine, path, ATTENTION, **tensors)
    assert error_by_norm(got, exact_attention(**logical(tensors))) < 1e-3


def test_a_mask_of_the_least_float_hides_no_more_than_it_does_in_pytorch(engine):
    """Beside it the scores vanish, so a query whose keys all have it weighs them equally."""
    skip_unless_multiplied(engine, tt.float32)
    x = np.random.default_rng(0).standard_normal((40, 64), np.float32)
    mask = np.full((40, 40), np.finfo(np.float32).min)
    tensors = dict.fromkeys(("query", "key", "value"), row_major(x))
    got = call_on(
        engine, ATTENTION_PATHS[0], ATTENTION, "high", **tensors, attn_mask=row_major(mask)
    )
    np.testing.assert_allclose(got, np.tile(x.mean(0), (40, 1)), atol=1e-3)


@pytest.mark.parametrize("is_causal", [False, True])
def test_attention_over_ranges_of_keys(engine, is_causal):
    rng, path = np.random.default_rng(0), "mma_attention_16"
    query, key, value = rng.standard_normal((3, 1110, 64)).astype(np.float16)
    tensors = {"query": query if is_causal else query[:10], "key": key, "value": value}
    tensors = {name: row_major(each) for name, each in tensors.items()}
    with_processors(engine, 400)
    launches = fast_launches(engine, ATTENTION, path=path, **tensors, is_causal=is_causal)[path]
    assert launches[-1].function.name == "merge_ranges"
    got = call_on(engine, path, ATTENTION, **tensors, is_causal=is_causal)
    assert error_by_norm(got, exact_attention(**logical(tensors), is_causal=is_causal)) < 1e-3


@pytest.mark.parametrize(
    ("processors", "gain", "kernels"),
    [
        (1, (20, 1, 1), ["mma_64x64"]),
        (132, (20, 1, 1), ["mma_64x64", "sum_ranges"]),
        # The kernel sees an image as one row, along which no stride gives a gain for each column.
        (1, (4,), ["mma_64x64", "fused_single"]),
    ],
)
def test_a_convolution_applies_its_epilogue(engine, monkeypatch, processors, gain, kernels):
    with_epilogue(monkeypatch, "conv2d", ("weight", "bias"))
    rng, path = np.random.default_rng(0), "mma_64x64"
    shapes = {"a": (2, 300, 7, 6), "b": (20, 300, 3, 3), "c": (20,), "gain": gain}
    tensors = {name: generate.view(rng, tt.float16, shape) for name, shape in shapes.items()}
    tensors["residual"] = row_major(rng.standard_normal((2, 20, 5, 4)).astype(np.float16))
    launches = fast_launches(with_processors(engine, processors), "fused", path=path, **tensors)
    assert [each.function.name for each in launches[path]] == ["pack_operands", *kernels]
    a, b, c, gain, residual = logical(tensors).values()
    want = (exact_conv2d(a, b, c) * gain + residual).clip(0)
    assert error_by_norm(call_on(engine, path, "fused", **tensors), want) < 1e-3


@pytest.mark.parametrize(
    ("keys", "kernels"), [(30, []), (2000, ["merge_ranges", "fused_single"])], ids=str
)
def test_attention_applies_its_epilogue(engine, monkeypatch, keys, kernels):
    with_epilogue(monkeypatch, ATTENTION, ("key", "value"))
    rng, path = np.random.default_rng(0), "mma_attention_16"
    lengths = {"a": 30, "b": keys, "c": keys, "residual": 30}
    shapes = {name: (2, length, 40) for name, length in lengths.items()} | {"gain": (40,)}
    tensors = {name: generate.view(rng, tt.float16, shape) for name, shape in shapes.items()}
    launches = fast_launches(with_processors(engine, 132), "fused", path=path, **tensors)[path]
    assert [each.function.name for each in launches] == ["pack_operands", path, *kernels]
    a, b, c, residual, gain = logical(tensors).values()
    want = (exact_attention(a, b, c) * gain + residual).clip(0)
    assert error_by_norm(call_on(engine, path, "fused", **tensors), want) < 1e-3


@pytest.mark.parametrize("path", ["mma_64x64", "mma_attention_16"])
def test_precision_decides_how_far_float32_is_rounded(engine, path):
    skip_unless_multiplied(engine, tt.float32)
    op, tensors, want = sample_call(path, np.float32)
    assert not fast_launches(engine, op, **tensors)
    assert error_by_norm(call(engine, op, **tensors), want) < 1e-6
    assert 1e-4 < error_by_norm(call_on(engine, path, op, "high", **tensors), want) < 1e-3
    assert 1e-3 < error_by_norm(call_on(engine, path, op, "medium", **tensors), want) < 1e-2


@pytest.mark.only_on("emulated")
@pytest.mark.parametrize("path", ["mma_64x64", "mma_attention_16"])
def test_turing_multiplies_only_float16(tmp_path, path):
    def for_turing(name, text):
        return text.replace(b"__CUDA_ARCH__", b"750")

    engine = make_engine("cuda", EmulatedCuda(architecture=75, edit=for_turing), cache=tmp_path)
    op, tensors, want = sample_call(path, np.float16)
    assert error_by_norm(call_on(engine, path, op, **tensors), want) < 1e-3
    for dtype in (tt.bfloat16, tt.float32):
        assert not fast_launches(engine, op, "medium", **sample_call(path, dtype)[1])


def zeros(shape):
    return row_major(np.zeros(shape, np.float16))


def test_common_shapes_spread_evenly_over_132_multiprocessors(engine):
    def busy_share(launches):
        blocks = math.prod(launches[1].grid)
        return blocks / (132 * math.ceil(blocks / 132))

    with_processors(engine, 132)
    for name, conv in CONVS.items():
        tensors = {"input": zeros(conv.input), "kernel": zeros(conv.kernel)}
        paths = fast_launches(engine, "conv1d", **tensors, **conv.scalars())
        if name in ("conformer", "mamba", "fir"):
            assert not paths
        else:
            assert max(map(busy_share, paths.values())) > 0.7, name
    # The largest tile would give 133 blocks, which take as long as 264.
    tensors = {"input": zeros((256, 133 * 128)), "kernel": zeros((128, 256, 7))}
    paths = fast_launches(engine, "conv1d", **tensors, padding=3)
    assert max(map(busy_share, paths.values())) > 0.7
    tensors = dict.fromkeys(("query", "key", "value"), zeros((6, 1500, 64)))
    assert busy_share(fast_launches(engine, ATTENTION, **tensors)["mma_attention_16"]) > 0.85


def test_operands_that_packing_would_blow_up_are_left_to_the_plain_kernel(engine):
    kernel, sparse = zeros((64, 64, 2)), {"stride": 10**6, "dilation": 7, "padding": 10**8}
    assert fast_launches(engine, "conv1d", input=zeros((64, 200)), kernel=kernel)
    assert not fast_launches(engine, "conv1d", input=zeros((64, 200)), kernel=kernel, **sparse)


@pytest.mark.parametrize(("length", "is_offered"), [(2**25 - 2**7, True), (2**25, False)])
def test_a_result_that_32_bits_cannot_count_is_left_to_the_plain_kernel(engine, length, is_offered):
    def unallocated(*shape):
        return View(tt.float16, Layout.row_major(shape), Buffer(0))

    g = Conv2dGeometry(1, 1, 8, 64, NO_AXIS, NO_AXIS._replace(length=length, out_length=length))
    tensors = unallocated(1, 64, 1, length), unallocated(1, 8, 1, length), unallocated(64, 8, 1, 1)
    assert bool(conv_paths(engine.devices.default.target, *tensors, None, g, None)) == is_offered
