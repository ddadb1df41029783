"""One call of a model. Each segment is a job, planned unless an earlier call has met it."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from teletensor.spec.declare.seeds import fresh_seed, seed_bits
from teletensor.spec.dtypes import NAMES, Array, int64
from teletensor.spec.errors import ArgumentError, shown, unknown
from teletensor.spec.graph import Graph, Node, Placeholder
from teletensor.spec.layout import View, as_array
from teletensor.spec.names import parse_name
from teletensor.spec.ops.copy import to_dtype
from teletensor.spec.placement import place
from teletensor.spec.precision import parse_precision

from ...onnx.tracing import Checkpoint, Segment, start_of, trace_segment
from ..engine import Engine
from ..garbage import collection_paused
from ..job import Job
from ..memory.storage import Operand, Resident, Storage, Weight
from ..references import References
from ..scheduling.context import RequestContext
from ..scheduling.flow import Flow, Work
from ..steps import listed, named
from ..stores.sessions import Session
from .inputs import check_inputs
from .loaded import LoadedModel
from .segments import PlannedSegment

# In the kernels' inner-loop steps.
_WORK_PER_PLANNED_INSTRUCTION = 2**20

# Those of a request. Whoever finds the model checks its `version`.
FIELDS = ("inputs", "outputs", "store", "device", "precision", "seed", "version")

NewJob = Callable[[Graph, Session | None], Job]


class ModelCall:
    """Making one checks the request, and changes nothing."""

    def __init__(
        self,
        engine: Engine,
        references: References,
        loaded: LoadedModel,
        request: Mapping[str, Any],
    ) -> None:
        self._engine, self._loaded, devices = engine, loaded, engine.devices
        inputs = named(request, "inputs")
        self._inputs = check_inputs(loaded.inputs, inputs, references, engine.limits)
        # For each output to keep in the session, its id.
        self.ids = _parse_ids(named(request, "store"))
        self._outputs = _parse_outputs(loaded.program.outputs, request, self.ids)
        if request.get("precision") is not None:
            parse_precision(request["precision"])
        self._seed = fresh_seed() if request.get("seed") is None else request["seed"]
        self._seed = seed_bits(self._seed)
        homes = {
            name: each.storage.backend.device
            for name, each in zip(loaded.inputs, self._inputs, strict=True)
            if type(each.storage) is Storage
        }
        wanted = None if request.get("device") is None else devices.find(request["device"]).device
        self._backend = devices.backends[place("model", homes, wanted, devices.default.device)[0]]
        # The results by name. It is empty until their shapes are known.
        self.results: dict[str, Resident] = {}

    def run(
        self, context: RequestContext, session: Session | None = None, new_job: NewJob = Job
    ) -> Flow[dict[str, Operand]]:
        """The row-major results. Those that `store` names are in the session by then."""
        loaded, engine, limits = self._loaded, self._engine, self._engine.limits
        if loaded.setup is not None:
            yield from self._compute_constants(context, loaded.setup)
        nodes, arguments = self._arguments()
        key: Hashable = self._backend, self._outputs, *[each.shape for each in self._inputs]
        storages: dict[Placeholder, Any] = {}
        paused: Checkpoint | None = None
        read: Sequence[Array] = ()
        ops = cost = 0
        while True:
            if (segment := loaded.segments.find(key)) is None:
                yield Work(_WORK_PER_PLANNED_INSTRUCTION * len(loaded.program.code))
                segment = self._plan(paused and paused.resumed(read), limits.max_model_nodes - ops)
                loaded.segments.add(key, segment, context.reservation)
            ops, cost = ops + segment.ops, cost + segment.cost
            limits.check("max_batch_work", cost, "the call")
            storages.update(zip(segment.arguments, arguments, strict=False))
            nodes += segment.nodes(storages)
            if (paused := segment.end) is None:
                break
            awaited = [
                View(e.dtype, e.layout, storages.get(e.storage, loaded.weights.get(e.storage)))
                for e in paused.awaited.values()
            ]
            views = yield from engine.run(new_job(Graph((), nodes, awaited), session), context)
            read = [as_array(each).copy() for each in views if each is not None]
            key, nodes = (segment.key, *[each.tobytes() for each in read]), []
        self.results = dict(zip(self._outputs, nodes[-1].results, strict=True))
        job = new_job(Graph((), nodes, ()), session)
        job.stores = {id: self.results[name] for name, id in self.ids.items()}
        yield from engine.run(job, context)
        return {**self.results}

    def _arguments(self) -> tuple[list[Node], list[Any]]:
        """The storage of each input and of the seeds, after the nodes that copy some of them.

        A plan takes each input to be row-major from its storage's start, in the declared dtype.
        """
        nodes, storages = list[Node](), []
        for view, declared in zip(self._inputs, self._loaded.model.inputs, strict=True):
            if view.dtype != declared.dtype or view.layout.offset or not view.layout.is_row_major():
                cast = {"input": view, "dtype": NAMES[declared.dtype]}
                nodes.append(self._engine.check(to_dtype, cast, self._backend.device))
                view = nodes[-1].results[0]
            storages.append(view.storage)
        if count := len(self._loaded.program.seeds):
            seeds = np.random.SeedSequence(self._seed).generate_state(count, np.uint64)
            storages.append(seeds.view(int64))
        return nodes, storages

    @collection_paused()
    def _plan(self, start: Checkpoint | None, most_nodes: int) -> PlannedSegment:
        """With no `start`, it is the first segment."""
        loaded, arguments = self._loaded, list[Placeholder]()
        if start is None:
            shapes = [each.shape for each in self._inputs]
            start, arguments = start_of(loaded.program, loaded.model.inputs, shapes)
        traced = trace_segment(loaded.program, start, self._outputs, most_nodes)
        segment = PlannedSegment(traced, loaded.weights, self._backend, self._engine.limits)
        segment.arguments = arguments
        return segment

    def _compute_constants(self, context: RequestContext, setup: Graph) -> Flow[None]:
        """They are kept on the host, as weights are, so that every device can use them."""
        loaded, engine = self._loaded, self._engine
        yield Work(_WORK_PER_PLANNED_INSTRUCTION * len(setup.nodes))
        segment = PlannedSegment(Segment(setup, None), loaded.weights, self._backend, engine.limits)
        (node,) = segment.nodes({})
        views = yield from engine.run(Job(Graph((), [node], node.results)), context)
        # Another call may have got there first.
        if loaded.setup is not None:
            for output, view in zip(setup.outputs, views, strict=True):
                assert view is not None
                loaded.weights[output.storage] = Weight(view.storage)
            loaded.setup = None


def _parse_ids(store: Mapping[str, Any]) -> dict[str, str]:
    ids = {name: parse_name("store", id) for name, id in store.items()}
    if len(set(ids.values())) < len(ids):
        raise ArgumentError(f"store must give each output an id of its own; got {shown(store)}")
    return ids


def _parse_outputs(
    known: Collection[str], request: Mapping[str, Any], stored: Collection[str]
) -> tuple[str, ...]:
    """Those that are asked for or stored, in the model's order. By default, all."""
    if request.get("outputs") is None and not stored:
        return tuple(known)
    wanted = [*(known if request.get("outputs") is None else listed(request, "outputs")), *stored]
    for name in wanted:
        if type(name) is not str or name not in known:
            raise ArgumentError(unknown("output", name, known))
    if not wanted:
        raise ArgumentError("outputs must name at least one output")
    return tuple(filter(set(wanted).__contains__, known))
