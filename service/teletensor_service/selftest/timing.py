"""Times for float32 ops on resident operands. Each result is checked first."""

import functools
import statistics
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import click
import numpy as np

from teletensor.spec.dtypes import Array, float32

from ..backends.cuda import CudaBackend
from . import workloads
from .checks import too_far
from .measuring import TimedCall, gpu_microseconds, median_microseconds, normal, print_row
from .path_times import print_path_times
from .pytorch import PyTorch, in_pytorch
from .runner import Runner
from .samples.attention import plain_attention
from .samples.compare import widened
from .samples.conv import plain_conv1d
from .samples.normalize import plain_layer_norm, plain_softmax


class _Times(NamedTuple):
    ours: float
    # PyTorch has a time for each of its modes.
    theirs: dict[str, float]

    def cells(self, mode: str) -> tuple[float | None, ...]:
        theirs = self.theirs.get(mode)
        return self.ours, theirs, theirs and theirs / self.ours


def _compare(runner: Runner, ours: TimedCall, theirs: dict[str, TimedCall]) -> list[_Times]:
    """The times with each side's Python, and on a GPU also those without it."""
    timed_calls = [ours, *theirs.values()]
    measured = [median_microseconds(runner, timed_calls)]
    if isinstance(runner.backend, CudaBackend):
        measured.append([gpu_microseconds(runner, each) for each in timed_calls])
    return [_Times(first, dict(zip(theirs, rest, strict=True))) for first, *rest in measured]


def _print_result(name: str, times: list[_Times], *more: str | float) -> None:
    """Print a row for each of PyTorch's modes."""
    for mode in times[0].theirs or [""]:
        cells = [cell for each in times for cell in each.cells(mode)]
        print_row(name, *([mode] if mode else []), *cells, *more)
        more = ()


def _print_heading(runner: Runner, peer: PyTorch, name: str, *more: str) -> None:
    mode = ("Mode",) if any(peer.modes) else ()
    on_gpu = ("On the GPU", "PyTorch", "Ratio") if isinstance(runner.backend, CudaBackend) else ()
    print_row(name, *mode, "teletensor", "PyTorch", "Ratio", *on_gpu, *more)


def _checked_call(runner: Runner, name: str, op: str, exact: Array, **arguments: Any) -> TimedCall:
    if problem := too_far(runner.run(op, **arguments), exact):
        raise click.ClickException(f"{name}: {problem}")
    return TimedCall(runner.launcher(op, **arguments), runner.backend.synchronize)


def _time_conv(runner: Runner, peer: PyTorch, name: str, conv: workloads.Conv) -> list[_Times]:
    x, w = normal(conv.input), normal(conv.kernel)
    exact = plain_conv1d(x.astype(np.float64), w.astype(np.float64), None, *conv[2:])
    ours, theirs = (
        _checked_call(runner, name, "conv1d", exact, input=x, kernel=w, **conv.scalars()),
        {},
    )
    if not (runner.backend.is_host and conv.is_slow_in_pytorch()):
        theirs = peer.timed_calls(lambda torch, x, w: torch.conv1d(x, w, None, *conv[2:]), x, w)
    times, fastest = _compare(runner, ours, theirs), []
    for algorithm in runner.algorithms("conv1d", float32):
        with runner.preferring(algorithm):
            if ours.seconds(2) * 1e6 < 10 * times[0].ours:
                fastest.append((gpu_microseconds(runner, ours), algorithm))
    best = "  {1}, {0:.2f}".format(*min(fastest)) if fastest else ""
    _print_result(name, times, 2 * exact.size * w[0].size / times[-1].ours / 1e3, best)
    return times


