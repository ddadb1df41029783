"""The README's chart: each model's speed over the faster peer's."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from chart_style import OUR_BAR, PEER_BAR, STYLE, TEXT, save

_TITLE = "teletensor over HTTP, against the faster of ONNX Runtime and OpenVINO in process"


def draw(path: Path, ratios: Mapping[str, float]) -> None:
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(8, 0.6 + 0.3 * len(ratios)), layout="constrained")
        axes, values = figure.subplots(), [*ratios.values()]
        colours = [OUR_BAR if each >= 1 else PEER_BAR for each in values]
        bars = axes.barh([*ratios], values, height=0.7, color=colours)
        axes.bar_label(bars, [f"{each:.2f}x" for each in values], padding=3)
        axes.axvline(1, color=TEXT, linewidth=1, zorder=0)
        axes.set(frame_on=False, xticks=[], xlim=(0, max(*values, 1) * 1.1))
        axes.tick_params(length=0)
        axes.invert_yaxis()
        figure.suptitle(_TITLE, fontsize=10, fontweight="bold")
        save(figure, path)
