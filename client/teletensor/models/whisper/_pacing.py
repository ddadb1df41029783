"""How many tokens to decode for each round trip.

A pick feeds the next step where it lies, so steps can share a round trip. But those after the end
of the text are wasted, so only a slow link is worth many.
"""

import math
import time
import timeit
from collections.abc import Iterator
from itertools import islice

import teletensor as tt

# Hardly any text is shorter than the first read.
_FEWEST_AT_FIRST, _FEWEST, _MOST = 4, 2, 32
_USUAL_TOKENS = 40


class Pacing:
    def __init__(self, client: tt.Client) -> None:
        self._client = client
        self._trip_seconds = min(timeit.repeat(client.info, number=1, repeat=2))
        self._count = _FEWEST

    def read(self, picks: Iterator[tt.Tensor]) -> Iterator[int]:
        """The value of each pick. Taking a pick queues its step."""
        count = max(self._count, _FEWEST_AT_FIRST)
        while unread := list(islice(picks, count)):
            started_at = time.perf_counter()
            arrays = self._client.fetch(*unread)
            seconds = time.perf_counter() - started_at - self._trip_seconds
            self._count = count = self._best_count(seconds / len(unread))
            yield from (each.item() for each in arrays)

    def _best_count(self, step_seconds: float) -> int:
        """A text of n tokens waits n / count round trips, and wastes count / 2 steps."""
        if step_seconds <= 0:
            return _MOST
        best = math.sqrt(2 * _USUAL_TOKENS * self._trip_seconds / step_seconds)
        return min(max(round(best), _FEWEST), _MOST)
