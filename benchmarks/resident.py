"""Tensors that stay on the server: a chain of small ops, conv1d, memory, and the import."""

import contextlib
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import signal
from torch.distributed import rpc

import conv
import teletensor as tt
from harness import process_mib, race, table_head, table_row, verdict
from server import served
from teletensor_service.engine import Engine
from teletensor_service.selftest.workloads import CONVS, DENSE, Conv

CHAIN_OPS = 100
LOOP_OPS = 100_000
# Upsampling layers of vocoders and codecs.
TRANSPOSED = {
    "Piper, first": Conv((1, 256, 268), (256, 128, 16), 8, 4),
    "Piper, last": Conv((1, 64, 17152), (64, 32, 8), 4, 2),
    "Kokoro": Conv((1, 512, 200), (512, 256, 20), 10, 5),
    "EnCodec": Conv((1, 256, 600), (256, 128, 10), 5),
    "HiFi-GAN, last": Conv((1, 64, 12000), (64, 32, 4), 2, 1),
    "odd taps": Conv((1, 256, 600), (256, 128, 11), 5, 3),
}
_RPC_WORKER = "import sys, resident; resident.join_rpc(1, sys.argv[1]); resident.rpc.shutdown()"


def chain(x: Any, shift: float = 0.0) -> Any:
    for step in range(CHAIN_OPS):
        x = x.clamp(-9.0 + step / 16 - shift, 9.0 - step / 16)
    return x


def rpc_chain(x: rpc.RRef) -> torch.Tensor:
    """No call waits for the one before it, and the intermediate results stay on the worker."""
    for step in range(CHAIN_OPS):
        x = rpc.remote("1", clamp_remote, (x, -9.0 + step / 16, 9.0 - step / 16))
    return x.to_here()


def clamp_remote(x: rpc.RRef, low: float, high: float) -> torch.Tensor:
    return x.local_value().clamp(low, high)


