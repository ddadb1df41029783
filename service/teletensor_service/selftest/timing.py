"""Times for float32 ops on resident operands. Each result is checked first."""

import functools
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import click
import numpy as np

from teletensor.spec.dtypes import Array, float32

from ..backends.cuda import CudaBackend
from . import workloads
from .cases.case import widened
from .cases.conv import plain_conv1d
from .cases.matmul import plain_attention
from .cases.normalize import plain_layer_norm, plain_softmax
from .checks import too_far
from .runner import Runner

ROUNDS = 7
TURN_SECONDS = 0.05
# Long enough for the threads of the contender before to stop spinning.
_PAUSE_SECONDS = 0.05
# Few enough for the host to queue them all while the GPU is held up.
_MOST_QUEUED_CALLS = 20


class _Mode(NamedTuple):
    """A way to run PyTorch on a GPU. Its matrix products use no TF32 in any, as is its default."""

    dtype: str
    cudnn_allows_tf32: bool
    cudnn_picks_fastest: bool


_GPU_MODES = {
    "TF32 off": _Mode("float32", cudnn_allows_tf32=False, cudnn_picks_fastest=True),
    "defaults": _Mode("float32", cudnn_allows_tf32=True, cudnn_picks_fastest=False),
    "float16": _Mode("float16", cudnn_allows_tf32=True, cudnn_picks_fastest=True),
}


class Contender(NamedTuple):
    start: Callable[[], object]
    wait: Callable[[], object]
    # Sets the global flags that it runs under, outside the timed calls.
    set_up: Callable[[], object] = lambda: None

    def seconds(self, calls: int) -> float:
        """For each of some calls in a row, which a GPU works on while the next are queued."""
        self.set_up()
        began = time.perf_counter()
        for _ in range(calls):
            self.start()
        self.wait()
        return (time.perf_counter() - began) / calls


def _race(runner: Runner, contenders: list[Contender]) -> list[float]:
    """Each one's median microseconds."""
    # A first call may compile, or try algorithms out.
    calls = [1 + int(TURN_SECONDS / min(each.seconds(1), each.seconds(3))) for each in contenders]
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(ROUNDS):
        for each, count, taken in zip(contenders, calls, times, strict=True):
            if runner.backend.is_host:
                time.sleep(_PAUSE_SECONDS)
            each.seconds(1)
            taken.append(each.seconds(count) * 1e6)
    return [statistics.median(each) for each in times]


def _on_gpu(runner: Runner, contender: Contender) -> float:
    """The median microseconds of the GPU alone."""
    assert isinstance(runner.backend, CudaBackend)
    calls = min(1 + int(TURN_SECONDS / ROUNDS / contender.seconds(1)), _MOST_QUEUED_CALLS)

    def queue() -> None:
        for _ in range(calls):
            contender.start()

    times = [runner.backend.device_seconds(queue) for _ in range(ROUNDS)]
    contender.wait()
    return statistics.median(times) / calls * 1e6


class _Times(NamedTuple):
    ours: float
    # By PyTorch's mode.
    theirs: dict[str, float]

    def cells(self, mode: str) -> tuple[float | None, ...]:
        theirs = self.theirs.get(mode)
        return self.ours, theirs, theirs and theirs / self.ours


def _compare(runner: Runner, ours: Contender, theirs: dict[str, Contender]) -> list[_Times]:
    """With each side's Python, and then on a GPU without it."""
    contenders = [ours, *theirs.values()]
    measured = [_race(runner, contenders)]
    if not runner.backend.is_host:
        measured.append([_on_gpu(runner, each) for each in contenders])
    return [_Times(first, dict(zip(theirs, rest, strict=True))) for first, *rest in measured]


def _print_result(name: str, times: list[_Times], *more: str | float) -> None:
    """One row for each of PyTorch's modes."""
    for mode in times[0].theirs or [""]:
        cells = [cell for each in times for cell in each.cells(mode)]
        _row(name, *([mode] if mode else []), *cells, *more)
        more = ()


