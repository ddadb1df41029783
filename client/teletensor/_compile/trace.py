"""One recorded run of a function, which any number of calls replay."""

import weakref
from typing import Any

from .._lazy.state import ClientState, RemoteStorage
from .._lazy.steps import GraphStep
from .._tensor.calls import make_room
from .._tensor.tensor import Tensor
from ..spec.layout import View
from .cells import CellRecorder
from .graph import WireGraph
from .guards import add_cell_tensors, cell_at, cell_sources, guards_of
from .results import ReplayBuilder
from .steps import StepRecorder
from .tape import TapeRecorder
from .writes import Writes


class Trace:
    """A call's `tensors` are its distinct tensor arguments, and then those that cells hold."""

    def __init__(
        self, steps: StepRecorder, tape: TapeRecorder, cells: CellRecorder, result: Any
    ) -> None:
        sources, (marks, writes) = cell_sources(steps, cells), tape.changes()
        replay = ReplayBuilder(steps, tape)
        self._result = replay.value(result)
        self._cell_writes = [(sources[cell], replay.value(v)) for cell, v in cells.written.items()]
        replay.finish(writes)
        self._program, self._outputs = replay.program, replay.output_slots
        self._cell_reads = [(sources[e.cell], e.signature, e.none_is_zeros) for e in cells.reads]
        self._guards = guards_of(steps, tape, sources)
        positions = {each.placeholder: each.position for each in steps.arguments.values()}
        # Each is a captured tensor or an argument's position, and its new `requires_grad`.
        self._requires_grad_changes = [(positions.get(e, e), new) for e, new in marks.items()]
        self._writes = Writes(steps, [*writes])
        self._placeholder_specs = [(e.dtype, e._view.layout, e.device) for e in positions]
        self._scalar_callbacks = steps.scalar_callbacks
        self._scalar_count = steps.numbers.size if steps.numbers else 0
        self.graph = WireGraph(steps, replay.outputs) if steps.recorded else None
        # A function that captures no tensor must not keep a client alive.
        self.state = weakref.ref(steps.state) if steps.state else lambda: None
        # The lease under which the captured tensors were last found alive.
        self._lease: object = None
        # For eviction: the number of the latest call that used it.
        self.used_at = 0

    def bind(self, arguments: list[Tensor]) -> list[Any] | None:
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
        for at, requires_grad in self._requires_grad_changes:
            (tensors[at] if isinstance(at, int) else at).requires_grad_(requires_grad)
        if state is None or graph is None:
            values = self._program.run([*tensors, None])
        else:
            written = self._writes.checked(tensors) if self._writes.targets else ()
            make_room(state, graph.load)
            numbers = [number for compute in self._scalar_callbacks for number in compute()]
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
        for source, slot in self._cell_writes:
            cell_at(source, tensors).value = values[slot]
        return values[self._result]

    def trial_step(self, tensors: list[Any]) -> tuple[ClientState, GraphStep] | None:
        """The step of a call, for timing. It is not queued."""
        if (state := self.state()) is None or self.graph is None:
            return None
        # The callbacks would advance the optimizers' step counts, and any numbers take as long.
        return state, self.graph.step(state, tensors, [1.0] * self._scalar_count, _zeroed(tensors))

    def _step(
        self, state: ClientState, graph: WireGraph, tensors: list[Any], numbers: list[float]
    ) -> tuple[GraphStep, list[Any]]:
        """The step, and the records of the zeros that it makes. They replace each None."""
        if not self._cell_reads:
            return graph.step(state, tensors, numbers, ()), []
        step = graph.step(state, tensors, numbers, zeroed := _zeroed(tensors))
        for position in zeroed:
            dtype, layout, device = self._placeholder_specs[position]
            layout = layout._replace(offset=0)
            storage = RemoteStorage(state, device, layout, layout.numel())
            tensors[position] = Tensor(View(dtype, layout, storage))
        return step, [tensors[position]._view.storage.record for position in zeroed]


def _zeroed(tensors: list[Any]) -> tuple[int, ...]:
    """The positions of the tensors that are missing, and that the graph makes as zeros."""
    return tuple(position for position, each in enumerate(tensors) if each is None)
