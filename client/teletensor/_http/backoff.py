"""How long to wait for a server that is busy. It has done nothing of a request that it refused."""

import random
import time

from .transport import Reply

_LONGEST_PATIENCE_SECONDS = 60.0
_FIRST_STEP_SECONDS = 0.25
_LONGEST_STEP_SECONDS = 8.0
# The module's own generator may be seeded by the user, and alike in every client.
_jitter = random.SystemRandom()


class Backoff:
    def __init__(self, timeout: float | None) -> None:
        self._patience = min(timeout or _LONGEST_PATIENCE_SECONDS, _LONGEST_PATIENCE_SECONDS)
        self._first_refusal: float | None = None
        self._step = _FIRST_STEP_SECONDS

    def pause_after(self, reply: Reply) -> float | None:
        """The seconds until the next attempt, or None if the reply is final."""
        if reply.status not in (429, 503):
            return None
        if not (retry_after := reply.headers.get(b"retry-after", b"")).isdigit():
            return None
        now = time.monotonic()
        self._first_refusal = self._first_refusal or now
        # Clients that were refused together must not come back together.
        seconds = float(retry_after) + self._step * _jitter.uniform(0.5, 1)
        self._step = min(2 * self._step, _LONGEST_STEP_SECONDS)
        return seconds if now + seconds <= self._first_refusal + self._patience else None
