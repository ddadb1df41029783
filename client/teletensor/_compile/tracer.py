"""Running a function on placeholders."""

import gc
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._tensor.calls import users_line
from .._tensor.tensor import Tensor
from .._tracing import active
from ..spec.errors import ArgumentError
from .cells import CellRecorder
from .steps import StepRecorder
from .tape import TapeRecorder
from .trace import Trace
from .trees import mapped, parts_of


class _Tracer:
    def __init__(self, name: str) -> None:
        self.steps = StepRecorder(name)
        self.tape = TapeRecorder(self.steps)
        self.cells = CellRecorder(self.steps, self.tape)


def trace(
    name: str, function: Callable[[Any], Any], arguments: Any, tensors: Sequence[Tensor]
) -> Trace:
    """Trace `function(arguments)`, whose tensors these are. No tensor is written."""
    traced, made = _record(name, function, arguments, tensors)
    if made:
        gc.collect()
    if made:
        warnings.warn_explicit(
            f"{name} keeps a tensor or an optimizer that it has made, as in an attribute. A "
            "compiled call does not repeat that, and a kept tensor has no value; make it "
            "beforehand, and update it with copy_",
            UserWarning,
            *users_line(),
        )
    return traced


def _record(
    name: str, function: Callable[[Any], Any], arguments: Any, tensors: Sequence[Tensor]
) -> tuple[Trace, "weakref.WeakSet[Any]"]:
    """The trace, and those of the storages that its steps have made which something still holds."""
    tracer = _Tracer(name)
    token = active.set(tracer)
    try:
        placeholders = {each: tracer.tape.add_argument(each) for each in dict.fromkeys(tensors)}
        traced = mapped(placeholders.__getitem__, arguments)
        before = _contents(traced)
        result = function(traced)
        if _contents(traced) != before:
            raise ArgumentError(
                f"{name} changes a list, a dict or a dataclass that it is passed, which a later "
                "call would not do; return the new one"
            )
        active.set(None)
        made = weakref.WeakSet(tracer.steps.traced - tracer.steps.arguments.keys())
        return Trace(tracer.steps, tracer.tape, tracer.cells, result), made
    finally:
        active.reset(token)
        tracer.tape.undo()
        tracer.steps.undo()


def _contents(value: Any) -> object:
    parts = parts_of(value)
    keys = [*map(id, value)] if isinstance(value, Mapping) else None
    return id(value) if parts is None else (keys, [*map(_contents, parts[0])])
