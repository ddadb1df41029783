"""A client's generator, which gives each of its random steps a seed."""

import os
import random
import weakref

# A float64 holds such a seed exactly, as a compiled call's numbers and JSON need.
_SEED_BITS = 53

_generators: "weakref.WeakSet[Generator]" = weakref.WeakSet()


class Generator:
    """Until it is seeded, and again after a fork, it starts from the operating system's entropy."""

    def __init__(self) -> None:
        self._source = random.Random()
        self.is_seeded = False
        _generators.add(self)

    def restart(self, seed: int | None) -> None:
        self._source.seed(seed)
        self.is_seeded = seed is not None

    def next_seed(self) -> int:
        return self._source.getrandbits(_SEED_BITS)


def _after_fork() -> None:
    for each in _generators:
        each.restart(None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
