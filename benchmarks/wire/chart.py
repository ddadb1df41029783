"""One chart, with a panel for each workload."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from chart_style import OUR_BAR, PEER_BAR, STYLE, save

from .crowd import CLIENTS, Rate
from .report import ECHO, LEAN_TRITON, OURS, RPC, TRITON, Timings, fastest, highest

_NOTE = (
    "Medians on loopback, array to array; async and the processes run tiny. Fewer ms are better."
)


def draw(path: Path, timings: Timings, rates: Mapping[str, Rate]) -> None:
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(8, 4.6), layout="constrained")
        panels = figure.subplots(3, 2).ravel()
        for axes in panels:
            axes.set(frame_on=False, xticks=[], yticks=[])
        for axes, (workload, row) in zip(panels, timings.items(), strict=False):
            peers = [
                peer
                for peer in (OURS, TRITON, LEAN_TRITON, RPC, ECHO)
                if any(name.startswith(peer) for name in row)
            ]
            _bars(axes, f"{workload}, ms", {peer: fastest(row, peer) for peer in peers})
        if rates:
            values = {peer: highest(rates, peer) for peer in (OURS, TRITON)}
            _bars(panels[len(timings)], f"{CLIENTS} processes, requests/s", values)
        figure.supxlabel(_NOTE, fontsize=8)
        save(figure, path)


def _bars(axes: Axes, title: str, values: Mapping[str, float]) -> None:
    rows = range(len(values))
    colours = [OUR_BAR if name == OURS else PEER_BAR for name in values]
    bars = axes.barh(rows, list(values.values()), height=0.7, color=colours)
    labels = [f"{value:,.0f}" if value >= 100 else f"{value:#.3g}" for value in values.values()]
    axes.bar_label(bars, labels, padding=3)
    axes.set_yticks(rows, list(values))
    axes.tick_params(length=0)
    # Room for the most bars in any panel, so that all are equally thick.
    axes.set(xlim=(0, max(values.values()) * 1.2), ylim=(4.5, -0.5))
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
