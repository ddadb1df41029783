"""What a running server tells its operator, beside the log of requests."""

import contextlib
import sys


def log(line: str) -> None:
    # After a hangup, the terminal may be gone.
    with contextlib.suppress(OSError):
        print(line, file=sys.stderr, flush=True)
