"""Going through a model's functions for one call, from segment to segment.

Each segment becomes a node. The nodes pile up, and run only when a value has to be read.
"""

from collections.abc import Callable, Set
from typing import Any

import numpy as np

from teletensor.spec.graph import Graph, Node
from teletensor.spec.layout import HostView, Layout, View, as_array

from ...backends.protocol import Backend
from ...onnx.functions import Function, FunctionCall
from ...onnx.instructions import bound, signature
from ...onnx.tracing import trace_segment
from ..engine import Engine
from ..garbage import collection_paused
from ..job import Job
from ..scheduling.context import RequestContext
from ..scheduling.flow import Flow, Work
from ..stores.segments import PlannedSegment, SegmentCache

# In the kernels' inner-loop steps.
_WORK_PER_PLANNED_INSTRUCTION = 2**20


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
        cache: SegmentCache,
        new_job: Callable[[Graph], Job],
    ) -> None:
        self._engine, self._context, self._backend = engine, context, backend
        self._cache, self._new_job = cache, new_job
        # Those that have not run yet.
        self.nodes: list[Node] = []
        self._ops = self._cost = 0

    def call(self, call: FunctionCall, values: dict[str, Any], unwanted: Set[str]) -> Flow[None]:
        """Bind the call's outputs in `values`, but for the `unwanted` ones."""
        function, limits, position = call.function, self._engine.limits, 0
        own = dict(zip(function.parameters, map(values.__getitem__, call.inputs), strict=True))
        outputs = [*zip(function.results, call.outputs, strict=True)]
        left_out = tuple([result for result, name in outputs if name in unwanted])
        while position < len(function.code):
            variables = map(own.get, function.variables_at(position))
            key = function, position, self._backend.device, left_out, *map(signature, variables)
            if (segment := self._cache.find(key)) is None:
                yield planning_work(len(function.code) - position)
                segment = self._plan(function, position, own, left_out)
                self._cache.add(key, segment, self._context.reservation)
            self._ops, self._cost = self._ops + segment.ops, self._cost + segment.cost
            if self._ops > limits.max_model_nodes or self._cost > limits.max_batch_work:
                limits.check("max_model_nodes", self._ops, "the call")
                limits.check("max_batch_work", self._cost, "the call")
            segment.apply(own, self.nodes)
            if segment.awaited:
                yield from self._read(segment, own)
            position = segment.end
        values.update([(name, own.get(result)) for result, name in outputs])
        for name in call.dead:
            del values[name]

    @collection_paused()
    def _plan(
        self, function: Function, position: int, values: dict[str, Any], left_out: tuple[str, ...]
    ) -> PlannedSegment:
        limits = self._engine.limits
        variables = {name: values.get(name) for name in function.variables_at(position)}
        most_nodes = limits.max_model_nodes - self._ops
        traced = trace_segment(function, position, variables, left_out, most_nodes)
        return PlannedSegment(traced, function.constants, self._backend, limits)

    def _read(self, segment: PlannedSegment, values: dict[str, Any]) -> Flow[None]:
        job = self._new_job(Graph((), self.nodes, [values[name] for name in segment.awaited]))
        self.nodes.clear()
        views = yield from self._engine.run(job, self._context)
        for name, view in zip(segment.awaited, views, strict=True):
            assert view is not None
            values[name] = bound(as_array(view).copy())
