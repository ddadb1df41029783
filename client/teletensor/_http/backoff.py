"""Exponential backoff for a busy server. A refused request has not run, so it may be resent."""

import random
import time

from .framing import Reply

_MAX_WAIT_SECONDS = 60.0
_FIRST_STEP_SECONDS = 0.25
_LONGEST_STEP_SECONDS = 8.0
# Not `random`'s global generator, which users may seed alike in every process.
_jitter = random.SystemRandom()


class Backoff:
    def __init__(self, timeout: float | None) -> None:
        self._max_wait = min(timeout or _MAX_WAIT_SECONDS, _MAX_WAIT_SECONDS)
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
        return seconds if now + seconds <= self._first_refusal + self._max_wait else None
