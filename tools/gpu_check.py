"""Check teletensor on an offline GPU host, from a checkout that holds `make gpu-kit`'s .gpu-kit/.

It takes under ten minutes, and exits with 1 unless every part passes. To add a part, add a line
to `parts`.
"""

import argparse
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TextIO

from gpu_kit import KIT, PYTHON_VERSION, RECORDING, ROOT

TOTAL_SECONDS = 580
# The emulator compiles with g++, and runs a kernel's threads one at a time.
EMULATOR_SLOWDOWN = 10
# An H100 has this many multiprocessors, and the rehearsal plans its launches for as many.
EMULATED_PROCESSORS = 132
# Each holds a CUDA context.
MAX_TEST_PROCESSES = 8
# The ends of their files' names. The CPU's tests cannot even be imported without Numba.
TESTS_WITHOUT_A_GPU = "_cpu", "/test_compile", "/test_emulator", "/test_machine_code"
PRINT_VERSIONS = """
import sys, importlib.metadata
print("Python", sys.version)
for each in sorted(importlib.metadata.distributions(), key=lambda each: each.name):
    if each.name.startswith(("cupy", "num", "nvidia-cu", "nvmath", "onnx", "torch", "transf")):
        print(each.name, each.version)
"""


class Part(NamedTuple):
    name: str
    # Its own time limit. With None it is optional: it gets the time that is left, and may run out
    # of it or lack its program without failing the check.
    seconds: float | None
    command: Sequence[str | Path]


def parts(is_emulated: bool) -> list[Part]:
    """Most important first. Their limits add up to less than the total, so none starves another."""
    python = sys.executable
    teletensor = [python, "-m", "emulator" if is_emulated else "teletensor"]
    selftest = [*teletensor, "selftest", "--device=cuda"]
    pytest = [
        *(python, "-m", "pytest", "-q", "--tb=short", "-p", "xdist.plugin", "--dist=worksteal"),
        f"--numprocesses={min(len(os.sched_getaffinity(0)), MAX_TEST_PROCESSES)}",
        f"--device={'emulated' if is_emulated else 'cuda'}",
        *(f"--ignore-glob=*{name}.py" for name in TESTS_WITHOUT_A_GPU),
    ]
    small = ["--small"] if is_emulated else []
    sanitizer = ["compute-sanitizer", "--error-exitcode=1", "--report-api-errors=no"]
    chosen = [
        Part("versions", 10, [python, "-c", PRINT_VERSIONS]),
        Part("conv1d", 120, [python, "tools/gpu_conv1d.py", KIT / RECORDING, *teletensor]),
        Part("selftest", 100, [*selftest, "--only=checks"]),
        Part("kernel tests", 120, [*pytest, "tests/kernels", "tests/cuda"]),
        Part("timings", 130, [*selftest, "--only=times"]),
        Part("models", 80, [python, "tools/gpu_models.py", *small, *teletensor]),
    ]
    # The emulator checks every access itself.
    if not is_emulated:
        chosen.append(Part("sanitizer", None, [*sanitizer, *selftest, "--only=checks"]))
    return chosen


def unpack_kit(site: Path) -> None:
    if not (KIT / RECORDING).exists():
        sys.exit(f"error: {KIT} is missing; run `make gpu-kit` on a machine with a network")
    if not sys.version.startswith(f"{PYTHON_VERSION}."):
        sys.exit(f"error: the kit is for Python {PYTHON_VERSION}, not {sys.version.split()[0]}")
    for wheel in KIT.glob("*.whl"):
        shutil.unpack_archive(wheel, site, "zip")


def declare_entry_points(site: Path) -> None:
    """`teletensor` finds its subcommands through entry points, which a bare checkout lacks."""
    groups = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    (folder := site / "teletensor-0.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: teletensor\nVersion: 0\n")
    with open(folder / "entry_points.txt", "w") as file:
        for group, entries in groups.items():
            print(f"[{group}]", *map(" = ".join, entries.items()), sep="\n", file=file)


def environment(site: Path) -> dict[str, str]:
    path = [site, ROOT / "client", ROOT / "service", ROOT / "tests", os.environ.get("PYTHONPATH")]
    return {name: value for name, value in os.environ.items() if "TELETENSOR_" not in name} | {
        "PYTHONPATH": os.pathsep.join(map(str, filter(None, path))),
        "PYTHONUNBUFFERED": "1",
        # The tests use this folder too, so no kernel compiles twice.
        "TELETENSOR_CACHE_DIR": str(ROOT / ".cache" / "kernels"),
        "TELETENSOR_DATA_DIR": str(site / "data"),
        "EMULATED_PROCESSORS": str(EMULATED_PROCESSORS),
        # The host's own plugins are unknown.
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }


def run(command: Sequence[str | Path], seconds: float, env: dict[str, str], log: TextIO) -> str:
    """How the command ended. Whatever it started ends with it, so that the GPU is free again."""
    if not shutil.which(command[0]):
        return "not installed"
    streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
    with subprocess.Popen(command, cwd=ROOT, env=env, start_new_session=True, **streams) as process:
        try:
            return "failed" if process.wait(seconds) else "passed"
        except subprocess.TimeoutExpired:
            return "out of time"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def check(parts: list[Part], folder: Path, env: dict[str, str], slowdown: float = 1) -> bool:
    """Run every part, and write the report as they go. Returns whether all is well."""
    deadline, is_well = time.monotonic() + TOTAL_SECONDS * slowdown, True
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "log.txt", "w") as log, open(folder / "summary.txt", "w") as summary:
        for part in parts:
            print(f"\n=== {part.name}", file=log, flush=True)
            began = time.monotonic()
            seconds = min((part.seconds or TOTAL_SECONDS) * slowdown, deadline - began)
            outcome = run(part.command, seconds, env, log)
            is_well &= outcome == "passed" or (part.seconds is None and outcome != "failed")
            line = f"{part.name}: {outcome} ({time.monotonic() - began:.0f} s)"
            for file in (log, summary, sys.stdout):
                print(line, file=file, flush=True)
    return is_well


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report_folder", type=Path, help="gets summary.txt and log.txt")
    parser.add_argument("--emulator", action="store_true", help="rehearse without a GPU")
    arguments = parser.parse_args()
    # Exiting in this way ends the running part too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("error: terminated"))
    with tempfile.TemporaryDirectory() as name:
        unpack_kit(site := Path(name))
        declare_entry_points(site)
        slowdown = EMULATOR_SLOWDOWN if arguments.emulator else 1
        chosen = parts(arguments.emulator)
        is_well = check(chosen, arguments.report_folder, environment(site), slowdown)
    print(
        f"{'Passed' if is_well else 'FAILED'}. The output is in {arguments.report_folder}/log.txt"
    )
    sys.exit(not is_well)


if __name__ == "__main__":
    main()
