"""Products at `precision="medium"`: by this processor's instruction, or else by its emulation."""

import dataclasses
import re

import llvmlite.binding as llvm
import numpy as np
import pytest
from llvmlite import ir

import teletensor as tt
from support.generate import Strided, row_major
from support.models import load_onnx, parse_model, planned_segments, run_loaded
from support.reference import assert_close, widened
from teletensor_service.backends.cpu.ops.products_bfloat16 import emit_sums

pytestmark = pytest.mark.only_on("cpu")


def pretend(monkeypatch, engine, *, has_bfloat16):
    target = dataclasses.replace(engine.devices.cpu.target, has_bfloat16=has_bfloat16)
    monkeypatch.setattr(engine.devices.cpu, "target", target)


@pytest.fixture(autouse=True)
def medium(engine, monkeypatch):
    pretend(monkeypatch, engine, has_bfloat16=True)
    monkeypatch.setattr(engine, "default_precision", "medium")


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def rounded(array):
    return widened(array.astype(tt.bfloat16))


def transposed(array):
    """The same matrices, with their columns contiguous."""
    stored = row_major(array.mT.copy())
    strides = (*stored.strides[:-2], stored.strides[-1], stored.strides[-2])
    return Strided(stored.buffer, array.shape, strides, 0)


@pytest.mark.parametrize("lay_out", [row_major, transposed])
@pytest.mark.parametrize(
    "shapes",
    [
        ((4, 1), (1, 2)),
        ((7, 65), (65, 48)),
        ((13, 1101), (1101, 97)),
        ((230, 1000), (1000, 17)),
        ((9, 2050), (2050, 250)),
        ((5, 8195), (8195, 3)),
        ((3, 4, 33), (33, 20)),
        ((2, 1, 5, 9), (3, 9, 50)),
        ((6, 0), (0, 5)),
    ],
)
def test_operands_are_rounded_and_sums_are_not(run, shapes, lay_out):
    a, b = normal(*shapes)
    assert_close(run("matmul", input=lay_out(a), other=lay_out(b)), rounded(a) @ rounded(b))


def test_operands_that_repeat_their_rows_and_samples(run):
    """The left's rows lie evenly across the samples, and those of a copy of it do not."""
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 4096, 600)).astype(np.float32)
    left, right = (
        Strided(a.ravel(), (2, 4096), (0, 1), 0),
        Strided(b.ravel(), (3, 4096, 600), (0, 600, 1), 0),
    )
    assert (run("matmul", input=left, other=right) == a.ravel()[:4096] @ b).all()


def test_the_bias_is_not_rounded(run):
    x, w, bias = normal((10, 1301), (70, 1301), 70)
    got = run("linear", input=row_major(x), weight=row_major(w), bias=row_major(bias))
    assert_close(got, rounded(x) @ rounded(w).T + bias)


def test_nan_and_infinity_stay_in_their_row_and_column(run):
    a, b = normal((6, 5), (5, 7))
    a[1, 0], a[3, 4], b[4, 2], b[0, 5] = np.nan, np.inf, -np.inf, np.nan
    with np.errstate(invalid="ignore"):
        expected = (rounded(a)[:, :, None] * rounded(b)).sum(1)
    got = run("matmul", input=row_major(a), other=row_major(b))
    np.testing.assert_allclose(got, expected, atol=1e-5)


def test_only_medium_flushes_subnormal_numbers(run, engine, monkeypatch):
    tiny, large = np.full((4, 2), 2.0**-130, np.float32), np.full((2, 2), 2.0**100, np.float32)
    assert not run("matmul", input=row_major(tiny), other=row_major(large)).any()
    monkeypatch.setattr(engine, "default_precision", "highest")
    assert (run("matmul", input=row_major(tiny), other=row_major(large)) == 2.0**-29).all()


def test_up_to_three_rows_are_not_rounded(run):
    a, b = normal((3, 40), (40, 20))
    assert_close(run("matmul", input=row_major(a), other=row_major(b)), widened(a) @ b)


@pytest.mark.parametrize("op", ["matmul", "addmm"])
def test_float16_is_not_rounded(run, op):
    """257 is exact in float16, and not in bfloat16."""
    a, b = row_major(np.full((8, 4), 257, np.float16)), row_major(np.eye(4, dtype=np.float16))
    zeros = row_major(np.zeros(4, np.float16))
    operands = (
        {"input": a, "other": b} if op == "matmul" else {"input": zeros, "mat1": a, "mat2": b}
    )
    assert (run(op, **operands) == 257).all()


