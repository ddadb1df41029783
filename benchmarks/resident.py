"""conv1d and its kin on tensors that stay on the server, with the round trip."""

import statistics
from typing import Any

import numpy as np
import torch
from scipy import signal

import conv
import teletensor as tt
from harness import race, table_head, table_row, verdict
from server import served
from teletensor_service.engine import Engine
from teletensor_service.selftest.workloads import CONVS, DENSE, Conv

# Upsampling layers of vocoders and codecs.
TRANSPOSED = {
    "Piper, first": Conv((1, 256, 268), (256, 128, 16), 8, 4),
    "Piper, last": Conv((1, 64, 17152), (64, 32, 8), 4, 2),
    "Kokoro": Conv((1, 512, 200), (512, 256, 20), 10, 5),
    "EnCodec": Conv((1, 256, 600), (256, 128, 10), 5),
    "HiFi-GAN, last": Conv((1, 64, 12000), (64, 32, 4), 2, 1),
    "odd taps": Conv((1, 256, 600), (256, 128, 11), 5, 3),
}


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
