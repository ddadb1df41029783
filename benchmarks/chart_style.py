"""How the docs' charts look."""

from pathlib import Path

from matplotlib.figure import Figure

# The background is the page's own, so each colour must show on both white and black.
TEXT, OUR_BAR, PEER_BAR = "#787f87", "#2f81f7", "#959da5"
STYLE = {
    "font.size": 10,
    "text.color": TEXT,
    "ytick.labelcolor": TEXT,
    # Text stays text, which keeps the file small.
    "svg.fonttype": "none",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    # The same figures then give the same file.
    "svg.hashsalt": "teletensor",
}


def save(figure: Figure, path: Path) -> None:
    figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})
