"""Products and convolutions of bytes, and dynamic quantization, beside NumPy."""

import itertools

import llvmlite.binding as llvm
import numpy as np
import pytest
from llvmlite import ir
from onnx import helper
from onnx.reference import ReferenceEvaluator

from support.guarded import guarded_bytes
from support.models import load_onnx, make_model, parse_model, planned_segments, run_loaded
from teletensor.spec.ops import OPS
from teletensor_service.backends.cpu.ops.quantized.instructions import choose_instructions

SIGNS = list(itertools.product([np.uint8, np.int8], repeat=2))


def draw(random, dtype, shape):
    """A kernel that reads past its end faults."""
    array = guarded_bytes(int(np.prod(shape))).view(dtype).reshape(shape)
    array[...] = random.integers(0, 256, shape).astype(dtype)
    return array


def one_node(op_type, inputs, constants, outputs, **attributes):
    names = sorted(inputs | constants)
    node = helper.make_node(op_type, names, [*outputs], **attributes)
    types = {name: (each.dtype, [None] * each.ndim) for name, each in inputs.items()}
    return make_model([node], types, {n: (dtype, None) for n, dtype in outputs.items()}, constants)


def assert_exact(engine, model, inputs, expected):
    """A weight is packed at the second call."""
    loaded = load_onnx(engine, model)
    for _ in range(3):
        (got,) = run_loaded(engine, loaded, inputs).values()
        np.testing.assert_array_equal(got, expected, strict=True)
    return loaded


def assert_multiplies(engine, a, b, a_zero, b_zero):
    inputs, weights = {"0": a, "2": a_zero}, {"1": b, "3": b_zero}
    by_row = a_zero[:, None] if a_zero.ndim == 1 else a_zero
    expected = (a.astype(np.int32) - by_row) @ (b.astype(np.int32) - b_zero)
    model = one_node("MatMulInteger", inputs, weights, {"y": np.int32})
    assert_exact(engine, model, inputs, expected)


@pytest.mark.parametrize(("left", "right"), SIGNS)
@pytest.mark.parametrize(
    ("a", "b", "a_zero", "b_zero"),
    [
        ((1, 1), (1, 1), (), ()),
        ((7, 67), (67, 53), (7,), (53,)),
        ((2, 3, 5, 130), (130, 48), (), (48,)),
        ((2, 3, 5, 6), (6, 49), (2, 1, 5, 1), ()),
        ((2, 1, 9, 33), (3, 33, 50), (2, 1, 9, 1), (3, 1, 50)),
        ((4, 35), (1, 1, 35, 17), (), (17,)),
        ((35,), (2, 35, 17), (), ()),
        ((3, 35), (35,), (), ()),
        ((35,), (35,), (), ()),
    ],
)
def test_a_product_of_bytes_is_exact(engine, left, right, a, b, a_zero, b_zero):
    random = np.random.default_rng(0)
    dtypes, shapes = (left, right) * 2, (a, b, a_zero, b_zero)
    a, b, a_zero, b_zero = map(draw, [random] * 4, dtypes, shapes)
    assert_multiplies(engine, a, b, a_zero, b_zero)


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize(("rows", "terms", "columns"), [(203, 70, 900), (27, 2**15, 50)])
def test_a_product_of_many_tasks_is_exact(engine, rows, terms, columns):
    random = np.random.default_rng(0)
    a, b = draw(random, np.uint8, (rows, terms)), draw(random, np.int8, (terms, columns))
    assert_multiplies(engine, a, b // 2, a[:, 0].copy(), b[0].copy())


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_no_sum_saturates_where_small_weights_lie_beside_larger_ones(engine, dtype):
    weights = np.repeat([64, 65, -64, -65, 1, 127, 63, -128], 48) * np.ones((38, 1), int)
    middle = dtype(128 if dtype is np.uint8 else 0)
    a, b = np.full((7, 38), 255, np.uint8), (weights + middle).astype(dtype)
    assert_multiplies(engine, a, b, np.array(0, np.uint8), np.array(middle))


def test_transposed_bytes_multiply_too(engine):
    model = parse_model("""g (uint8[K, M] a, int8[N, K] b) => (int32[M, N] y) {
        left = Transpose(a)
        right = Transpose(b)
        y = MatMulInteger(left, right)
    }""")
    random = np.random.default_rng(0)
    a, b = draw(random, np.uint8, (37, 5)), draw(random, np.int8, (50, 37))
    assert_exact(engine, model, {"a": a, "b": b}, a.T.astype(np.int32) @ b.T)


def test_a_quantized_layer_scales_and_adds_in_its_product(engine, check, device):
    random = np.random.default_rng(0)
    scales, bias = random.random((2, 400), np.float32) / 99
    model = parse_model(
        """g (float[N, 400] x) => (float[N, 400] y) {
            bytes, scale, zero = DynamicQuantizeLinear(x)
            factors = Mul(scale, scales)
            sums = MatMulInteger(bytes, w, zero)
            floats = Cast<to = 1>(sums)
            scaled = Mul(floats, factors)
            biased = Add(bias, scaled)
            y = Add(biased, x)
        }""",
        w=draw(random, np.int8, (400, 400)),
        scales=scales,
        bias=bias,
    )
    loaded = check(model, *[{"x": random.standard_normal((20, 400), np.float32)}] * 3)
    if device == "cpu":
        (segment,) = planned_segments(loaded)
        last = segment.plan.plan.launches[-1]
        assert last.origin.ops == ("int8_matmul", "to_dtype", "mul", "add", "add")
    assert not {"int8_matmul", "dynamic_quantize"} & {*OPS}


@pytest.mark.parametrize(("left", "right"), SIGNS[1:3])
@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((2, 8, 9, 11), (6, 4, 3, 2), {"group": 2, "pads": [1, 0, 2, 3], "strides": [2, 1]}),
        ((1, 40, 7, 8), (5, 40, 1, 1), {}),
        ((1, 3, 70), (4, 3, 5), {"pads": [4, 1], "dilations": [3]}),
        ((1, 2, 3, 4, 5), (3, 2, 2, 2, 2), {"pads": [1, 0, 1, 0, 1, 0]}),
        ((2, 6, 9, 9), (6, 1, 3, 3), {"group": 6, "pads": [1, 1, 1, 1]}),
        ((1, 2, 400), (2, 1, 258), {"group": 2}),
    ],
)
def test_a_convolution_of_bytes_is_exact(engine, left, right, x, w, attributes):
    random = np.random.default_rng(0)
    x, w, x_zero, w_zero = map(draw, [random] * 4, (left, right) * 2, (x, w, (), w[:1]))
    centered = {"0": x - x_zero.astype(float), "1": (w.T - w_zero.astype(float)).T}
    in_floats = one_node("Conv", centered, {}, {"y": np.float64}, **attributes)
    (expected,) = ReferenceEvaluator(in_floats).run(None, centered)
    inputs = {"0": x, "2": x_zero}
    model = one_node("ConvInteger", inputs, {"1": w, "3": w_zero}, {"y": np.int32}, **attributes)
    assert_exact(engine, model, inputs, expected.astype(np.int32))