class _PyTorch:
    def __init__(self, device: str) -> None:
        self._device = device
        # On the CPU there is one, with no name.
        self.modes: list[str] = []
        try:
            import torch
        except ImportError:
            self.note = "PyTorch is not installed."
            return
        if device != "cpu" and not torch.cuda.is_available():
            self.note = f"PyTorch {torch.__version__} cannot use CUDA."
            return
        self._torch, self.note = torch, f"Beside PyTorch {torch.__version__}."
        self.modes = [""] if device == "cpu" else [*_GPU_MODES]
        if device != "cpu":
            self.note += f" It has cuDNN {torch.backends.cudnn.version()}, and a row for each mode."

    def contenders(self, call: Callable[..., object], *arrays: Array) -> dict[str, Contender]:
        """Of `call(torch, *tensors)`, by mode. The tensors keep the arrays' strides."""
        return {name: self._contender(_GPU_MODES.get(name), call, arrays) for name in self.modes}

    def _contender(
        self, mode: _Mode | None, call: Callable[..., object], arrays: tuple[Array, ...]
    ) -> Contender:
        torch = self._torch
        tensors = [torch.from_numpy(each).to(self._device) for each in arrays]
        if mode is None:
            return Contender(lambda: call(torch, *tensors), wait=lambda: None)
        dtype = getattr(torch, mode.dtype)
        tensors = [each.to(dtype) if each.is_floating_point() else each for each in tensors]

        def set_up() -> None:
            torch.backends.cudnn.allow_tf32 = mode.cudnn_allows_tf32
            torch.backends.cudnn.benchmark = mode.cudnn_picks_fastest

        wait = functools.partial(torch.cuda.synchronize, self._device)
        return Contender(lambda: call(torch, *tensors), wait, set_up)


def _heading(runner: Runner, peer: _PyTorch, name: str, *more: str) -> None:
    mode = ("Mode",) if any(peer.modes) else ()
    on_gpu = () if runner.backend.is_host else ("On the GPU", "PyTorch", "Ratio")
    _row(name, *mode, "teletensor", "PyTorch", "Ratio", *on_gpu, *more)


def _ours(runner: Runner, name: str, op: str, exact: Array, **arguments: Any) -> Contender:
    if problem := too_far(runner.run(op, **arguments), exact):
        raise click.ClickException(f"{name}: {problem}")
    prepare = runner.prepare(op, **arguments)
    return Contender(lambda: runner.engine.launch(prepare()), runner.backend.synchronize)


def _row(name: str, *cells: str | float | None) -> None:
    texts = ("-" if c is None else f"{c:.2f}" if isinstance(c, float) else c for c in cells)
    click.echo(f"{name:<16}" + "".join(f"{text:>12}" for text in texts))


def _normal(shape: tuple[int, ...]) -> Array:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def _time_conv(runner: Runner, peer: _PyTorch, name: str, conv: workloads.Conv) -> list[_Times]:
    x, w = _normal(conv.input), _normal(conv.kernel)
    exact = plain_conv1d(x.astype(np.float64), w.astype(np.float64), conv)
    ours, theirs = _ours(runner, name, "conv1d", exact, input=x, kernel=w, **conv.scalars()), {}
    if not (runner.backend.is_host and conv.is_slow_in_pytorch()):
        theirs = peer.contenders(lambda torch, x, w: torch.conv1d(x, w, None, *conv[2:]), x, w)
    times, fastest = _compare(runner, ours, theirs), []
    for algorithm in runner.algorithms("conv1d", float32):
        with runner.preferring("conv1d", float32, algorithm):
            if ours.seconds(2) * 1e6 < 10 * times[0].ours:
                fastest.append((_on_gpu(runner, ours), algorithm))
    best = "  {1}, {0:.2f}".format(*min(fastest)) if fastest else ""
    _print_result(name, times, 2 * exact.size * w[0].size / times[-1].ours / 1e3, best)
    return times