def join_rpc(rank: int, meeting_file: str) -> None:
    warnings.filterwarnings("ignore", "You are using a Backend")
    os.environ.update(TP_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo")
    options = rpc.TensorPipeRpcBackendOptions(
        init_method=f"file://{meeting_file}", _transports=["uv"], _channels=["basic"]
    )
    rpc.init_rpc(str(rank), rank=rank, world_size=2, rpc_backend_options=options)


@contextlib.contextmanager
def rpc_worker() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", _RPC_WORKER, f"{folder}/meeting"]
        worker = subprocess.Popen(command, cwd=Path(__file__).parent)
        try:
            join_rpc(0, f"{folder}/meeting")
            yield
            rpc.shutdown()
        finally:
            worker.kill()
            worker.wait()


def small_ops(engine: Engine) -> None:
    values = np.random.default_rng(0).uniform(-9, 9, 16).astype(np.float32)
    local, shifts = torch.from_numpy(values), itertools.count(1e-7, 1e-7)
    with served() as server, tt.connect(server.url) as client, rpc_worker():
        ours, remote = client.tensor(values), rpc.remote("1", torch.clone, (local,))
        runners = {
            "teletensor": lambda: chain(ours).numpy(),
            "teletensor, with numbers that never repeat": lambda: chain(ours, next(shifts)).numpy(),
            "PyTorch in process": lambda: chain(local),
            "torch RPC": lambda: rpc_chain(remote),
        }
        for run in runners.values():
            np.testing.assert_allclose(run(), values.clip(-2.8125, 2.8125), atol=1e-6)
        assert client.stats.requests == 2
        micros = {name: seconds / CHAIN_OPS * 1e6 for name, seconds in race(runners).items()}
    table_head(f"A chain of {CHAIN_OPS} clamps of 16 floats, and a read", "Runner", "µs an op")
    for row in micros.items():
        table_row(*row)
    print()
    for name in list(micros)[:2]:
        verdict(f"µs an op, {name}", micros[name], most=40)


def _conv_row(engine: Engine, client: tt.Client, name: str, case: Conv) -> tuple[float, float]:
    x, w = conv.operands(case)
    input, kernel = client.tensor(x), client.tensor(w)

    def resident() -> None:
        input.conv1d(kernel, None, *case[2:])
        client.sync()

    runners = {"resident": resident, **conv.runners(engine, case, x, w)}
    conv.check(name, input.conv1d(kernel, None, *case[2:]).numpy(), runners)
    seconds = race(runners)
    peer = conv.fastest_peer(seconds)
    ratios = peer / seconds["resident"], peer / seconds["ours"]
    table_row(name, seconds["resident"] * 1e3, seconds["ours"] * 1e3, peer * 1e3, *ratios)
    return ratios


def conv1d(engine: Engine) -> None:
    columns = "Resident ms", "In process ms", "Fastest peer ms", "Ratio", "Ratio in process"
    table_head("conv1d on resident tensors, with its round trip", "Shape", *columns)
    with served() as server, tt.connect(server.url) as client:
        rows = {name: _conv_row(engine, client, name, case) for name, case in CONVS.items()}
    ratios = {name: row[0] for name, row in rows.items()}
    print()
    verdict("geometric mean", statistics.geometric_mean(ratios.values()), least=1.8)
    verdict("dense mean", statistics.geometric_mean(map(ratios.get, DENSE)), least=1.35)
    verdict("worst shape", min(ratios.values()), least=0.95)
    kept = statistics.geometric_mean(resident / ours for resident, ours in rows.values())
    verdict("share of the speed in process", kept, least=0.9)
    upsampling()


def _transposed_row(client: tt.Client, name: str, case: Conv) -> None:
    x, w = conv.operands(case)
    input, kernel, local = client.tensor(x), client.tensor(w), [*map(torch.from_numpy, (x, w))]
    options = {"stride": case.stride, "padding": case.padding}

    def resident() -> None:
        input.conv_transpose1d(kernel, **options)
        client.sync()

    runners = {"resident": resident, **conv.model_runners("ConvTranspose", case, x, w)}
    runners["torch"] = lambda: torch.conv_transpose1d(*local, **options)
    conv.check(name, input.conv_transpose1d(kernel, **options).numpy(), runners)
    seconds = race(runners)
    ours, peer = seconds["resident"], conv.fastest_peer(seconds)
    table_row(name, ours * 1e3, peer * 1e3, peer / ours)


def _resampling_row(client: tt.Client, up: int = 160, down: int = 441) -> None:
    """Polyphase resampling is a conv1d with a stride of `down` and a channel for each phase.

    conv_transpose1d would compute `down` times as many samples as are kept.
    """
    x, half = np.random.default_rng(0).standard_normal(1000 * down, np.float32), 10 * down
    taps = signal.firwin(2 * half + 1, 1 / down, window=("kaiser", 5)).astype(np.float32)
    left = half // up
    places = np.arange(up)[:, None] * down + half - np.arange(-left, down + left + 1) * up
    phases = np.where((places >= 0) & (places < taps.size), up * taps.take(places, mode="clip"), 0)
    input, kernel = client.tensor(x[None]), client.tensor(phases[:, None])

    def resampled() -> Any:
        return input.conv1d(kernel, None, down, [left, left + 1]).transpose(0, 1).flatten().numpy()

    runners = {"ours": resampled, "scipy": lambda: signal.resample_poly(x, up, down, window=taps)}
    np.testing.assert_allclose(resampled(), runners["scipy"](), atol=1e-5)
    ours, theirs = race(runners).values()
    title = f"Resampling by {up}/{down} through conv1d, beside SciPy"
    table_row(title, ours * 1e3, theirs * 1e3, theirs / ours)


def upsampling() -> None:
    columns = "Resident ms", "Fastest peer ms", "Ratio"
    table_head("conv_transpose1d and resampling, with the round trip", "Shape", *columns)
    with served() as server, tt.connect(server.url) as client:
        for name, case in TRANSPOSED.items():
            _transposed_row(client, name, case)
        _resampling_row(client)


def level_memory(engine: Engine) -> None:
    table_head("Memory in a loop with no read", "Ops", "Client MiB", "Server MiB")
    with served() as server, tt.connect(server.url) as client:
        x, sizes = client.zeros(1024), []
        for step in range(1, 3 * LOOP_OPS + 1):
            x = x.clamp(min=step)
            if step % LOOP_OPS == 0 or step == LOOP_OPS // 5:
                sizes.append((process_mib(os.getpid()), process_mib(server.pid)))
                table_row(step, *sizes[-1])
        assert x[0].item() == step
    print()
    for side, series in zip(("client", "server"), zip(*sizes, strict=True), strict=True):
        verdict(f"MiB of growth, {side}", series[-1] - series[0], most=5)


def _import_seconds(modules: str) -> float:
    program = (
        f"import time; t = time.perf_counter(); import {modules}; print(time.perf_counter() - t)"
    )
    return float(subprocess.check_output([sys.executable, "-c", program]))


def import_time(engine: Engine) -> None:
    table_head("Importing, in a new process", "Modules", "ms")
    names = "teletensor", "numpy, httpx"
    turns = [[_import_seconds(each) for each in names] for _ in range(15)]
    ours, theirs = np.median(turns, axis=0) * 1e3
    table_row(names[0], ours)
    table_row(names[1], theirs)
    print()
    verdict("ratio", ours / theirs, most=2)
