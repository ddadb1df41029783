"""Many small ops: what each costs in a chain, and memory over a long loop."""

import contextlib
import itertools
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.distributed import rpc

import teletensor as tt
from harness import process_mib, race, table_head, table_row, verdict
from server import served

CHAIN_OPS = 100
LOOP_OPS = 100_000
_RPC_WORKER = "from small_ops import *; join_rpc(1, sys.argv[1]); rpc.shutdown()"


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


def cost_in_a_chain() -> None:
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


def level_memory() -> None:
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
