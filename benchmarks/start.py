"""How soon a server is ready, and the client imported."""

import subprocess
import sys
import tempfile

import numpy as np

from harness import table_head, table_row, verdict
from server import served


def start_times() -> None:
    print("\n## Start\n")
    with tempfile.TemporaryDirectory() as cache:
        with served("--cache-dir", cache) as server:
            verdict("seconds to ready, first start", server.seconds_to_ready, most=40)
        with served("--cache-dir", cache) as server:
            verdict("seconds to ready, later start", server.seconds_to_ready, most=2)


def _import_seconds(modules: str) -> float:
    program = (
        f"import time; t = time.perf_counter(); import {modules}; print(time.perf_counter() - t)"
    )
    return float(subprocess.check_output([sys.executable, "-c", program]))


def import_time() -> None:
    table_head("Importing, in a new process", "Modules", "ms")
    names = "teletensor", "numpy, httpx"
    turns = [[_import_seconds(each) for each in names] for _ in range(15)]
    ours, theirs = np.median(turns, axis=0) * 1e3
    table_row(names[0], ours)
    table_row(names[1], theirs)
    print()
    verdict("ratio", ours / theirs, most=2)