def _time_memory_bound(runner: Runner, peer: _PyTorch) -> None:
    square, table = _normal(workloads.SQUARE), _normal(workloads.TABLE)
    heads = _normal(workloads.HEADS).transpose(0, 2, 1, 3)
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
        ours = _ours(runner, name, op, exact, **arguments)
        times = _compare(runner, ours, peer.contenders(call, *arrays))
        plain = _compare(runner, _ours(runner, name, "copy", exact, input=exact.copy()), {})
        _print_result(name, times, f"{plain[-1].ours / times[-1].ours:.0%}")


def _transformer_cases() -> Iterator[tuple[str, str, dict[str, Any], Array]]:
    """Each one's arguments are in PyTorch's order."""
    positions, width, heads, vocabulary = workloads.TRANSFORMER
    x, (weight, bias) = _normal((positions, width)), _normal((2, width))
    up, table = _normal((4 * width, width)), _normal((vocabulary, width))
    linear = {"input": x, "weight": up, "bias": _normal((4 * width,))}
    yield "linear", "linear", linear, widened(x) @ up.T + linear["bias"]
    yield "linear, one row", "linear", {"input": x[:1], "weight": table}, widened(x[:1]) @ table.T
    query, key, value = _normal((3, 1, positions, heads, width // heads)).transpose(0, 1, 3, 2, 4)
    for name, asking in (("attention", query), ("one query", query[:, :, :1])):
        operands = {"query": asking, "key": key, "value": value}
        exact = plain_attention(widened(asking), widened(key), widened(value))
        yield name, "scaled_dot_product_attention", operands, exact
    scores = _normal((heads, positions, positions))
    yield "softmax", "softmax", {"input": scores, "dim": -1}, plain_softmax(widened(scores), -1)
    norm = {"input": x, "normalized_shape": [width], "weight": weight, "bias": bias}
    yield "layer_norm", "layer_norm", norm, plain_layer_norm(widened(x), weight, bias)
    yield "add", "add", {"input": x, "other": -2 * x}, -x


def _in_pytorch(op: str, arguments: dict[str, Any], torch: Any, *tensors: object) -> object:
    function = torch.add if op == "add" else getattr(torch.nn.functional, op)
    left = iter(tensors)
    return function(*(next(left) if type(v) is np.ndarray else v for v in arguments.values()))


def _time_transformer(runner: Runner, peer: _PyTorch) -> None:
    for name, op, arguments, exact in _transformer_cases():
        arrays = [each for each in arguments.values() if isinstance(each, np.ndarray)]
        theirs = peer.contenders(functools.partial(_in_pytorch, op, arguments), *arrays)
        _print_result(name, _compare(runner, _ours(runner, name, op, exact, **arguments), theirs))


def print_times(runner: Runner) -> None:
    peer = _PyTorch(runner.backend.device)
    click.echo(f"\nOur float32, in microseconds. {peer.note} Ratio is PyTorch's time over ours.\n")
    has_choices = runner.algorithms("conv1d", float32)
    _heading(runner, peer, "conv1d", "GFLOP/s", "  Fastest algorithm" * bool(has_choices))
    rows = [_time_conv(runner, peer, name, conv) for name, conv in workloads.CONVS.items()]
    for mode in peer.modes:
        cells: list[str | float] = [mode] if mode else []
        for column in zip(*rows, strict=True):
            ratios = [each.theirs[mode] / each.ours for each in column if each.theirs]
            cells += ["", "", statistics.geometric_mean(ratios)]
        _row("geometric mean", *cells)
    click.echo()
    _heading(runner, peer, "Memory-bound", "Of a copy")
    _time_memory_bound(runner, peer)
    click.echo()
    _heading(runner, peer, "Whisper-tiny")
    _time_transformer(runner, peer)
