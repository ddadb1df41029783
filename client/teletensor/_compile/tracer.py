"""Running a function on placeholders."""

from collections.abc import Callable, Sequence
from typing import Any

from .._tensor.tensor import Tensor
from .._tracing import active
from ..spec.errors import ArgumentError
from .cells import Cells
from .steps import Steps
from .tape import Tape
from .trace import Trace
from .trees import mapped, parts_of


class _Tracer:
    def __init__(self, name: str) -> None:
        self.steps = Steps(name)
        self.tape = Tape(self.steps)
        self.cells = Cells(self.steps, self.tape)


def trace(
    name: str, function: Callable[[Any], Any], arguments: Any, tensors: Sequence[Tensor]
) -> Trace:
    """Trace `function(arguments)`, whose tensors these are. It changes nothing that it reaches."""
    tracer = _Tracer(name)
    token = active.set(tracer)
    try:
        placeholders = {each: tracer.tape.add_argument(each) for each in dict.fromkeys(tensors)}
        traced = mapped(placeholders.__getitem__, arguments)
        before = _contents(traced)
        result = function(traced)
        if _contents(traced) != before:
            raise ArgumentError(
                f"{name} changes a list or a dict that it is passed, which a later call would not "
                "do; return the new one"
            )
        active.set(None)
        return Trace(tracer.steps, tracer.tape, tracer.cells, result)
    finally:
        active.reset(token)
        tracer.tape.undo()
        tracer.steps.undo()


def _contents(value: Any) -> object:
    parts = parts_of(value)
    return id(value) if parts is None else [*map(_contents, parts[0])]
