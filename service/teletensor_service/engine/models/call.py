"""One call of a model. Its request is checked, and its functions are called in turn."""

import functools
from collections.abc import Callable, Collection, Hashable, Mapping
from copy import copy as copy_object
from typing import Any

import numpy as np

from teletensor.spec.declare.seeds import fresh_seed, seed_bits, seed_tensor
from teletensor.spec.dtypes import NAMES
from teletensor.spec.errors import ArgumentError, shown, unknown
from teletensor.spec.graph import Graph, Node
from teletensor.spec.layout import Layout, View
from teletensor.spec.names import parse_name
from teletensor.spec.ops.copy import copy, to_dtype
from teletensor.spec.placement import place
from teletensor.spec.precision import HIGHEST

from ...onnx.instructions import signature
from ...onnx.tracing import Segment
from ...planner.dataflow import fills
from ..engine import Convert, Engine
from ..job import Job
from ..memory.storage import Operand, Resident, Storage
from ..scheduling.context import RequestContext
from ..scheduling.flow import Flow
from ..steps import listed, named, parsed
from ..stores.loaded_model import LoadedModel
from ..stores.sessions import Session
from .batching import Place, count_rows
from .inputs import check_inputs
from .interpreter import Interpreter, host_view, planning_work
from .segment import PlannedSegment
from .whole_call import WholeCall, can_run_whole

# Those of a request. Whoever finds the model checks its `version`.
FIELDS = ("inputs", "outputs", "store", "device", "precision", "seed", "version")

NewJob = Callable[[Graph, Session | None], Job]


