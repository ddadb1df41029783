"""Starts the server and the clients, kills clients at random, and judges what is left."""

import argparse
import itertools
import multiprocessing
import os
import random
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import httpx

from support.servers import Server

from .changes import KEYS, Operator, write_keys
from .visitor import CANCELLED, CHECKED, COUNTS, REFUSED, REQUESTS, UNEXPECTED, WRONG, Visitor

MIB = 2**20
# A killed client's session lasts this long.
_LEASE_SECONDS = 20
_GAUGES = ("sessions", "tensors", "memory_used_bytes", "queue_depth")
# What the allocator and the pool of buffers may differ by, between two stretches of the same load.
_MOST_GROWTH_BYTES = 32 * MIB
_REPORTS = 10


def _gauges(http: httpx.Client) -> dict[str, int]:
    text = http.get("/metrics").raise_for_status().text
    found = (re.search(rf"^teletensor_{name}\S* (\S+)$", text, re.MULTILINE) for name in _GAUGES)
    return {name: int(float(each[1])) for name, each in zip(_GAUGES, found, strict=True)}


def _open_files(server: Server) -> int:
    return len(os.listdir(f"/proc/{server.process.pid}/fd"))


def _load(server: Server, http: httpx.Client, options: Any) -> tuple[list[int], list[int]]:
    """The clients' counts, and the server's RSS after each second."""
    context, rng = multiprocessing.get_context("fork"), random.Random(options.seed)
    seeds, keys = itertools.count(options.seed), list(KEYS.values())
    # A lock would stay held by a client that is killed, so each has counts of its own.
    counts = [context.RawArray("q", COUNTS) for _ in range(options.clients)]

    def start(slot: int) -> Any:
        who = keys[slot % len(keys)], f"set{slot // len(keys)}", next(seeds), counts[slot]
        process = context.Process(target=lambda: Visitor(server.url, *who).run(options.pause))
        process.start()
        return process

    def stop(slot: int) -> None:
        counts[slot][UNEXPECTED] += not clients[slot].is_alive()
        clients[slot].kill()
        clients[slot].join()

    clients = [start(slot) for slot in range(options.clients)]
    sizes, began = [], time.monotonic()
    try:
        for second in range(1, options.seconds + 1):
            time.sleep(max(began + second - time.monotonic(), 0))
            stop(slot := rng.randrange(options.clients))
            clients[slot] = start(slot)
            sizes.append(server.memory("VmRSS"))
            if not second % max(options.seconds // _REPORTS, 1):
                requests = sum(each[REQUESTS] for each in counts)
                state = f"{requests:,} requests, RSS {sizes[-1] // MIB} MiB, {_gauges(http)}"
                print(f"{second:4} s: {state}", flush=True)
    finally:
        for slot in range(options.clients):
            stop(slot)
    return [sum(column) for column in zip(*counts, strict=True)], sizes


def _soak(server: Server, http: httpx.Client, data: Path, options: Any) -> list[str]:
    """What went wrong."""
    _gauges(http)
    files_before = _open_files(server)
    print(f"   0 s: RSS {server.memory('VmRSS') // MIB} MiB", flush=True)
    operator = Operator(server, data / "keys")
    changing = multiprocessing.get_context("fork").Process(
        target=operator.run, args=[options.seconds]
    )
    changing.start()
    totals, sizes = _load(server, http, options)
    changing.join()
    print(
        f"{totals[REQUESTS]:,} requests, {len(sizes)} clients killed, {totals[CHECKED]:,} results "
        f"checked, {totals[REFUSED]:,} errors as expected, {totals[CANCELLED]:,} batches "
        f"cancelled, {totals[WRONG]} wrong answers, {totals[UNEXPECTED]} unexpected errors"
    )
    # The first quarter is for the pools and caches to fill.
    quarter = len(sizes) // 4
    early, late = (statistics.median(sizes[n * quarter : (n + 1) * quarter]) for n in (1, 3))
    print(f"Median RSS: {early / MIB:.0f} MiB in the 2nd quarter, {late / MIB:.0f} MiB in the 4th")
    deadline = time.monotonic() + 4 * _LEASE_SECONDS
    while any((left := _gauges(http)).values()) and time.monotonic() < deadline:
        time.sleep(1)
    # A loaded set or model keeps its snapshot open.
    sets, uploads = [*data.rglob("*.safetensors")], [*data.rglob(".upload-*")]
    left |= {"uploads": len(uploads)}
    left |= {"open_files": max(_open_files(server) - files_before - len(sets), 0)}
    print(f"Once the leases ran out: RSS {server.memory('VmRSS') // MIB} MiB, {left}")
    faults = {
        "wrong answers": totals[WRONG],
        "unexpected errors": totals[UNEXPECTED],
        "a push or a reload of the keys failed": changing.exitcode,
        "no batch was cancelled": not totals[CANCELLED],
        "no result was checked": not totals[CHECKED],
        "the server's memory grew": late - early > _MOST_GROWTH_BYTES,
        "something did not return to zero": any(left.values()),
        f"the server logged a failure:\n{server.output()}": "Traceback" in server.output(),
    }
    return [fault for fault, is_found in faults.items() if is_found]


def main() -> int:
    parser = argparse.ArgumentParser(prog="make soak", description=__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--pause", type=float, default=0.1, help="mean seconds between two acts")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    flags = ["--device=cpu", "--host=127.0.0.1", f"--lease-seconds={_LEASE_SECONDS}"]
    flags += "--cache-dir", str(Path(__file__).parents[2] / ".cache" / "kernels")
    with tempfile.TemporaryDirectory() as data:
        write_keys(key_file := Path(data, "keys"))
        with (
            Server(*flags, "--data-dir", data, "--api-key-file", key_file) as server,
            server.http(headers={"authorization": f"Bearer {KEYS['owner0']}"}) as http,
        ):
            faults = _soak(server, http, Path(data), options)
    print(f"FAILED: {'; '.join(faults)}" if faults else "Passed.")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
