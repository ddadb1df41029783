"""The time of each of a GPU's paths, in each kind of number, beside PyTorch's in the same.

A fast path is compared with the plain kernel on these very shapes before it is timed.
"""

import functools
import statistics
from collections.abc import Iterator
from typing import Any

import click
import numpy as np

from teletensor.spec.dtypes import bfloat16, float16, float32
from teletensor.spec.layout import Layout, View
from teletensor.spec.precision import HIGH, HIGHEST, MEDIUM

from ..backends.builder import Builder
from ..backends.cuda import CudaBackend
from ..backends.cuda.fast_paths.choice import PLAIN
from ..backends.launches import Buffer, Plan
from ..backends.protocol import NEVER, Executable
from . import workloads
from .measuring import TimedCall, gpu_microseconds, median_microseconds, normal, print_row
from .pytorch import Mode, PyTorch, in_pytorch
from .runner import Runner

_NUMBERS = {
    "float32": (float32, HIGHEST),
    "high": (float32, HIGH),
    "medium": (float32, MEDIUM),
    "float16": (float16, HIGHEST),
    "bfloat16": (bfloat16, HIGHEST),
}
_CHAIN_LAUNCHES = 64


def print_path_times(runner: Runner, backend: CudaBackend, peer: PyTorch) -> None:
    click.echo("\nEach path, on the GPU alone. A star marks the one that serves.\n")
    print_row("Call", "Numbers", _column("Path"), "teletensor", "PyTorch", "Ratio")
    conv_ratios: dict[str, list[float]] = {}
    for name, op, arguments in _calls():
        for numbers in _NUMBERS:
            ratio = _time_paths(runner, peer, name, numbers, op, arguments)
            if ratio and op == "conv1d":
                conv_ratios.setdefault(numbers, []).append(ratio)
    for numbers, ratios in conv_ratios.items():
        print_row(
            "conv1d, geomean", numbers, _column("*"), "", "", statistics.geometric_mean(ratios)
        )
    click.echo(f"\n{_CHAIN_LAUNCHES} tiny kernels in a row, with the host's time.\n")
    print_row("Launched", "teletensor")
    names = "one by one", "as a graph"
    for name, microseconds in zip(names, _time_chain(runner, backend), strict=True):
        print_row(name, microseconds)


def _column(path: str) -> str:
    return f"  {path:<18}"


def _calls() -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each call's name, op, and arguments in PyTorch's order."""
    left, right = normal((2, workloads.MATMUL_SIDE, workloads.MATMUL_SIDE))
    yield "matmul", "matmul", {"input": left, "other": right}
    positions, width, heads, _ = workloads.TRANSFORMER
    linear = {"input": (positions, width), "weight": (4 * width, width), "bias": (4 * width,)}
    yield "linear", "linear", {name: normal(shape) for name, shape in linear.items()}
    heads_of = normal((3, 1, heads, positions, width // heads))
    attention = dict(zip(("query", "key", "value"), heads_of, strict=True))
    yield "attention", "scaled_dot_product_attention", attention
    for name, conv in workloads.CONVS.items():
        tensors = {"input": normal(conv.input), "kernel": normal(conv.kernel), "bias": None}
        yield name, "conv1d", tensors | conv.scalars()


def _time_paths(
    runner: Runner, peer: PyTorch, name: str, numbers: str, op: str, in_float32: dict[str, Any]
) -> float | None:
    """Print a row for each path, and return PyTorch's time over that of the path that serves."""
    (dtype, precision), theirs, ratios = _NUMBERS[numbers], None, {}
    arrays = {key: each for key, each in in_float32.items() if isinstance(each, np.ndarray)}
    arguments = in_float32 | {key: each.astype(dtype) for key, each in arrays.items()}
    if peer.modes:
        mode = Mode(dtype.name, precision != HIGHEST, cudnn_picks_fastest=True, precision=precision)
        call = functools.partial(in_pytorch, op, in_float32)
        timed = peer.timed_call(mode, call, tuple(arrays.values()))
        # The first call tries cuDNN's algorithms out.
        timed.seconds(1)
        theirs = gpu_microseconds(runner, timed)
    with runner.at_precision(precision):
        serving = runner.fast_path(op, **arguments) or PLAIN
        ours = TimedCall(runner.launcher(op, **arguments), runner.backend.synchronize)
        for path in (PLAIN, *runner.algorithms(op, dtype)):
            with runner.preferring(path):
                if path != (runner.fast_path(op, **arguments) or PLAIN):
                    continue
                ours.seconds(1)
                time = gpu_microseconds(runner, ours)
            ratios[path] = theirs and theirs / time
            print_row(
                name, numbers, _column(path + "*" * (path == serving)), time, theirs, ratios[path]
            )
    return ratios.get(serving)


def _time_chain(runner: Runner, backend: CudaBackend) -> list[float]:
    """With graphs turned off, the second time is that of plain launches too."""
    b = Builder(backend.target)
    for number in range(_CHAIN_LAUNCHES):
        source = View(float32, Layout((8,), (2,)), Buffer(number % 2))
        b.copy(View(float32, Layout((8,), (1,)), Buffer(1 - number % 2)), source)
    plan, storages = Plan(b.launches, 0), [backend.upload(np.zeros(16, float32)) for _ in range(2)]

    def timed(executable: Executable) -> TimedCall:
        return TimedCall(lambda: list(executable.run(storages, NEVER)), backend.synchronize)

    return median_microseconds(runner, [timed(backend.link_plain(plan)), timed(backend.link(plan))])
