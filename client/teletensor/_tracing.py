"""What the layers below `tt.compile` know of a trace: whether one runs, and what to tell it."""

import contextvars
from collections.abc import Callable, Sequence
from typing import Any, Generic, Protocol, TypeVar

from .spec.layout import View

Held = TypeVar("Held")


class StepHooks(Protocol):
    """Takes the place of the session's queue."""

    def add_storage(self, storage: Any) -> Any: ...
    def add_step(self, call: Any, args: dict[str, Any], results: Any, device: str) -> None: ...
    def note_storage_use(self, view: View[Any], uses_offset: bool) -> None: ...
    def add_numbers(self, compute: Callable[[], Sequence[float]], count: int, like: Any) -> Any: ...
    def add_seed(self, state: Any, device: str) -> Any: ...


class TapeHooks(Protocol):
    """Learns which tensors from outside the function its gradients depend on."""

    def note_use(self, tensor: Any) -> None: ...
    def note_view(self, base: Any, view: Any) -> None: ...
    def check_backward(self, node: Any) -> None: ...


class CellHooks(Protocol):
    """Holds back the writes to cells, and turns what is read from them into arguments."""

    def read(self, cell: "Cell[Any]", zeros_like: Any) -> Any: ...
    def write(self, cell: "Cell[Any]", value: Any) -> None: ...
    def reader(self, cell: "Cell[Held]") -> Callable[[], Held]: ...


class Tracer(Protocol):
    @property
    def steps(self) -> StepHooks: ...
    @property
    def tape(self) -> TapeHooks: ...
    @property
    def cells(self) -> CellHooks: ...


# The trace that this thread or task is running, if any.
active = contextvars.ContextVar[Tracer | None]("teletensor_tracer", default=None)


class Cell(Generic[Held]):
    """Python state that a compiled function reads and writes anew at each call.

    A tensor's `grad` is in one, and so are an optimizer's learning rate and moments.
    """

    __slots__ = ("maker", "value")

    def __init__(self, value: Held) -> None:
        # To the trace that made it, a cell is a plain variable.
        self.value, self.maker = value, active.get()

    def get(self, zeros_like: Any = None) -> Held:
        """With `zeros_like`, a trace gets such zeros for None, so that it serves later calls."""
        if (tracer := active.get()) is None or tracer is self.maker:
            return self.value
        held: Held = tracer.cells.read(self, zeros_like)
        return held

    def set(self, value: Held) -> None:
        if (tracer := active.get()) is None or tracer is self.maker:
            self.value = value
        else:
            tracer.cells.write(self, value)

    def per_call_scalars(
        self, compute: Callable[[Held], Sequence[float]], count: int, like: Any
    ) -> Any:
        """The `count` numbers that `compute` makes of the value.

        A trace gets tensors of rank 0 beside `like`, and `compute` fills them at each call. So
        `compute` runs once for each step either way, and may count the steps.
        """
        if (tracer := active.get()) is None or tracer is self.maker:
            return compute(self.value)
        read = tracer.cells.reader(self)
        return tracer.steps.add_numbers(lambda: compute(read()), count, like)
