"""How tools/gpu_check.py runs its parts. `--emulator` rehearses the parts themselves."""

import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.patience import PATIENCE_SECONDS
from support.sessions import eventually

TOOLS = Path(__file__).parents[1] / "tools"
PASS, FAIL = ["true"], ["false"]
HANG, MISSING = ["sleep", "600"], ["no-such-program"]


@pytest.fixture
def gpu_check(monkeypatch):
    monkeypatch.syspath_prepend(TOOLS)
    return importlib.import_module("gpu_check")


@pytest.fixture
def check(gpu_check, tmp_path):
    def run(*parts):
        named = [gpu_check.Part(f"part {n}", *part) for n, part in enumerate(parts)]
        is_well = gpu_check.check(named, tmp_path, dict(os.environ))
        lines = (tmp_path / "summary.txt").read_text().splitlines()
        return is_well, [line.split(": ")[1].split(" (")[0] for line in lines]

    return run


@pytest.mark.parametrize(
    ("part", "outcome", "is_well"),
    [
        ((PATIENCE_SECONDS, PASS), "passed", True),
        ((PATIENCE_SECONDS, FAIL), "failed", False),
        ((0.05, HANG), "out of time", False),
        ((PATIENCE_SECONDS, MISSING), "not installed", False),
        ((None, MISSING), "not installed", True),
        ((None, FAIL), "failed", False),
    ],
)
def test_the_next_part_runs_and_finds_the_report_written(check, tmp_path, part, outcome, is_well):
    find = ["grep", "-q", f"part 0: {outcome}", tmp_path / "summary.txt"]
    assert check(part, (PATIENCE_SECONDS, find)) == (is_well, [outcome, "passed"])


def test_an_optional_part_may_run_out_of_the_time_that_is_left(gpu_check, check, monkeypatch):
    monkeypatch.setattr(gpu_check, "TOTAL_SECONDS", 0.05)
    assert check((None, HANG)) == (True, ["out of time"])


def test_what_a_part_started_ends_with_it(check, tmp_path):
    leave_a_child = ["sh", "-c", 'exec 9>"$0" && flock 9 && (sleep 600 &)', tmp_path / "lock"]
    assert check((PATIENCE_SECONDS, leave_a_child)) == (True, ["passed"])
    eventually(lambda: subprocess.run(["flock", "-n", tmp_path / "lock", "true"]).returncode == 0)


def test_every_part_gets_its_time_within_ten_minutes(gpu_check):
    limits = [part.seconds or 0 for part in gpu_check.parts(is_emulated=False)]
    assert sum(limits) < gpu_check.TOTAL_SECONDS < 10 * 60


def test_the_tests_that_it_runs_can_be_imported_without_numba(gpu_check):
    needs_numba = r"^(import|from) (numba|llvmlite|teletensor_service\.backends\.cpu)\b"
    left_out = tuple(f"{name}.py" for name in gpu_check.TESTS_WITHOUT_A_GPU)
    folders = (TOOLS.parent / "tests" / name for name in ("kernels", "cuda"))
    used = [e for folder in folders for e in folder.glob("*.py") if not str(e).endswith(left_out)]
    assert used
    assert [each.name for each in used if re.search(needs_numba, each.read_text(), re.M)] == []


def test_the_kit_refuses_a_file_that_is_no_recording():
    command = [sys.executable, TOOLS / "gpu_kit.py", __file__]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "name a 16-bit WAV file" in result.stderr) == (1, True)
