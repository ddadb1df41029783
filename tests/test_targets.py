"""The kernel tests again, in a new process each, for other processors and thread counts."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from numba.core.codegen import get_host_cpu_features

AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+f16c"}
# Each further dtype costs seconds to compile, and shares its code with one of these.
SOME_DTYPES = ["-k", "not (uint or int16 or int32 or int64 or bfloat16 or mix_of or promote)"]
TARGETS = {
    "one thread": ({}, ["--threads", "1"]),
    "AVX2": (AVX2, []),
    "tiles of AVX-512": ({}, ["--vector-unit", "64,32", *SOME_DTYPES]),
    "tiles of NEON": ({}, ["--vector-unit", "16,32", *SOME_DTYPES]),
}


@pytest.mark.parametrize(
    ("target", "marker"),
    [
        *((target, "not peers") for target in TARGETS),
        *(pytest.param(each, "peers", marks=pytest.mark.peers) for each in ("one thread", "AVX2")),
    ],
)
def test_kernels_pass(target, marker):
    env, options = TARGETS[target]
    if env is AVX2 and "+avx2" not in get_host_cpu_features().split(","):
        pytest.skip("this processor has no AVX2")
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "tests/kernels", "-qx", "-m", marker, *options],
        cwd=Path(__file__).parents[1],
        env={**os.environ, **env},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]
