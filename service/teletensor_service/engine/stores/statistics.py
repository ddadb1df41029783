"""How often a model has been called on this server, and for how long."""

import threading
import time


class ModelStatistics:
    def __init__(self) -> None:
        self.successes = self.failures = 0
        self.success_seconds = self.failure_seconds = 0.0
        # Seconds since the epoch, or 0 before the first call.
        self.last_call_at = 0.0
        # Calls end both on the event loop and on the worker.
        self._lock = threading.Lock()

    def record(self, seconds: float, succeeded: bool) -> None:
        with self._lock:
            self.last_call_at = time.time()
            if succeeded:
                self.successes += 1
                self.success_seconds += seconds
            else:
                self.failures += 1
                self.failure_seconds += seconds
