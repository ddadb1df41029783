"""What each release offered still works. `freeze.py` wrote `frozen/` from its own code."""

from pathlib import Path

FROZEN = Path(__file__).with_name("frozen")
# Each release's version, oldest first.
RELEASES = ["0.1.0", "0.2.0"]
KEYS = "--api-key", "secret-of-default", "--api-key", "alice:secret-of-alice"
ADMINS = "--admin=default", "--admin=alice"
