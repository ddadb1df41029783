"""A cache of one model's planned segments or whole calls, which keeps those used lately."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

from ..memory.cache import Entry
from ..memory.quotas import HOST
from ..memory.reservation import Reservation


class ModelPlans:
    """Any thread may use it. Only adding takes the lock."""

    def __init__(self, most_bytes: int) -> None:
        # The least recently used comes first. Each has its bytes beside it, with those of its key.
        self._entries = OrderedDict[Hashable, tuple[Entry[Any], int]]()
        self._bytes, self._most_bytes, self._lock = 0, most_bytes, threading.Lock()

    def find(self, key: Hashable) -> Any:
        try:
            self._entries.move_to_end(key)
            return self._entries[key][0].get()
        except KeyError:
            return None

    def add(self, key: Hashable, planned: object, size: int, reservation: Reservation) -> None:
        with self._lock:
            self._bytes -= self._entries.pop(key, (None, 0))[1]
            while self._entries and self._bytes + size > self._most_bytes:
                self._bytes -= self._entries.popitem(last=False)[1][1]
            if entry := reservation.cache(planned, size, HOST, evicts=True):
                self._entries[key] = entry, size
                self._bytes += size
