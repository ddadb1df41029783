"""One recorded run of a function, which any number of calls replay."""

import weakref
from typing import Any

from .._autograd.recording import check_recorded_write
from .._lazy.state import ClientState, RemoteStorage
from .._lazy.steps import GraphStep
from .._tensor.calls import make_room
from .._tensor.tensor import Tensor
from ..spec.errors import ArgumentError
from ..spec.layout import View
from ..spec.placement import read_only_weight
from .cells import Cells
from .graph import Graph
from .guards import add_cell_tensors, cell_at, guards_of, places_of, same_captured_aliases
from .results import Results
from .steps import Steps
from .tape import Tape

# What an error calls a write by the function.
_WRITER = "a compiled function"


class Trace:
    """A call's `tensors` are its distinct tensor arguments, and then those that cells hold."""

    def __init__(self, steps: Steps, tape: Tape, cells: Cells, result: Any) -> None:
        def place(tensor: Tensor) -> Tensor | int:
            argument = steps.arguments.get(tensor._view.storage)
            return tensor if argument is None else argument.position

        places, (marks, writes) = places_of(steps, cells), tape.changes()
        results = Results(steps, tape)
        self._result = results.value(result)
        self._cell_writes = [(places[cell], results.value(v)) for cell, v in cells.written.items()]
        results.finish(writes)
        self._program, self._outputs = results.program, results.output_slots
        self._cell_reads = [(places[e.cell], e.signature, e.none_is_zeros) for e in cells.reads]
        self._guards = guards_of(steps, tape, places)
        if steps.written and results.has_nodes:
            # Whether a write spoils a saved tensor depends on which storages are one.
            self._guards.append(same_captured_aliases(steps))
        self._marks = [(place(tensor), is_marked) for tensor, is_marked in marks.items()]
        self._recorded_writes = [at for each in writes if isinstance(at := place(each), int)]
        self._written = [
            steps.arguments[each].position if each in steps.arguments else each
            for each in steps.written
        ]
        placeholders = (each.placeholder for each in steps.arguments.values())
        self._like = [(each.dtype, each._view.layout, each.device) for each in placeholders]
        self._computes = steps.computes
        self._count = steps.numbers.size if steps.numbers else 0
        self.graph = Graph(steps, results.outputs) if steps.recorded else None
        # A function that captures no tensor must not keep a client alive.
        self.state = weakref.ref(steps.state) if steps.state else lambda: None
        # The lease under which the captured tensors were last found alive.
        self._lease: object = None
        # For eviction: the number of the latest call that used it.
        self.used_at = 0

    def complete(self, arguments: list[Tensor]) -> list[Any] | None:
        """The call's tensors, or None if the trace has assumed something that does not hold."""
        tensors = arguments
        if self._cell_reads and not add_cell_tensors(self._cell_reads, tensors := [*arguments]):
            return None
        for guard in self._guards:
            if not guard(tensors):
                return None
        return tensors

    def is_outdated(self) -> bool:
        """Whether its client or captured tensors have ended. The function may have new ones."""
        if self.graph is None:
            return False
        if (state := self.state()) is None or state.session.is_closed:
            return True
        if state.session.lease is not self._lease:
            if any(each.failure for each in self.graph.captured_records):
                return True
            self._lease = state.session.lease
        return False

    def call(self, tensors: list[Any]) -> Any:
        state, graph = self.state(), self.graph
        for at, is_marked in self._marks:
            (tensors[at] if isinstance(at, int) else at).requires_grad_(is_marked)
        if state is None or graph is None:
            values = self._program.run([*tensors, None])
        else:
            written = self._check_writes(tensors) if self._written else ()
            make_room(state, graph.load)
            numbers = [number for compute in self._computes for number in compute()]
            step, zeros = self._step(state, graph, tensors, numbers)
            for storage in written:
                storage.version += 1
            values = self._program.run([*tensors, state])
            made = [values[slot].record for slot in self._outputs] + zeros
            step.fields["store"] = [each.id for each in made]
            step.writes = made + [each.record for each in written]
            state.session.queue.add_step(step)
            for storage in written:
                if storage.narrowed is not None:
                    storage.narrowed.write_back(storage)
        for place, slot in self._cell_writes:
            cell_at(place, tensors).value = values[slot]
        return values[self._result]

    def trial_step(self, tensors: list[Any]) -> tuple[ClientState, GraphStep] | None:
        """The step of a call, for timing: it is not queued, and no optimizer counts it."""
        if (state := self.state()) is None or self.graph is None:
            return None
        zeroed = tuple(position for position, each in enumerate(tensors) if each is None)
        return state, self.graph.step(state, tensors, [1.0] * self._count, zeroed)

    def _step(
        self, state: ClientState, graph: Graph, tensors: list[Any], numbers: list[float]
    ) -> tuple[GraphStep, list[Any]]:
        """The step, and the records of the zeros that it makes. They replace each None."""
        if not self._cell_reads:
            return graph.step(state, tensors, numbers, ()), []
        zeroed = tuple(position for position, each in enumerate(tensors) if each is None)
        step = graph.step(state, tensors, numbers, zeroed)
        for position in zeroed:
            dtype, layout, device = self._like[position]
            layout = layout._replace(offset=0)
            storage = RemoteStorage(state, device, layout, layout.numel())
            tensors[position] = Tensor(View(dtype, layout, storage))
        return step, [tensors[position]._view.storage.record for position in zeroed]

    def _check_writes(self, tensors: list[Any]) -> list[RemoteStorage]:
        """The storages from outside that the call writes to."""
        found = (tensors[at] if isinstance(at, int) else at for at in self._written)
        written = [e._view.storage if isinstance(e, Tensor) else e for e in found if e is not None]
        for storage in written:
            if storage.record is None:
                raise read_only_weight(_WRITER)
            if storage.narrowed is not None:
                storage.narrowed.check_writable(_WRITER)
        for position in self._recorded_writes:
            target = tensors[position]
            check_recorded_write(_WRITER, target)
            if sum(e is not None and e._view.storage is target._view.storage for e in tensors) > 1:
                raise ArgumentError(
                    f"{_WRITER} cannot pass a gradient through a write to an argument that shares "
                    "its storage with another; pass a clone()"
                )
        return written
