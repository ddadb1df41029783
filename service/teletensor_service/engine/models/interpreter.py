"""Going through a model's functions for one call, from segment to segment.

Each segment becomes a node. The nodes pile up, and run only when a value has to be read.
"""

from collections.abc import Callable, Container, Sequence, Set
from typing import Any

import numpy as np

from teletensor.spec.errors import TooLargeError
from teletensor.spec.graph import Graph, Node
from teletensor.spec.layout import HostView, Layout, View, as_array

from ...backends.protocol import Backend
from ...onnx.functions import Function, FunctionCall
from ...onnx.instructions import host_bytes, signature, to_host_if_small
from ...onnx.tracing import trace_segment
from ...planner.support import UnsupportedError
from ..engine import Engine
from ..garbage import collection_paused
from ..job import Job
from ..memory.storage import Storage, stored_bytes
from ..scheduling.context import RequestContext
from ..scheduling.flow import Flow, Work
from ..stores.model_plans import ModelPlans
from .segment import PlannedSegment

# In the kernels' inner-loop steps.
_WORK_PER_PLANNED_INSTRUCTION = 2**20
# Looking up this many variables takes about a millisecond, after which others may have a turn.
_MOST_UNPAUSED_VARIABLES, _VARIABLES_PER_SEGMENT = 2048, 64
_BYTES_PER_SIGNATURE = 256
_MOST_READS = 1024


def planning_work(instructions: int) -> Work:
    return Work(instructions * _WORK_PER_PLANNED_INSTRUCTION)


def host_view(known: Any) -> HostView:
    """A value that tracing has worked out, as an inline tensor."""
    if type(known) is np.ndarray:
        return View(known.dtype, Layout.row_major(known.shape), known.flatten())
    return View(known.dtype, known._view.layout, known._view.storage.elements)


class Interpreter:
    """Its values are those that tracing knows, and for the others a `View` of a real storage."""

    def __init__(
        self,
        engine: Engine,
        context: RequestContext,
        backend: Backend,
        precision: str,
        cache: ModelPlans,
        new_job: Callable[[Graph], Job],
        nodes: list[Node],
    ) -> None:
        """`nodes` has those that have not run yet."""
        self._engine, self._context, self._backend = engine, context, backend
        self._precision, self._target = precision, backend.target.at(precision)
        self._cache, self._new_job, self._nodes = cache, new_job, nodes
        # How often a shape or a branch has depended on data.
        self.reads = 0
        self._lacks: list[str] = []
        self._reserved = context.reservation.snapshot()
        self._ops = self._cost = self._unpaused_variables = 0

    def call(self, call: FunctionCall, values: dict[str, Any], unwanted: Set[str]) -> Flow[None]:
        """Bind the call's outputs in `values`, but for the `unwanted` ones."""
        function, position = call.function, 0
        own = dict(zip(function.parameters, map(values.__getitem__, call.inputs), strict=True))
        outputs = [*zip(function.results, call.outputs, strict=True)]
        left_out = tuple([result for result, name in outputs if name in unwanted])
        for name in call.dead:
            values.pop(name, None)
        while position < len(function.code):
            segment = yield from self._segment(function, position, own, left_out)
            segment.apply(own, self._nodes)
            self._lacks += segment.lacks
            position = segment.end
            if segment.awaited:
                last_reads = function.last_reads
                own = {name: each for name, each in own.items() if last_reads[name] >= position}
                yield from self._read(segment.awaited, own)
                self._reserve_only([*own.values(), *values.values()])
        values.update(
            [(name, own.get(result)) for result, name in outputs if name not in call.dead]
        )

    def check_support(self) -> None:
        """It must be called before the nodes run. It lists what all the segments so far lack."""
        if self._lacks:
            raise UnsupportedError(self._backend.device, self._lacks)

    def _segment(
        self, function: Function, position: int, values: dict[str, Any], left_out: tuple[str, ...]
    ) -> Flow[PlannedSegment]:
        names, limits = function.variables_at(position), self._engine.limits
        self._unpaused_variables += len(names) + _VARIABLES_PER_SEGMENT
        if self._unpaused_variables > _MOST_UNPAUSED_VARIABLES:
            self._unpaused_variables = 0
            yield planning_work(1)
        variables = [*map(values.get, names)]
        key = function, position, self._target, left_out, *map(signature, variables)
        segment: PlannedSegment | None = self._cache.find(key)
        if segment is None:
            yield planning_work(len(function.code) - position)
            segment = self._plan(
                function, position, dict(zip(names, variables, strict=True)), left_out
            )
            key_bytes = sum(_BYTES_PER_SIGNATURE + host_bytes(each) for each in variables)
            self._cache.add(key, segment, segment.bytes + key_bytes, self._context.reservation)
        self._ops, self._cost = self._ops + segment.ops, self._cost + segment.cost
        if self._ops > limits.max_model_nodes or self._cost > limits.max_batch_work:
            limits.check("max_model_nodes", self._ops, "the call")
            limits.check("max_batch_work", self._cost, "the call")
        return segment

    @collection_paused()
    def _plan(
        self, function: Function, position: int, variables: dict[str, Any], left_out: Container[str]
    ) -> PlannedSegment:
        limits = self._engine.limits
        most_nodes = limits.max_model_nodes - self._ops
        traced = trace_segment(function, position, variables, left_out, most_nodes)
        return PlannedSegment(traced, function.constants, self._backend, self._precision, limits)

    def _read(self, names: Sequence[str], values: dict[str, Any]) -> Flow[None]:
        """Run the nodes so far, and replace these values by their elements."""
        self.check_support()
        self.reads += 1
        if self.reads > _MOST_READS:
            raise TooLargeError(
                f"a shape or a branch depends on data more than {_MOST_READS} times in the call"
            )
        job = self._new_job(Graph((), self._nodes, [values[name] for name in names]))
        self._nodes.clear()
        views = yield from self._engine.run(job, self._context)
        for name, view in zip(names, views, strict=True):
            assert view is not None
            values[name] = to_host_if_small(as_array(view).copy())

    def _reserve_only(self, alive: Sequence[Any]) -> None:
        """The jobs so far have ended, so their arenas and their other results are free again."""
        reservation = self._context.reservation
        if reservation.snapshot() != self._reserved:
            views = {e.storage: e for e in alive if type(e) is View and type(e.storage) is Storage}
            size = sum(map(stored_bytes, views.values()))
            reservation.replace(self._reserved, "the model's values", size, self._backend.device)
