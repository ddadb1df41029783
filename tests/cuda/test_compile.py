"""Every kernel, through the real NVRTC."""

import contextlib
import re

import cupy
import numpy as np
import pytest

import teletensor as tt
from support.engines import make_engine, prefer
from teletensor._arrays import to_view
from teletensor.spec.composite import composite
from teletensor.spec.dtypes import float32, is_float, uint32
from teletensor.spec.ops import OPS
from teletensor.spec.value import Value
from teletensor_service.backends.cuda import probe
from teletensor_service.backends.cuda.compiler import Compiler, Program, compile_program
from teletensor_service.backends.cuda.fast_paths.choice import Choice
from teletensor_service.backends.cuda.functions import FOR_FLOAT32, PROGRAMS, Function
from teletensor_service.planner.plan import plan_node
from teletensor_service.selftest import checks
from teletensor_service.selftest.runner import Runner
from teletensor_service.selftest.samples import SAMPLES

nvrtc = cupy.cuda.nvrtc
# CUDA's sine and cosine keep an array there, which they use only for a huge angle.
SINE_STACK_BYTES = 40
MAIN_OPS = "conv1d clamp embedding copy cat add gelu sum argmax softmax layer_norm linear matmul"
TARGETS = ["sm_90", *(pytest.param(name, marks=pytest.mark.targets) for name in ("sm_75", "sm_80"))]


def kernels_of(launches):
    for function, *_ in launches:
        if type(function) is Choice:
            for path in (function.plain, *function.fast):
                yield from kernels_of(path.launches)
        elif type(function) is Function:
            yield function


@pytest.fixture(scope="module")
def launched(cuda):
    """The functions that the self-test's calls launch, each with its call's op and dtype."""
    engine, found = make_engine("cuda", cuda), set()
    runner = Runner(engine, engine.devices.default)
    for op in OPS.values():
        for dtype, algorithms, _, arguments in checks._calls(runner, op, SAMPLES[op.name]):
            resident = {name: runner._uploaded(value) for name, value in arguments.items()}
            for algorithm in algorithms or [None]:
                with prefer(engine, algorithm), contextlib.suppress(tt.Error):
                    plan = plan_node(engine.check(op, resident), runner.backend.target)
                    found.update((each, (op.name, dtype)) for each in kernels_of(plan.launches))
    return {(function, call) for function, call in found if not function.program.generated}


def test_every_program_is_declared_and_those_of_the_main_ops_are_compiled_at_the_start(launched):
    assert {function.program for function, _ in launched} == set(PROGRAMS)
    main = {(name, float32) for name in MAIN_OPS.split()}
    assert {each.program for each, call in launched if call in main} <= set(FOR_FLOAT32)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda each: f"{each.file}-{each.dtype}")
def test_each_kernel_compiles_cleanly_and_keeps_to_its_registers(launched, program, target):
    code, log = compile_program(nvrtc, program, target, "--ptxas-options=-v")
    assert code.startswith(b"\x7fELF")
    assert "warning" not in log
    usage = re.findall(r"properties for (\w+)\n.*?(\d+) bytes stack frame, (\d+) bytes spill", log)
    wanted = {function.name for function, _ in launched if function.program == program}
    assert {name for name, _, _ in usage if not name.startswith("_")} == wanted
    assert {spilled for _, _, spilled in usage} == {"0"}
    has_sines = program.file.startswith("elementwise") and is_float(program.dtype)
    assert max(int(frame) for _, frame, _ in usage) <= SINE_STACK_BYTES * has_sines


@pytest.mark.parametrize(
    "program",
    [
        Program("clamp.cu", float32),
        Program("copy.cu", uint32),
        Program("indexing.cu", uint32),
        Program("elementwise.cu", float32),
    ],
)
def test_packed_kernels_move_128_bits_at_once_and_keep_denormals(program):
    ptx = compile_program(nvrtc, program, "compute_80")[0].decode()
    packed = [each for each in ptx.split(".entry ")[1:] if "_packed(" in each.partition("\n")[0]]
    assert packed
    for kernel in packed:
        for access in ("ld", "st"):
            assert re.search(rf"{access}\.global\S*\.(v4\.[fub]32|v2\.[ub]64)", kernel)
    # CUDA's own exp and tanh use approximations, on values that they have scaled to suit.
    assert not re.search(r"(?<!approx)\.ftz", ptx)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", [tt.float16, tt.float32, tt.float64, tt.int32], ids=str)
def test_a_fused_kernel_compiles_cleanly(cuda, monkeypatch, dtype, target):
    def chain(input: Value, other: Value):
        return ((input * other + 2) > input).where_cond(input.float().silu(), other).clamp(0, 9)

    # This makes the test's end remove the op again.
    monkeypatch.setitem(OPS, "chain", None)
    engine, view = make_engine("cuda", cuda), to_view(np.ones((4, 8), dtype))
    node = engine.check(composite(example={})(chain), {"input": view, "other": view})
    (launch,) = plan_node(node, engine.devices.default.target).launches
    code, log = compile_program(nvrtc, launch.function.program, target, "--ptxas-options=-v")
    assert code.startswith(b"\x7fELF")
    assert "warning" not in log
    assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}


def test_a_gpu_newer_than_the_compiler_gets_ptx():
    newest = max(nvrtc.getSupportedArchs())
    assert probe.choose_target(nvrtc, 86) == "sm_86"
    assert probe.choose_target(nvrtc, 990) == f"compute_{newest}"
    code = Compiler(nvrtc, f"compute_{newest}", None).code(Program("copy.cu", uint32))
    assert b".entry transpose" in code


def test_compiled_code_is_kept_and_a_damaged_file_is_replaced(tmp_path):
    program = Program("copy.cu", uint32)
    code = Compiler(nvrtc, "sm_80", tmp_path).code(program)
    assert Compiler(None, "sm_80", tmp_path).code(program) == code
    (kept,) = tmp_path.glob("*-sm_80")
    kept.write_bytes(kept.read_bytes()[:-100])
    assert Compiler(nvrtc, "sm_80", tmp_path).code(program) == code
    assert Compiler(None, "sm_80", tmp_path).code(program) == code
