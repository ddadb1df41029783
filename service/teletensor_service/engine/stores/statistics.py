"""How often an owner has called a model on this server, and for how long."""

import threading
import time
from collections import deque
from typing import NamedTuple

_RECENT_SECONDS = 60
_MOST_RECENT_CALLS = 256


class RecentCalls(NamedTuple):
    calls_per_second: float
    # They are None if no call is recent.
    median_seconds: float | None
    p95_seconds: float | None


class ModelStatistics:
    def __init__(self) -> None:
        self.successes = self.failures = 0
        self.success_seconds = self.failure_seconds = 0.0
        # Seconds since the epoch, or 0 before the first call.
        self.last_call_at = 0.0
        # When each of the latest calls ended, on the monotonic clock, and how long it took.
        self._latest: deque[tuple[float, float]] = deque(maxlen=_MOST_RECENT_CALLS)
        # Calls end both on the event loop and on the worker.
        self._lock = threading.Lock()

    def record(self, seconds: float, succeeded: bool) -> None:
        with self._lock:
            self.last_call_at = time.time()
            self._latest.append((time.monotonic(), seconds))
            if succeeded:
                self.successes += 1
                self.success_seconds += seconds
            else:
                self.failures += 1
                self.failure_seconds += seconds

    def recent(self) -> RecentCalls:
        """Over the last minute, or the last 256 calls if those took less."""
        with self._lock:
            now = time.monotonic()
            calls = [each for each in self._latest if now - each[0] < _RECENT_SECONDS]
        if not calls:
            return RecentCalls(0.0, None, None)
        span = now - calls[0][0] if len(calls) == _MOST_RECENT_CALLS else _RECENT_SECONDS
        durations = sorted(seconds for _, seconds in calls)
        median, p95 = (durations[int(len(calls) * share)] for share in (0.5, 0.95))
        return RecentCalls(len(calls) / span, median, p95)
