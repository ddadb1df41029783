"""Recording what a function reads from and writes to gradients and optimizers."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from .._tensor.tensor import Tensor
from .._tracing import Cell, Held
from ..spec.layout import Layout, View
from .steps import StepRecorder
from .tape import TapeRecorder
from .trees import signature, tensor_signature


class CellRead(NamedTuple):
    """What a cell held when the trace first read it. A call must find the like."""

    cell: Cell[Any]
    signature: Hashable
    # Whether a call that finds None passes zeros.
    none_is_zeros: bool


class CellRecorder:
    """The function sees its own writes to a cell, but only a call makes them real."""

    def __init__(self, steps: StepRecorder, tape: TapeRecorder) -> None:
        self._steps, self._tape = steps, tape
        # Their tensors follow the function's own among the arguments, in this order.
        self.reads: list[CellRead] = []
        self.written: dict[Cell[Any], Any] = {}
        self._seen: dict[Cell[Any], Any] = {}

    def read(self, cell: Cell[Any], zeros_like: Tensor | None) -> Any:
        if cell in self.written:
            return self.written[cell]
        if cell not in self._seen:
            value, found, none_is_zeros = cell.value, signature(cell.value, []), False
            if isinstance(value, Tensor):
                none_is_zeros = zeros_like is not None and value.is_contiguous()
                value = self._tape.add_argument(value)
            elif value is None and zeros_like is not None:
                view, none_is_zeros = zeros_like._view, True
                zeros = View(view.dtype, Layout.row_major(view.shape), view.storage)
                value = self._steps.add_argument(zeros, is_given=False).placeholder
                found = tensor_signature(value)
            self.reads.append(CellRead(cell, found, none_is_zeros))
            self._seen[cell] = value
            if none_is_zeros:
                self.written[cell] = value
        return self._seen[cell]

    def write(self, cell: Cell[Any], value: Any) -> None:
        self.written[cell] = value

    def reader(self, cell: Cell[Held]) -> Callable[[], Held]:
        """A function that gives, at a call, what the cell holds at this point of the trace."""
        if cell in self.written:
            written: Held = self.written[cell]
            return lambda: written
        return lambda: cell.value
