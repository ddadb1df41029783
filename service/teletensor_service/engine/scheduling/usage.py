"""Where the devices' time has gone, since the server started."""

from collections import defaultdict
from time import perf_counter

_MOST_MODELS = 256
# The key of all further models.
OTHER_MODELS = "", ""


class Tally:
    __slots__ = ("count", "seconds")

    def __init__(self) -> None:
        self.count, self.seconds = 0, 0.0


class Usage:
    """Workers add keys at any time, so copy a dict before going through it."""

    def __init__(self) -> None:
        # All that an owner's requests have taken, decoding and planning included.
        self.owners = defaultdict[str, float](float)
        # By the op's name. A graph's call is "graph", and each part of a model's call is "model".
        self.ops = defaultdict[str, Tally](Tally)
        # By the calling owner and the model's name.
        self.models = defaultdict[tuple[str, str], Tally](Tally)

    def add_model_call(self, owner: str, model: str, seconds: float) -> None:
        has_room = (owner, model) in self.models or len(self.models) < _MOST_MODELS
        tally = self.models[(owner, model) if has_room else OTHER_MODELS]
        tally.count += 1
        tally.seconds += seconds


class OpTimer:
    """Books one job's time to its ops."""

    __slots__ = ("_ops", "_queued", "_since", "_tally", "seconds")

    def __init__(self, usage: Usage) -> None:
        self._ops, self.seconds, self._since = usage.ops, 0.0, perf_counter()
        self._tally: Tally | None = None
        self._queued: list[tuple[Tally, int]] = []

    def start(self, op: str) -> None:
        """The op before it has ended."""
        now = perf_counter()
        if self._tally is not None:
            self._tally.seconds += now - self._since
            self.seconds += now - self._since
        self._since, self._tally = now, self._ops[op]
        self._tally.count += 1

    def note_queued(self, work: int) -> None:
        """The op that has started is only being queued on a GPU."""
        assert self._tally is not None
        self._queued.append((self._tally, work + 1))

    def pause(self) -> None:
        """A GPU does not say what each op took, so those share the wait for it, by their work."""
        seconds = perf_counter() - self._since
        if self._queued:
            total = sum(work for _, work in self._queued)
            for tally, work in self._queued:
                tally.seconds += seconds * work / total
            self._queued.clear()
        elif self._tally is not None:
            self._tally.seconds += seconds
        self.seconds += seconds

    def resume(self) -> None:
        self._since = perf_counter()
