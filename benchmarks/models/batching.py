"""`max_batch`: many clients that each send one row, against one client that sends them all."""

import asyncio
import tempfile
import time

import numpy as np

import teletensor as tt
from harness import race, table_head, table_row, verdict
from server import served

from . import files
from .cases import minilm_tokens

CLIENTS, TOKENS = 16, 16
ROUNDS, SECONDS = 9, 0.7


async def _rows_a_second(url: str, name: str, clients: int, rows: int) -> float:
    """Each client has a connection of its own, and calls again as soon as it has its reply."""
    inputs, calls = minilm_tokens(rows, TOKENS), 0

    async def keep_calling(model) -> None:
        nonlocal calls
        while time.perf_counter() < start + SECONDS:
            await model(**inputs)
            calls += 1

    connected = [await tt.connect_async(url) for _ in range(clients)]
    models = [await each.models.open(name) for each in connected]
    start = time.perf_counter()
    await asyncio.gather(*map(keep_calling, models))
    rate = calls * rows / (time.perf_counter() - start)
    for each in connected:
        await each.close()
    return rate


def joined_calls() -> None:
    loads = {
        f"One client, {CLIENTS} x {TOKENS}": ("plain", 1, CLIENTS),
        f"{CLIENTS} clients, 1 x {TOKENS}": ("plain", CLIENTS, 1),
        f"The same, with max_batch={CLIENTS}": ("joined", CLIENTS, 1),
    }
    with (
        tempfile.TemporaryDirectory() as data,
        served("--device", "cpu", "--data-dir", data) as server,
        tt.connect(server.url) as client,
    ):
        plain = client.models.push("plain", files.minilm())
        joined = client.models.push("joined", files.minilm(), max_batch=CLIENTS)
        rounds = [
            [asyncio.run(_rows_a_second(server.url, *load)) for load in loads.values()]
            for _ in range(1 + ROUNDS)
        ]
        row = minilm_tokens(1, TOKENS)
        alone = race({"plain": lambda: plain(**row), "joined": lambda: joined(**row)})
    # The first round packs the weights, and plans most numbers of rows.
    rates = np.array(rounds[1:])
    shares = np.median(rates / rates[:, :1], axis=0)
    table_head("MiniLM from many clients", "Load", "Rows a second", "Share of the first")
    for cells in zip(loads, np.median(rates, axis=0), shares, strict=True):
        table_row(*cells)
    print()
    verdict("share of one large call's rate, with max_batch", shares[2], least=0.8)
    verdict(
        "one client's time with max_batch over without", alone["joined"] / alone["plain"], most=1.03
    )
