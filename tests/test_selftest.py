"""`teletensor selftest`, with small shapes to time."""

import ast
import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.subsets import is_chosen
from teletensor.spec.ops import OPS

PROGRAM = """
import atexit, runpy, sys
from teletensor.spec.dtypes import float32
from teletensor.spec.ops import OPS
from support.workloads import shrink_workloads

shrink_workloads()
%s
runpy.run_module(sys.argv.pop(1), run_name="__main__")
"""
ONLY_HARDTANH = """
import teletensor_service.commands.selftest as command, copy
command.OPS = {name: copy.copy(op) for name, op in OPS.items() if "hardtanh" in name}
for op in command.OPS.values():
    op.dtypes = (float32,)
"""
ONLY_THESE = """
import teletensor_service.commands.selftest as command
command.OPS = {name: OPS[name] for name in %r}
"""
LIST_UNUSED_KERNELS = """
from emulator.gpu import Gpu
import gc
gpus = lambda: [each for each in gc.get_objects() if type(each) is Gpu]
atexit.register(lambda: print("unused:", [k for k, n in gpus()[0].launches.items() if not n]))
"""
PYTORCH_WITHOUT_A_GPU = """
import torch
torch.cuda.is_available, torch.cuda.synchronize = lambda: True, lambda device: None
torch.cuda.ExternalStream = torch.cuda.set_stream = lambda *_: None
to = torch.Tensor.to
torch.Tensor.to = lambda self, where: self if where == "cuda:0" else to(self, where)
"""
RECORD_CONV1D_SETTINGS = """
import torch
flags = lambda: (torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark)
conv1d, defaults, seen = torch.conv1d, flags(), set()
def recording(input, *more):
    seen.add((str(input.dtype).removeprefix("torch."), *flags()))
    return conv1d(input, *more)
torch.conv1d = torch.nn.functional.conv1d = recording
atexit.register(print, defaults, seen, sep="\\n")
"""


def selftest(device, change, *flags):
    module = "emulator" if device == "emulated" else "teletensor"
    path = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    flags = flags or ["--device", "cpu" if device == "cpu" else "cuda:0"]
    command = [sys.executable, "-c", PROGRAM % change, module, "selftest", *flags]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(path)}
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_every_kernel_is_checked_and_timed(device):
    # On the CPU, tests/kernels/test_samples.py has every op in every dtype.
    ops = [op for op in OPS if device != "cpu" or is_chosen(op, "selftest", one_in=8)]
    result = selftest(device, ONLY_THESE % ops + LIST_UNUSED_KERNELS * (device == "emulated"))
    assert result.returncode == 0, result.stdout + result.stderr
    assert len(re.findall(r"\b([1-9]\d*) of \1 checks passed", result.stdout)) == len(ops)
    for row in ("small", "clamp", "permuted copy", "embedding", "linear", "attention", "add"):
        assert re.search(rf"^{row} +(TF32 off +)?\d+\.\d\d ", result.stdout, re.MULTILINE)
    assert ("On the GPU" in result.stdout) == (device != "cpu")
    if device != "cpu":
        for numbers in ("float32", "high", "float16", "bfloat16"):
            for path in ("plain", "cublaslt"):
                assert re.search(rf"^matmul +{numbers} +{path}\*? +\d", result.stdout, re.MULTILINE)
        assert re.search(r"^as a graph +\d", result.stdout, re.MULTILINE)
        assert re.search("Fast path cublaslt: on.*\nFast path graphs: on", result.stdout, re.DOTALL)
    assert ("unused: []" in result.stdout) == (device == "emulated")
    assert ("not installed" in result.stdout) == (importlib.util.find_spec("torch") is None)


@pytest.mark.peers
@pytest.mark.only_on("cpu")
def test_pytorch_is_timed_beside_it(device):
    result = selftest(device, "", "--device=cpu", "--only=times")
    assert "checks passed" not in result.stdout
    assert re.search(r"^small( +\d+\.\d\d){4}", result.stdout, re.MULTILINE), result.stderr
    assert re.search(r"^layer_norm( +\d+\.\d\d){3}", result.stdout, re.MULTILINE), result.stderr
    assert re.search(r"^geometric mean +\d", result.stdout, re.MULTILINE)


@pytest.mark.peers
@pytest.mark.only_on("emulated", "cuda")
def test_on_a_gpu_pytorch_is_timed_in_three_modes(device):
    change = PYTORCH_WITHOUT_A_GPU * (device == "emulated") + RECORD_CONV1D_SETTINGS
    result = selftest(device, change, "--device=cuda", "--only=times")
    assert result.returncode == 0, result.stderr
    for mode in ("TF32 off", "defaults", "float16"):
        for row, cells in {"small": 6, "embedding": 6, "add": 6, "geometric mean": 2}.items():
            assert re.search(rf"^{row} +{mode}( +\d+\.\d\d){{{cells}}}", result.stdout, re.M)
    assert re.search(r"^conv1d, geomean +float16 +\* +\d", result.stdout, re.M)
    defaults, seen = map(ast.literal_eval, result.stdout.splitlines()[-2:])
    modes = {("float32", False, True), ("float32", *defaults), ("float16", True, True)}
    beside_each_path = {(name, False, True) for name in ("float16", "bfloat16")}
    assert seen == modes | beside_each_path | {("float32", True, True)}


def test_the_checks_run_alone(device):
    name = "cpu" if device == "cpu" else "cuda"
    result = selftest(device, ONLY_HARDTANH, f"--device={name}", "--only=checks")
    assert (result.returncode, result.stdout.endswith("4 of 4 checks passed\n")) == (0, True)


def test_a_wrong_kernel_fails_it(device):
    backend = "cpu" if device == "cpu" else "cuda"
    change = f"""
import numpy
from teletensor_service.backends.builder import constant
from teletensor_service.backends.{backend}.ops import KERNELS
right = KERNELS["hardtanh"].describe
bounds = constant(numpy.float32([1000, 1001]))
wrong = lambda b, out, input, numbers, params: right(b, out, input, bounds, params)
KERNELS.register(OPS["hardtanh"], OPS["hardtanh_"])(wrong)
"""
    result = selftest(device, change + ONLY_HARDTANH)
    assert result.returncode == 1
    assert re.search(r"hardtanh +0 of 4 .*\n  FAILED float32, row-major", result.stdout)
    assert result.stderr.endswith("8 checks failed\n")


@pytest.mark.only_on("emulated", "cuda")
def test_the_checks_reach_attention_on_tensor_cores(device):
    only = ONLY_THESE % ["scaled_dot_product_attention"]
    result = selftest(device, only, "--device=cuda", "--only=checks")
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.findall(r"Fast path mma_attention_(\d+): on", result.stdout) == ["16", "32"]


def test_a_missing_device_gets_one_line(device):
    result = selftest(device, "", "--device", "cuda:99")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)


@pytest.mark.only_on("emulated")
def test_a_wrong_fast_path_fails_it_although_the_plain_kernel_gives_right_results(device):
    change = """
from emulator import cublaslt
cublaslt.library()
cublaslt._rounded = lambda factor, kind: factor.astype("float16").astype("float32")
"""
    result = selftest(device, change + ONLY_THESE % ["linear"], "--device=cuda", "--only=checks")
    assert re.search(r"linear +(\d+) of \1 checks passed", result.stdout), result.stderr
    assert "cublaslt: FAILED, and plain kernels serve: for matmul in " in result.stdout
    assert (result.returncode, result.stderr.endswith("fast paths failed: cublaslt\n")) == (1, True)
