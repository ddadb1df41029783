"""Every kernel, through the real NVRTC."""

import collections
import re
import types

import cupy
import pytest

from teletensor.spec.dtypes import float32, is_float, uint32
from teletensor_service.backends.cuda import probe
from teletensor_service.backends.cuda.compiler import Compiler, Program, compile_program
from teletensor_service.backends.cuda.registry import KERNELS, Context

nvrtc = cupy.cuda.nvrtc
# CUDA's sine and cosine keep an array there, which they use only for a huge angle.
SINE_STACK_BYTES = 40
TARGETS = ["sm_90", *(pytest.param(name, marks=pytest.mark.targets) for name in ("sm_75", "sm_80"))]


def wanted_kernels():
    """The names that the backend asks each program for."""
    names = collections.defaultdict(set)
    gpu = types.SimpleNamespace(function=lambda program, name: names[program].add(name))
    for (_, dtype), build in KERNELS.items():
        build(Context(gpu), dtype)
    return names


WANTED = wanted_kernels()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("program", WANTED, ids=lambda each: f"{each.file}-{each.dtype}")
def test_each_kernel_compiles_cleanly_and_keeps_to_its_registers(program, target):
    code, log = compile_program(nvrtc, program, target, "--ptxas-options=-v")
    assert code.startswith(b"\x7fELF")
    assert "warning" not in log
    usage = re.findall(r"properties for (\w+)\n.*?(\d+) bytes stack frame, (\d+) bytes spill", log)
    assert {name for name, _, _ in usage if not name.startswith("_")} == WANTED[program]
    assert {spilled for _, _, spilled in usage} == {"0"}
    has_sines = program.file == "elementwise.cu" and is_float(program.dtype)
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
