"""What the benchmarks share: a fair race, our engine in process, and reporting against targets."""

import math
import re
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from teletensor._arrays import to_view
from teletensor.spec.dtypes import Array
from teletensor.spec.layout import as_array
from teletensor.spec.ops import OPS
from teletensor_service.engine import Engine

ROUNDS = 9
# Long enough for the threads of the runner before to stop spinning.
PAUSE_SECONDS = 0.1
TURN_SECONDS = 0.05


def race(runners: Mapping[str, Callable[[], object]], rounds: int = ROUNDS) -> dict[str, float]:
    """Each runner's median seconds. They take turns, each after a pause and an untimed call."""
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(rounds):
        for name, run in runners.items():
            time.sleep(PAUSE_SECONDS)
            run()
            turn: list[float] = []
            while len(turn) < 3 or sum(turn) < TURN_SECONDS:
                start = time.perf_counter()
                run()
                turn.append(time.perf_counter() - start)
            times[name].append(statistics.median(turn))
    return {name: statistics.median(turns) for name, turns in times.items()}


def runner(
    engine: Engine, op: str, tensors: Mapping[str, Array], **scalars: Any
) -> Callable[[], Array]:
    """A call as the server makes it once the body is decoded: checks, allocation and kernel."""
    request = {**{name: to_view(array) for name, array in tensors.items()}, **scalars}
    return lambda: as_array(engine.call(OPS[op], request)[0])


def process_mib(pid: int, field: str = "VmRSS") -> float:
    """A size from Linux's /proc/PID/status; VmHWM is the peak."""
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def verdict(what: str, value: float, *, least: float = -math.inf, most: float = math.inf) -> None:
    target = f"at least {least}" if most == math.inf else f"at most {most}"
    print(f"{what}: {value:.2f} ({target}: {'met' if least <= value <= most else 'MISSED'})")


def table_row(*cells: object) -> None:
    print("| " + " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells) + " |")


def table_head(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    table_row(*columns)
    print("|---" * len(columns) + "|")
