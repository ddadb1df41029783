"""Race the workloads, or those named: make bench-wire ARGS="tiny bulk --rounds 3"."""

import contextlib
import time
from pathlib import Path

import click

from . import chart, crowd, ours, peak, report, workloads
from .field import Field
from .processes import BENCHMARKS, exit_on_signals
from .race import race

_PARTS = (*workloads.TITLES, "clients", "memory")
_STARTED = time.monotonic()


def _announce(stage: str) -> None:
    click.echo(f"[{time.monotonic() - _STARTED:3.0f} s] {stage}", err=True)


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(_PARTS))
@click.option("--rounds", type=click.IntRange(1, 100), default=5, show_default=True)
@click.option(
    "--chart",
    "chart_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to draw the chart. A run with no PARTS draws docs/operate/wire.svg by default.",
)
def main(parts: tuple[str, ...], rounds: int, chart_path: Path | None) -> None:
    """Race round trips against Triton, torch RPC and a bare TCP echo, on loopback."""
    exit_on_signals()
    ours.forget_settings()
    if not parts:
        parts, chart_path = _PARTS, chart_path or Path("docs/operate/wire.svg")
    timings, rates, memory = {}, {}, None
    if set(parts) != {"memory"}:
        with contextlib.ExitStack() as stack:
            _announce("starting the servers")
            weights = workloads.make_weights()
            field = Field(stack, weights)
            print(field.describe(), flush=True)
            for name in filter(parts.__contains__, workloads.TITLES):
                _announce(name)
                timings[name] = race(field.entries(name, workloads.make(name, weights)), rounds)
            if "clients" in parts:
                _announce("clients")
                rates = crowd.race(field.targets(), rounds)
        print(f"Rounds: {rounds}. Scrapes of /metrics: {field.scraper.count}.")
    if "memory" in parts:
        _announce("memory")
        memory = peak.measure(workloads.make("bulk", {}))
    if timings:
        report.round_trips(timings)
    if rates:
        report.throughput(rates)
    if memory:
        report.memory(memory)
    report.goals(timings, rates, memory)
    if chart_path:
        # A relative path is the user's, who runs make one folder up.
        chart.draw(BENCHMARKS.parent / chart_path, timings, rates)


main(prog_name="bench-wire")