class ModelCall:
    """Making one checks the request, and changes nothing. `convert` is `Op.bind`'s."""

    # Whether it may run as a `WholeCall`, or make one.
    may_run_whole = True

    def __init__(
        self,
        engine: Engine,
        convert: Convert,
        loaded: LoadedModel,
        request: Mapping[str, Any],
    ) -> None:
        self._engine, self._loaded, devices = engine, loaded, engine.devices
        inputs = named(request, "inputs")
        self._inputs = check_inputs(loaded.inputs, inputs, convert, engine.limits)
        # For each output to keep in the session, its id.
        self.ids = _parse_ids(named(request, "store"))
        self._outputs = _parse_outputs(loaded.program.outputs, request, self.ids)
        self._precision = engine.precision(request.get("precision"), loaded.model.options.precision)
        seed = parsed(request, "seed", seed_bits)
        if seed is None:
            seed = seed_bits(fresh_seed()) if loaded.program.seeds else 0
        self._seed = seed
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
    ) -> Flow[dict[str, Resident]]:
        """The row-major results. Those that `store` names are in the session by then."""
        loaded, device = self._loaded, self._backend.device
        most_rows = loaded.model.options.max_batch or 0
        # The calls of a batch could not each draw from their own seed.
        if not (most_rows and 0 < count_rows(self._inputs) < most_rows) or loaded.program.seeds:
            return (yield from self.run_alone(context, session, new_job))
        key = context.owner, device, self._precision, self._outputs
        # The kind of job decides whether a waiting call goes on after its client has left.
        context.job = new_job(Graph((), (), ()), session)
        with Place(context, loaded.waiting_calls, key, self._inputs) as place:
            run_batch = functools.partial(self._run_batch, context)
            rows = yield from place.results(self._engine, device, most_rows, run_batch)
            if rows is None:
                return (yield from self.run_alone(context, session, new_job))
        self.results, nodes = rows, list[Node]()
        if self.ids:
            for name in self.ids:
                self.results[name] = self._own_storage(rows[name], set(), nodes)
            yield from self._finish(new_job(Graph((), nodes, ()), session), context)
        return self.results

    def run_alone(
        self, context: RequestContext, session: Session | None = None, new_job: NewJob = Job
    ) -> Flow[dict[str, Resident]]:
        """As `run`, but never in a batch with other calls."""
        loaded, nodes = self._loaded, list[Node]()
        if loaded.weights is None:
            yield from self._run_setup(context)
        arguments = self._arguments(nodes)
        signatures = map(signature, arguments.values())
        key = self._backend.device, self._precision, self._outputs, *signatures
        if self.may_run_whole and (whole := loaded.whole_calls.find(key)):
            values = whole.apply(arguments, nodes)
        else:
            values = yield from self._interpret(
                context, lambda graph: new_job(graph, session), key, arguments, nodes
            )
        taken = {each.storage for each in self._inputs if type(each.storage) is Storage}
        self.results = {
            name: self._own_storage(values[name], taken, nodes) for name in self._outputs
        }
        job = new_job(Graph((), nodes, ()), session)
        # A storage then goes with the last node that reads it.
        del arguments, values, nodes
        yield from self._finish(job, context)
        return self.results

    def _interpret(
        self,
        context: RequestContext,
        new_job: Callable[[Graph], Job],
        key: Hashable,
        arguments: dict[str, Any],
        nodes: list[Node],
    ) -> Flow[dict[str, Any]]:
        """The outputs by name. It adds the nodes that have yet to run for them."""
        loaded, backend, first = self._loaded, self._backend, len(nodes)
        assert loaded.weights is not None
        program, values = loaded.program, loaded.weights | arguments
        interpreter = Interpreter(
            self._engine, context, backend, self._precision, loaded.segments, new_job, nodes
        )
        unwanted = {value for name, value in program.outputs.items() if name not in self._outputs}
        for call in program.calls:
            yield from interpreter.call(call, values, unwanted)
        interpreter.check_support()
        outputs = {name: values[program.outputs[name]] for name in self._outputs}
        is_static = self.may_run_whole and not interpreter.reads
        if is_static and can_run_whole(arguments, outputs) and loaded.count_call(key):
            yield planning_work(len(nodes))
            whole = WholeCall(nodes[first:], arguments, outputs, backend)
            # Its one arena must not make a call fail that its segments' arenas would serve.
            if 2 * whole.plan.working_bytes <= context.reservation.room(backend.device):
                loaded.whole_calls.add(key, whole, whole.bytes, context.reservation)
        return outputs

    def _finish(self, job: Job, context: RequestContext) -> Flow[object]:
        job.stores = {id: self.results[name] for name, id in self.ids.items()}
        return self._engine.run(job, context)

    def _run_batch(
        self, context: RequestContext, inputs: list[Operand], nodes: list[Node]
    ) -> Flow[dict[str, Resident]]:
        if nodes:
            yield from self._engine.run(Job(Graph((), nodes, ())), context)
        batch = copy_object(self)
        batch._inputs, batch.ids = inputs, {}
        return (yield from batch.run_alone(context))

    def _arguments(self, nodes: list[Node]) -> dict[str, Any]:
        """The inputs and the seeds by name. Copies spare each layout a plan of its own."""
        arguments: dict[str, Any] = {}
        for view, declared in zip(self._inputs, self._loaded.model.inputs, strict=True):
            if view.dtype != declared.dtype or view.layout != Layout.row_major(view.shape):
                casting = {"input": view, "dtype": NAMES[declared.dtype]}
                nodes.append(self._engine.check(to_dtype, casting, self._backend.device))
                view = nodes[-1].results[0]
            arguments[declared.name] = self._loaded.as_argument(declared.name, view)
        if names := self._loaded.program.seeds:
            seeds = np.random.SeedSequence(self._seed).generate_state(len(names), np.uint64)
            for name, seed in zip(names, seeds.tolist(), strict=True):
                arguments[name] = seed_tensor(seed)
        return arguments

    def _own_storage(self, value: Any, taken: set[Storage], nodes: list[Node]) -> Resident:
        """The value itself if it fills a storage that the call has made, and else a copy."""
        view: View[Any] = value if type(value) is View else host_view(value)
        if type(view.storage) is not Storage or view.storage in taken or not fills(view):
            nodes.append(self._engine.check(copy, {"input": view}, self._backend.device))
            view = nodes[-1].results[0]
        taken.add(view.storage)
        return View(view.dtype, Layout.row_major(view.shape), view.storage)

    def _run_setup(self, context: RequestContext) -> Flow[None]:
        loaded, engine, nodes = self._loaded, self._engine, list[Node]()
        yield planning_work(len(loaded.program.setup.nodes))
        traced = Segment(loaded.program.setup, {}, 0)
        # Calls of every precision share the results.
        setup = PlannedSegment(traced, (), self._backend, HIGHEST, engine.limits)
        if setup.lacks:
            setup = PlannedSegment(traced, (), engine.devices.cpu, HIGHEST, engine.limits)
        setup.apply({**loaded.stored}, nodes)
        views = yield from engine.run(Job(Graph((), nodes, nodes[0].results)), context)
        # Another call may have got there first.
        if loaded.weights is None:
            loaded.finish_setup([each.storage for each in views if each is not None])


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
