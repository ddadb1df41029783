"""The figures and their goals, as Markdown tables."""

from collections.abc import Mapping

from harness import table_head, table_row

from .crowd import CLIENTS, Rate
from .peak import Peak
from .race import Timing
from .workloads import TITLES

OURS = "teletensor"
KEYED = "with keys and metrics"
TRITON = "Triton, tritonclient"
LEAN_TRITON = "Triton, http.client"
RPC = "torch RPC"
ECHO = "TCP echo"
JSON = "JSON with base64"
MSGPACK = "msgpack"
CROWD = f"tiny, from {CLIENTS} processes"

Timings = Mapping[str, Mapping[str, Timing]]

_OVER_TRITON = {"tiny": 1.6, "async": 1.25, "conv": 1.75, "embedding": 1.25, "bulk": 3}
_KEPT_WITH_KEYS = 0.9


def fastest(timings: Mapping[str, Timing], peer: str) -> float:
    """Of the settings that a peer was raced with, the best counts."""
    return min(timing.median for name, timing in timings.items() if name.startswith(peer))


def highest(rates: Mapping[str, Rate], peer: str) -> float:
    return max(rate.per_second for name, rate in rates.items() if name.startswith(peer))


def round_trips(timings: Timings) -> None:
    names = dict.fromkeys(name for row in timings.values() for name in row)
    columns = [name for name in names if name not in (JSON, MSGPACK)]
    table_head("Round trips, median ms", "Workload", *columns)
    for workload, row in timings.items():
        medians = (row[name].median if name in row else "-" for name in columns)
        table_row(f"{workload}: {TITLES[workload]}", *medians)
        if workload in ("tiny", "async"):
            table_row(
                f"{workload}, p99", *(row[name].p99 if name in row else "-" for name in columns)
            )
    if "bulk" in timings:
        table_head("Encodings on bulk, over one lean socket", "Encoding", "Median ms")
        for name in (MSGPACK, JSON):
            table_row(name, timings["bulk"][name].median)


def throughput(rates: Mapping[str, Rate]) -> None:
    table_head(CROWD.capitalize(), "Server", "Requests/s", "Errors")
    for name, rate in rates.items():
        table_row(name, round(rate.per_second), rate.errors)


def memory(peak: Peak) -> None:
    table_head("The server's memory on bulk, MiB", "Idle", "Peak", "Input plus output")
    table_row(*map(round, peak))


def goals(timings: Timings, rates: Mapping[str, Rate], peak: Peak | None) -> None:
    table_head("Goals", "Workload", "Measure", "Value", "Goal", "Verdict")
    for workload, row in timings.items():
        _round_trip_goals(workload, row)
    if rates:
        ours = rates[OURS].per_second
        _at_least(CROWD, "requests/s over Triton's best", ours / highest(rates, TRITON), 1)
        errors = sum(rate.errors for name, rate in rates.items() if name in (OURS, KEYED))
        _at_most(CROWD, "our errors", errors, 0)
        _at_least(CROWD, f"speed kept {KEYED}", rates[KEYED].per_second / ours, _KEPT_WITH_KEYS)
    if peak:
        growth = (peak.peak - peak.idle) / peak.tensors
        _at_most("bulk", "peak memory above idle, over input plus output", growth, 1.25)


def _round_trip_goals(workload: str, row: Mapping[str, Timing]) -> None:
    ours = row[OURS].median
    _at_least(workload, f"speed over {TRITON}", row[TRITON].median / ours, _OVER_TRITON[workload])
    if workload == "async":
        return
    if workload != "tiny":
        ratio = fastest(row, RPC) / ours
        _goal(workload, f"speed over {RPC}'s best", ratio, "above 1", ratio > 1)
    if workload == "bulk":
        _at_most(workload, f"time over the {ECHO}'s", ours / row[ECHO].median, 2)
        _at_most(workload, "JSON's time over msgpack's", row[JSON].median / row[MSGPACK].median, 4)
    _at_least(workload, f"speed kept {KEYED}", ours / row[KEYED].median, _KEPT_WITH_KEYS)


def _at_least(workload: str, measure: str, value: float, least: float) -> None:
    _goal(workload, measure, value, f"at least {least}", value >= least)


def _at_most(workload: str, measure: str, value: float, most: float) -> None:
    _goal(workload, measure, value, f"at most {most}", value <= most)


def _goal(workload: str, measure: str, value: float, goal: str, is_met: bool) -> None:
    table_row(workload, measure, value, goal, "met" if is_met else "MISSED")
