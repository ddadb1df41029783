"""The kernel tests again, in a new process each, for other processors and thread counts."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from numba.core.codegen import get_host_cpu_features

from teletensor_service.backends.cpu.native.target import VECTOR_UNIT

AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+f16c"}
# Each further dtype costs seconds to compile, and differs only in its number of lanes.
_LEFT_OUT = "int8 int16 int32 int64 float16 float64 bool pytorch to_dtype million"
# Their tiles follow the vector unit, and their tasks the threads.
_KERNELS = "conv", "conv_cpu", "conv_transpose_cpu", "matmul", "matmul_bfloat16_cpu", "copy"
FILES = [*(f"tests/kernels/test_{name}.py" for name in _KERNELS), "tests/models/test_quantized.py"]
_FLOAT32_ONLY = f"not ({' or '.join(_LEFT_OUT.split())}) or matmul_bfloat16"
SELECTED = ["-m", "", "-k", _FLOAT32_ONLY]
TARGETS = {
    "one thread": ({}, ["--threads", "1"]),
    "AVX2": (AVX2, []),
    "tiles of AVX-512": ({}, ["--vector-unit", "64,32"]),
    "tiles of NEON": ({}, ["--vector-unit", "16,32"]),
}


@pytest.mark.parametrize(
    "target",
    [
        pytest.param(name, marks=pytest.mark.tiles if "tiles" in name else pytest.mark.peers)
        for name in TARGETS
    ],
)
def test_kernels_pass(target):
    env, options = TARGETS[target]
    if env is AVX2 and "+avx2" not in get_host_cpu_features().split(","):
        pytest.skip("this processor has no AVX2")
    if env is AVX2 and VECTOR_UNIT == "AVX2":
        pytest.skip("the other tests already run on AVX2")
    result = subprocess.run(
        [sys.executable, "-m", "pytest", *FILES, "-qx", *SELECTED, *options],
        cwd=Path(__file__).parents[1],
        env={**os.environ, **env},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]