def _time_memory_bound(runner: Runner, peer: PyTorch) -> None:
    square, table = normal(workloads.SQUARE), normal(workloads.TABLE)
    heads = normal(workloads.HEADS).transpose(0, 2, 1, 3)
    ids = np.random.default_rng(0).integers(len(table), size=workloads.IDS)
    cases: dict[str, tuple[str, dict[str, Any], Array, Callable[..., object]]] = {
        "clamp": (
            "clamp",
            {"input": square, "min": -1.0, "max": 1.0},
            square.clip(-1, 1),
            lambda torch, x: x.clamp(-1.0, 1.0),
        ),
        "transposed copy": ("copy", {"input": square.T}, square.T, lambda torch, x: x.contiguous()),
        "permuted copy": ("copy", {"input": heads}, heads, lambda torch, x: x.contiguous()),
        "embedding": (
            "embedding",
            {"ids": ids, "table": table},
            table[ids],
            lambda torch, ids, table: torch.embedding(table, ids),
        ),
    }
    for name, (op, arguments, exact, call) in cases.items():
        arrays = [each for each in arguments.values() if isinstance(each, np.ndarray)]
        ours = _checked_call(runner, name, op, exact, **arguments)
        times = _compare(runner, ours, peer.timed_calls(call, *arrays))
        plain = _compare(runner, _checked_call(runner, name, "copy", exact, input=exact.copy()), {})
        _print_result(name, times, f"{plain[-1].ours / times[-1].ours:.0%}")


def _transformer_cases() -> Iterator[tuple[str, str, dict[str, Any], Array]]:
    """Each row's name, op, arguments in PyTorch's order, and exact result."""
    positions, width, heads, vocabulary = workloads.TRANSFORMER
    x, (weight, bias) = normal((positions, width)), normal((2, width))
    up, table = normal((4 * width, width)), normal((vocabulary, width))
    linear = {"input": x, "weight": up, "bias": normal((4 * width,))}
    yield "linear", "linear", linear, widened(x) @ up.T + linear["bias"]
    yield "linear, one row", "linear", {"input": x[:1], "weight": table}, widened(x[:1]) @ table.T
    query, key, value = normal((3, 1, positions, heads, width // heads)).transpose(0, 1, 3, 2, 4)
    for name, asking in (("attention", query), ("one query", query[:, :, :1])):
        operands = {"query": asking, "key": key, "value": value}
        exact = plain_attention(widened(asking), widened(key), widened(value))
        yield name, "scaled_dot_product_attention", operands, exact
    scores = normal((heads, positions, positions))
    yield "softmax", "softmax", {"input": scores, "dim": -1}, plain_softmax(widened(scores), -1)
    norm = {"input": x, "normalized_shape": [width], "weight": weight, "bias": bias}
    yield "layer_norm", "layer_norm", norm, plain_layer_norm(widened(x), [width], weight, bias)
    yield "add", "add", {"input": x, "other": -2 * x}, -x


def _time_transformer(runner: Runner, peer: PyTorch) -> None:
    for name, op, arguments, exact in _transformer_cases():
        arrays = [each for each in arguments.values() if isinstance(each, np.ndarray)]
        theirs = peer.timed_calls(functools.partial(in_pytorch, op, arguments), *arrays)
        _print_result(
            name, _compare(runner, _checked_call(runner, name, op, exact, **arguments), theirs)
        )


def print_times(runner: Runner) -> None:
    peer = PyTorch(runner.backend)
    click.echo(f"\nOur float32, in microseconds. {peer.note} Ratio is PyTorch's time over ours.\n")
    has_choices = runner.algorithms("conv1d", float32)
    _print_heading(runner, peer, "conv1d", "GFLOP/s", "  Fastest algorithm" * bool(has_choices))
    rows = [_time_conv(runner, peer, name, conv) for name, conv in workloads.CONVS.items()]
    for mode in peer.modes:
        cells: list[str | float] = [mode] if mode else []
        for column in zip(*rows, strict=True):
            ratios = [each.theirs[mode] / each.ours for each in column if each.theirs]
            cells += ["", "", statistics.geometric_mean(ratios)]
        print_row("geometric mean", *cells)
    click.echo()
    _print_heading(runner, peer, "Memory-bound", "Of a copy")
    _time_memory_bound(runner, peer)
    click.echo()
    _print_heading(runner, peer, "Whisper-tiny")
    _time_transformer(runner, peer)
    if isinstance(runner.backend, CudaBackend):
        print_path_times(runner, runner.backend, peer)
