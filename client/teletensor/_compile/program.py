"""A straight-line program of Python calls, which is how a trace replays what it did in Python."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NewType

# The position of a value in the list that a program works on.
Slot = NewType("Slot", int)


class ReplayProgram:
    """Its first slots hold the arguments of `run`. Each call takes slots, and fills one."""

    def __init__(self, parameters: int) -> None:
        self._parameters = parameters
        self._constants: list[Any] = []
        self._calls: list[tuple[Slot, Callable[..., Any], Callable[[list[Any]], Any]]] = []

    def constant(self, value: object) -> Slot:
        self._constants.append(value)
        return Slot(self._parameters + len(self._constants) - 1)

    def call(self, function: Callable[..., Any], *slots: Slot) -> Slot:
        # With fewer than two items, `itemgetter` would not give a sequence.
        few = slice(slots[0], slots[0] + 1) if slots else slice(0)
        arguments = operator.itemgetter(*slots) if len(slots) > 1 else operator.itemgetter(few)
        self._calls.append((result := self.constant(None), function, arguments))
        return result

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        values = [*arguments, *self._constants]
        for slot, function, operands in self._calls:
            values[slot] = function(*operands(values))
        return values
