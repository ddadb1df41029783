"""What `explain` returns."""

import os
from typing import Self

from .._lazy.state import ClientState
from .._lazy.steps import GraphStep
from .._lazy.tasks import Task
from ..spec.codec import Message

_NOTHING_RUNS: Message = {"steps": 0, "launches": [], "arena_bytes": 0, "packed_bytes": 0}


class Explanation(str):
    """A table of a plan's launches. The figures are also attributes, as the server sent them."""

    __slots__ = ("arena_bytes", "launches", "packed_bytes", "steps")

    steps: int
    launches: list[Message]
    arena_bytes: int
    packed_bytes: int

    def __new__(cls, report: Message = _NOTHING_RUNS) -> Self:
        self = super().__new__(cls, _table(report))
        for name in cls.__slots__:
            setattr(self, name, report[name])
        return self

    def __repr__(self) -> str:
        return str(self)

    def __getnewargs__(self) -> tuple[Message]:  # type: ignore[override]
        return ({name: getattr(self, name) for name in self.__slots__},)


def explain(state: ClientState, step: GraphStep | None, operands: object) -> Task[Explanation]:
    """Holding the `operands` keeps them from being freed before the server has used them."""
    return Explanation((yield from state.session.explain(step)) if step else _NOTHING_RUNS)


def _table(report: Message) -> str:
    launches = report["launches"]
    rows = [
        f"{each['seconds'] * 1e6:>10,.1f} {each['bytes']:>13,}  {', '.join(each['ops'])} "
        f"-> {list(each['shape'])}  {os.path.basename(each['label'])}"
        for each in launches
    ]
    total = sum(each["seconds"] for each in launches) * 1e6
    summary = (
        f"{report['steps']} ops in {len(launches)} launches, {total:,.1f} us; the arena holds "
        f"{report['arena_bytes']:,} bytes, and packed weights {report['packed_bytes']:,}"
    )
    return "\n".join([f"{'us':>10} {'bytes':>13}  ops", *rows, summary])
