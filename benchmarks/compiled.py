"""`tt.compile` over loopback: small ops, a fused chain, a training step, and planning."""

import itertools
import runpy
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import teletensor as tt
from harness import race, table_head, table_row, verdict
from server import served
from teletensor._lazy.session import _put_graph
from teletensor_service.engine import Engine

WIDTH, HEADS, POSITIONS, VOCABULARY = 64, 4, 64, 256
QUEUED_CALLS = 50
OPS_PER_BLOCK = 14


def _decoder(ops: Any, tensor: Callable[[Any], Any], blocks: int) -> Callable[[Any, Any], Any]:
    """One token's step, in PyTorch or here: 14 ops for each block, and 4 around them."""
    rng = np.random.default_rng(0)

    def random(*shape: int) -> Any:
        return tensor(rng.standard_normal(shape, np.float32) / np.float32(shape[-1] ** 0.5))

    def by_head(x: Any) -> Any:
        return x.view(1, HEADS, -1).transpose(0, 1)

    sizes = [(WIDTH, WIDTH)] * 4 + [(4 * WIDTH, WIDTH), (WIDTH, 4 * WIDTH)]
    layers = [[(random(*size), random(size[0])) for size in sizes] for _ in range(blocks)]
    caches = [[random(HEADS, POSITIONS, WIDTH // HEADS) for _ in "kv"] for _ in range(blocks)]
    table, head, norm = random(VOCABULARY, WIDTH), random(VOCABULARY, WIDTH), [random(WIDTH)] * 2

    def step(token: Any, position: Any) -> Any:
        x = ops.embedding(token, table)
        for (query, key, value, out, widen, narrow), cache in zip(layers, caches, strict=True):
            normed = ops.layer_norm(x, (WIDTH,), *norm)
            for kept, weights in zip(cache, (key, value), strict=True):
                kept.index_copy_(1, position, by_head(ops.linear(normed, *weights)))
            mixed = ops.scaled_dot_product_attention(by_head(ops.linear(normed, *query)), *cache)
            x = x + ops.linear(mixed.view(1, WIDTH), *out)
            hidden = ops.gelu(ops.linear(ops.layer_norm(x, (WIDTH,), *norm), *widen))
            x = x + ops.linear(hidden, *narrow)
        return ops.linear(ops.layer_norm(x, (WIDTH,), *norm), head).argmax(-1)

    return step


def _decoding(step: Callable[[Any, Any], Any], tensor: Callable[[Any], Any]) -> Callable[[], int]:
    first, positions = tensor(np.array([1])), [*tensor(np.arange(QUEUED_CALLS)[:, None])]

    def decode() -> int:
        token = first
        for position in positions:
            token = step(token, position)
        return token.item()

    return decode


def decoder_step(engine: Engine) -> None:
    with served() as server, tt.connect(server.url) as client:
        theirs = _decoding(_decoder(torch.nn.functional, torch.tensor, 4), torch.tensor)
        runners = {
            "Compiled": _decoding(tt.compile(_decoder(tt, client.tensor, 4)), client.tensor),
            "Uncompiled": _decoding(_decoder(tt, client.tensor, 4), client.tensor),
            "PyTorch eager": torch.inference_mode()(theirs),
        }
        assert len({run() for run in runners.values()}) == 1
        seconds = race(runners)
    table_head(
        f"A 60-op decoder step of width {WIDTH}, {QUEUED_CALLS} calls queued", "", "µs a step"
    )
    for name, each in seconds.items():
        table_row(name, each / QUEUED_CALLS * 1e6)
    print()
    verdict("against PyTorch eager", seconds["PyTorch eager"] / seconds["Compiled"], least=3)


def _against_uncompiled(client: tt.Client, make: Callable[[], Any], title: str) -> float:
    """`make` gives a function of no arguments, on tensors of its own."""
    functions = {"Compiled": tt.compile(make()), "Uncompiled": make()}
    for _ in range(3):
        ours, expected = (function().numpy() for function in functions.values())
        np.testing.assert_allclose(ours, expected, 1e-4, 1e-5)
    seconds = race({name: lambda f=f: (f(), client.sync()) for name, f in functions.items()})
    table_row(title, seconds["Compiled"] * 1e3, seconds["Uncompiled"] * 1e3)
    return seconds["Uncompiled"] / seconds["Compiled"]


def _gated(client: tt.Client) -> Callable[[], tt.Tensor]:
    a, b, c = map(client.tensor, np.random.default_rng(0).standard_normal((3, 2**24), np.float32))
    return lambda: a.silu() * b + c


def _training(client: tt.Client) -> Callable[[], tt.Tensor]:
    """Three convolutions and a linear layer classify 16 signals of 8 channels, with AdamW."""
    rng = np.random.default_rng(0)
    shapes = (32, 8, 5), (32,), (32, 32, 3), (32,), (32, 32, 3), (32,), (10, 32), (10,)
    params = [client.tensor(0.1 * rng.standard_normal(s, np.float32)) for s in shapes]
    optimizer = tt.optim.AdamW([each.requires_grad_() for each in params])
    signals = client.tensor(rng.standard_normal((16, 8, 128), np.float32))
    labels = client.tensor(rng.integers(10, size=(16, 1)))

    def step() -> tt.Tensor:
        x = signals
        for weight, bias in zip(params[:6:2], params[1:6:2], strict=True):
            x = x.conv1d(weight, bias, padding="same").relu()
        loss = -x.mean(-1).linear(*params[6:]).log_softmax(1).gather(1, labels).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss

    return step


def against_uncompiled(engine: Engine) -> None:
    table_head("Compiled and uncompiled", "Work", "Compiled ms", "Uncompiled ms")
    with served() as server, tt.connect(server.url) as client:
        chain = _against_uncompiled(client, lambda: _gated(client), "silu(a) * b + c, 16M floats")
        step = _against_uncompiled(client, lambda: _training(client), "A conv net's training step")
    print()
    verdict("the fused chain", chain, least=2)
    verdict("the training step", step, least=1.5)


def classifier(engine: Engine) -> None:
    """The training step of examples/train_classifier.py, against the same modules in PyTorch."""
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "train_classifier.py"))
    batch, nn = example["pictures"](np.random.default_rng(0), example["BATCH"]), torch.nn
    blocks = [
        (nn.Conv2d(a, b, 3, padding=1, bias=False), nn.BatchNorm2d(b), nn.ReLU(), nn.MaxPool2d(2))
        for a, b in itertools.pairwise(example["CHANNELS"])
    ]
    head = nn.Linear(
        example["CHANNELS"][-1] * (example["SIDE"] // 4) ** 2, example["CLASSES"], False
    )
    model = nn.Sequential(*itertools.chain(*blocks), nn.Flatten(), nn.Dropout(0.25), head)
    optimizer, (x, labels) = torch.optim.Adam(model.parameters(), 3e-3), map(torch.tensor, batch)

    def theirs() -> float:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss.item()

    with served() as server, tt.connect(server.url) as client:
        step, resident = example["Classifier"](client).train_step, [*map(client.tensor, batch)]
        runners = {"ours": lambda: step(*resident).item(), "theirs": theirs}
        seconds = race(runners)
        assert all(run() < 0.1 for run in runners.values()), "both have learnt the batch"
    table_head("A conv classifier's training step", "Compiled ms", "PyTorch ms")
    table_row(seconds["ours"] * 1e3, seconds["theirs"] * 1e3)
    print()
    verdict("against PyTorch", seconds["theirs"] / seconds["ours"], least=1)


def planning(engine: Engine) -> None:
    table_head("The first call of a decoder", "Ops", "Tracing ms", "Checking ms", "Planning ms")
    planned = []
    with served() as server, tt.connect(server.url) as client:
        for ops in (1000, 10_000):
            step = _decoder(tt, client.tensor, -(-ops // OPS_PER_BLOCK))
            turns = [_first_call(client, step) for _ in range(6)][1:]
            table_row(
                ops, *(medians := [1e3 * statistics.median(e) for e in zip(*turns, strict=True)])
            )
            planned.append(medians[-1])
    print()
    verdict("ms to plan 1,000 ops", planned[0], most=50)
    verdict("times that for 10,000", planned[1] / planned[0], most=12)


def _first_call(client: tt.Client, step: Callable[[Any, Any], Any]) -> tuple[float, float, float]:
    """Seconds to trace, to send and check the graph, and for the first run beyond a later one."""
    compiled, zero, session = tt.compile(step), client.tensor([0]), client._state.session
    client.sync()
    tracing = _seconds(lambda: compiled(zero, zero))
    put = _put_graph(session.lease, session.queue.steps[-1].graph)
    checking, first = _seconds(lambda: client._state.block_on(put)), _seconds(client.sync)
    later = min(_seconds(lambda: (compiled(zero, zero), client.sync())) for _ in range(3))
    return tracing, checking, first - later


def _seconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start