def quantize_dynamically(engine, x):
    outputs = {"y": np.uint8, "scale": np.float32, "zero": np.uint8}
    loaded = load_onnx(engine, one_node("DynamicQuantizeLinear", {"x": x}, {}, outputs))
    return run_loaded(engine, loaded, {"x": x}).values()


@pytest.mark.parametrize("count", [1, 37, 70_001])
@pytest.mark.parametrize("middle", [-9, 0.3, 9])
def test_dynamic_quantization_follows_onnxs_formula_to_the_bit(engine, count, middle):
    x = np.random.default_rng(count).normal(middle, 1, count).astype(np.float32)
    low, high = np.minimum(x.min(), 0), np.maximum(x.max(), 0)
    scale = (high - low) / np.float32(255)
    zero = np.rint(-low / scale)
    expected = np.clip(np.rint(x / scale) + zero, 0, 255).astype(np.uint8), scale, np.uint8(zero)
    for got, due in zip(quantize_dynamically(engine, x), expected, strict=True):
        np.testing.assert_array_equal(got, due, strict=True)


def test_dynamic_quantization_rounds_ties_to_even(engine):
    y, *_ = quantize_dynamically(engine, np.float32([0.5, 1.5, 2.5, 255] * 9))
    assert y.tolist() == [0, 2, 2, 255] * 9


@pytest.mark.parametrize("place", [0, 34_567, 70_000])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_what_is_not_finite_shows_in_the_dynamic_scale(engine, place, value):
    x = np.linspace(-1, 1, 70_001, dtype=np.float32)
    x[place] = value
    _, scale, _ = quantize_dynamically(engine, x)
    np.testing.assert_array_equal(scale, abs(value))


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize(
    ("unit", "lanes", "features", "mnemonics"),
    [
        ("AVX2", 8, "+avx2", ["vpmaddwd", "vpmaddubsw"]),
        ("AVX2", 8, "+avx2,+avxvnni", ["vpdpbusd"]),
        ("AVX-512", 16, "+avx512f,+avx512bw", ["vpmaddwd", "vpmaddubsw"]),
        ("AVX-512", 16, "+avx512f,+avx512bw,+avx512vnni", ["vpdpbusd"]),
        ("128-bit vectors", 4, "+ssse3", ["pmaddwd", "pmaddubsw"]),
        ("NEON", 4, "+neon", ["smlal"]),
        ("NEON", 4, "+neon,asimddp", ["sdot"]),
    ],
)
def test_each_processor_gets_its_own_instruction(unit, lanes, features, mnemonics, monkeypatch):
    monkeypatch.setattr("teletensor_service.backends.cpu.native.features.CPU_FEATURES", "")
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        target = llvm.Target.from_triple("aarch64-linux" if unit == "NEON" else "x86_64-linux")
    except RuntimeError:
        pytest.skip("this LLVM cannot compile for that processor")
    chosen = filter(None, choose_instructions(unit, features.split(",")))
    for dot, mnemonic in zip(chosen, mnemonics, strict=True):
        module, words = ir.Module(), ir.VectorType(ir.IntType(32), lanes)
        parameters = words, words, ir.VectorType(ir.IntType(8), dot.terms * lanes)
        function = ir.Function(module, ir.FunctionType(words, parameters), "step")
        builder = ir.IRBuilder(function.append_basic_block())
        builder.ret(dot.emit(builder, *function.args))
        machine = target.create_target_machine(features=features.removesuffix(",asimddp"))
        assert mnemonic in machine.emit_assembly(llvm.parse_assembly(str(module)))