@pytest.mark.parametrize("shape", [(4, 9, 16), (16, 2101, 97), (230, 520, 250)])
def test_a_weight_is_packed_in_half_its_size_and_gives_the_same_bits(engine, shape):
    rows, terms, columns = shape
    x, w, other = normal((rows, terms), (terms, columns), (rows, columns))
    text = """g (float[m, k] x, float[m, n] other) => (float[m, n] y) {
        product = MatMul(x, w)  total = Add(product, other)  y = Relu(total)
    }"""
    loaded = load_onnx(engine, parse_model(text, w=w))
    first, *later = (run_loaded(engine, loaded, {"x": x, "other": other})["y"] for _ in range(3))
    assert_close(first, np.maximum(rounded(x) @ rounded(w) + other, 0))
    assert all(np.array_equal(each, first) for each in later)
    (weight,) = loaded.weights.values()
    (packed,) = weight.storage.packed.values()
    assert packed.value.storage.data.nbytes <= (terms + 1) * (columns + 47) * 2


def test_a_models_folded_constants_are_not_rounded(engine):
    x, u, v = normal((40, 40), (40, 40), (40, 40))
    text = "g (float[m, n] x) => (float[m, n] y) { folded = MatMul(u, v)  y = Add(x, folded) }"
    loaded = load_onnx(engine, parse_model(text, u=u, v=v))
    assert_close(run_loaded(engine, loaded, {"x": x})["y"], widened(u) @ v + x)


@pytest.mark.parametrize(("has_bfloat16", "plans"), [(False, 2), (True, 3)])
def test_precisions_that_mean_the_same_share_a_plan(engine, monkeypatch, has_bfloat16, plans):
    pretend(monkeypatch, engine, has_bfloat16=has_bfloat16)
    loaded = load_onnx(
        engine, parse_model("g (float[n, n] x) => (float[n, n] y) { y = MatMul(x, x) }")
    )
    for precision in ("highest", "high", "medium") * 2:
        run_loaded(engine, loaded, {"x": np.eye(4, dtype=np.float32)}, precision=precision)
    assert len(planned_segments(loaded)) == plans


def block_assembly(triple, cpu, instruction, lanes):
    """A block of 8 rows by 3 vectors, as processors with 32 vector registers have."""
    module, word, index = ir.Module(), ir.IntType(32), ir.IntType(64)
    vector = ir.VectorType(ir.FloatType(), lanes)
    parameters = [*[word.as_pointer()] * 10, index, index, vector.as_pointer()]
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), parameters), "block")
    *lefts, panel, fetched, step, pairs, out = function.args
    builder = ir.IRBuilder(function.append_basic_block())
    sums = emit_sums(builder, instruction, (3, lanes), (lefts, panel), pairs, (fetched, step))
    for number, each in enumerate(each for row in sums for each in row):
        builder.store(each, builder.gep(out, [index(number)]), align=1)
    builder.ret_void()

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu, opt=3)
    module.triple, module.data_layout = triple, str(machine.target_data)
    parsed = llvm.parse_assembly(str(module))
    parsed.verify()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(parsed, passes)
    return machine.emit_assembly(parsed)


@pytest.mark.parametrize(
    ("architecture", "cpu", "instruction", "lanes"),
    [
        ("x86_64", "znver4", "vdpbf16ps", 16),
        ("x86_64", "sapphirerapids", "vdpbf16ps", 16),
        ("aarch64", "neoverse-v1", "bfdot", 4),
        ("aarch64", "generic", "bfdot", 4),
    ],
)
def test_the_instruction_is_compiled_with_all_sums_in_registers(
    monkeypatch, architecture, cpu, instruction, lanes
):
    monkeypatch.setattr("teletensor_service.backends.cpu.native.features.CPU_FEATURES", "")
    assembly = block_assembly(f"{architecture}-unknown-linux-gnu", cpu, instruction, lanes)
    loops = re.findall(r"^(\.LBB\w+):((?:(?!^\.LBB).)*?)\s\1$", assembly, re.MULTILINE | re.DOTALL)
    assert loops, assembly
    for _, body in loops:
        dots = body.count(instruction)
        assert dots > 0, body
        assert dots % 24 == 0, body
        assert not re.search(r"\b(rsp|sp)\b", body), body
