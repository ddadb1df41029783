"""What the release offered still works. `freeze.py` wrote `frozen/` from the release's own code."""

from pathlib import Path

COMMIT = "9f4c628"
FROZEN = Path(__file__).with_name("frozen")
