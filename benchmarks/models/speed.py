"""Models over loopback, from NumPy to NumPy, against ONNX Runtime and OpenVINO in process."""

import functools
import importlib.metadata
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

import teletensor as tt
from conv import sgemm_gflops
from harness import ROUNDS, race, table_head, table_row, verdict
from server import served
from teletensor.spec.dtypes import Array

from .cases import CASES, Case
from .chart import draw
from .limits import demand_of, read_bandwidth
from .peers import Runner, onnx_runtime, open_vino

OURS, ONNX_RUNTIME, OPENVINO = "Ours", "ONNX Runtime", "OpenVINO"
TINY, _TINY = "A tiny op", np.zeros(16, np.float32)
_CHECKED_CALLS = 6
_CHART = Path(__file__).parents[2] / "docs/operate/models.svg"


def _error(got: Sequence[Array], expected: Sequence[Array]) -> float:
    """The largest error by norm among the outputs. A wrong shape or a NaN makes it infinite."""
    errors = [
        np.linalg.norm(a - b) / np.linalg.norm(b) if a.shape == b.shape else np.inf
        for a, b in zip(got, expected, strict=True)
    ]
    return float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf))


def _checked(client: tt.Client, case: Case, notes: list[str]) -> tuple[dict[str, Runner], float]:
    """The runners that work, and our error at the two sizes. Disagreements go into `notes`."""
    threads = torch.get_num_threads()
    model = client.models.push("timed", case.file())
    runners = {
        OURS: lambda inputs: [*model(**inputs).values()],
        ONNX_RUNTIME: onnx_runtime(case.file(), threads),
    }
    expected = [(inputs, runners[ONNX_RUNTIME](inputs)) for inputs in (case.other(), case.timed())]

    def error_of(run: Runner) -> float:
        return max(_error(run(inputs), outputs) for inputs, outputs in expected)

    # Later calls take the path that is timed: packed weights, and one plan.
    ours = max(error_of(runners[OURS]) for _ in range(_CHECKED_CALLS))
    if ours > case.tolerance:
        notes.append(f"MISSED: on {case.title}, our error is over {case.tolerance:.0e}.")
    try:
        theirs = error_of(run := open_vino(case.file(), threads))
    except RuntimeError:
        notes.append(f"OpenVINO fails on {case.title}.")
        return runners, ours
    # A peer that is less exact is still timed, so that the ratio never gains from its fault.
    if theirs > case.tolerance:
        notes.append(f"On {case.title}, OpenVINO differs from ONNX Runtime by {theirs:.1e}.")
    return runners | {OPENVINO: run}, ours


def against_peers(names: Sequence[str] = (), rounds: int = ROUNDS) -> None:
    """The rows of the named cases. With no names it takes all, and draws the README's chart."""
    title = f"Models, with OpenVINO {importlib.metadata.version('openvino')}"
    columns = OURS, ONNX_RUNTIME, OPENVINO
    sgemm, bandwidth = sgemm_gflops() * 1e9, read_bandwidth()
    shares = "Of sgemm", "Of bandwidth"
    table_head(title, "Model", *(f"{each} ms" for each in columns), "Ratio", *shares, "Our error")
    ratios, notes = {}, []
    with (
        tempfile.TemporaryDirectory() as data,
        served("--device", "cpu", "--data-dir", data) as server,
        tt.connect(server.url) as client,
    ):
        for case in (CASES[name] for name in names or CASES):
            runners, error = _checked(client, case, notes)
            inputs = case.timed()
            calls = {name: functools.partial(run, inputs) for name, run in runners.items()}
            seconds = race(calls | {TINY: lambda: client.ops.clamp(_TINY, 0, 1)}, rounds)
            trip, (flops, weight_bytes) = seconds.pop(TINY), demand_of(case.file(), inputs)
            peer = min(each for name, each in seconds.items() if name != OURS)
            ratios[case] = peer / seconds[OURS]
            if peer < trip:
                notes.append(
                    f"{case.title}: {(peer + trip) / seconds[OURS]:.2f}x the peer plus our tiny "
                    f"round trip of {trip * 1e3:.2f} ms (at least 1)."
                )
            label = case.title if case.is_in_mean else f"{case.title} (not in the mean)"
            times = (seconds[name] * 1e3 if name in seconds else "fails" for name in columns)
            used = (
                f"{each / seconds[OURS]:.0%}" for each in (flops / sgemm, weight_bytes / bandwidth)
            )
            table_row(label, *times, ratios[case], *used, f"{error:.1e}")
    print("", *notes, sep="\n")
    if counted := [ratio for case, ratio in ratios.items() if case.is_in_mean]:
        mean = statistics.geometric_mean(counted)
        verdict(f"geometric mean of {len(counted)} rows, over the faster peer", mean, least=1.25)
        verdict("the worst of them", min(counted), least=0.95)
    if not names:
        draw(_CHART, {case.title: ratio for case, ratio in ratios.items()})
