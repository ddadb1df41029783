"""A batch: steps, then fetches, then frees. Checking it changes nothing."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

from teletensor.spec.errors import ArgumentError, ConflictError, Error, shown
from teletensor.spec.graph import Graph, Node
from teletensor.spec.layout import HostView
from teletensor.spec.names import parse_name
from teletensor.spec.numbers import parse_integer

from ..backends.protocol import Deadline
from .engine import Engine
from .execution import read_back
from .failures import Failure
from .graphs.call import check_call, find_graph, parse_output_ids
from .job import Job, Outputs
from .memory.storage import Operand, Resident
from .models.step import ModelStep
from .references import References, reference_to
from .scheduling.context import RequestContext
from .scheduling.flow import Flow, Work
from .steps import check_fields, check_steps, listed, parse_step, parse_store
from .stores.graphs import Specialization
from .stores.sessions import Session

_FIELDS = dict.fromkeys(("steps", "fetch", "free", "seq", "describe", "precision")).keys()
_STEP_FIELDS = dict.fromkeys(("op", "args", "store", "device")).keys()
_CALL_FIELDS = dict.fromkeys(("graph", "args", "store")).keys()


class Batch(Job):
    """A job that goes on after a step has failed, and whose names change before it starts."""

    noun = "batch"
    session: Session

    def __init__(
        self, engine: Engine, session: Session, references: References, request: Mapping[str, Any]
    ) -> None:
        references.stored, references.planned, references.captured = session.tensors, {}, {}
        check_fields("field", request, _FIELDS)
        self.seq = _seq_in_turn(session, request.get("seq"))
        self._repeats = self.seq == session.seq
        precision = engine.precision(request.get("precision"))
        unplanned: dict[Specialization, int] = {}
        check = functools.partial(_check_step, engine, session, references, precision, unplanned)
        steps = [] if self._repeats else listed(request, "steps")
        last: Any = steps[-1] if steps else None
        calls_model = type(last) is dict and "model" in last
        if calls_model and last.get("precision") is None:
            last = {**last, "precision": request.get("precision")}
        nodes = check_steps(engine.limits, steps[:-1] if calls_model else steps, check, "batch")
        self._model_name = last["model"] if calls_model else None
        # It runs after the nodes, and after the fetches have been read.
        self.model_step = (
            _check_model(engine, references, last, len(nodes)) if calls_model else None
        )
        self._described = _parse_described(engine, request) if "describe" in request else []
        # Any further node copies a tensor that is fetched, but is not row-major.
        self._step_count = len(nodes)
        self._fetch_numbers: dict[int, int] = {}
        outputs = self._check_fetches(engine, references, listed(request, "fetch"), nodes)
        frees = {parse_name("an id to free", id) for id in listed(request, "free")}
        engine.limits.check("max_batch_work", sum(each.meta.cost for each in nodes), "the batch")
        planned, references.planned, references.captured = references.planned, {}, {}
        stores = {id: view for id, view in planned.items() if id not in frees}
        super().__init__(Graph((), nodes, outputs), session, stores, precision)
        self.frees, self.unplanned_steps = frees, sum(unplanned.values())
        engine.limits.check("max_steps", self.unplanned_steps, "in graphs to plan, the batch")
        # As the reply has them.
        self.errors: list[dict[str, Any]] = []

    def origin(self, node: int) -> dict[str, int]:
        return {"step": node} if node < self._step_count else {"fetch": self._fetch_numbers[node]}

    def output_origin(self, output: int) -> dict[str, int]:
        return {"fetch": output}

    def dropped(self) -> list[Resident]:
        tensors = self.session.tensors
        return [tensors[id] for id in {*self.frees, *self.stores} if id in tensors]

    def changes_session(self) -> bool:
        return bool(self.seq) or super().changes_session()

    def number_to_cancel(self) -> int | None:
        """A batch that is sent again only fetches, which no cancellation is meant for."""
        return None if self._repeats else self.seq

    def keeps_errors(self) -> bool:
        return bool(self.seq and (self._step_count or self.model_step))

    def compute(self, deadline: Deadline, context: RequestContext | None = None) -> Iterator[Work]:
        session, failures = self.session, dict[int, Failure]()
        self._change_names()
        errors = session.errors if self._repeats else []
        if self.seq is not None:
            session.seq, session.errors = self.seq, errors
        try:
            yield from self._run_nodes(deadline, context, failures)
        finally:
            errors += (
                {"step": step, "error": failure.message, "code": failure.code}
                for step, failure in failures.items()
                if step < self._step_count
            )
            session.count_errors()
        self.errors = errors.copy()

    def read_outputs(self) -> Outputs:
        """A fetch gets an error of its own unless a step's already gives the cause."""
        outputs: list[HostView | None] = []
        reported = {(each["code"], each["error"]) for each in self.errors}
        for number, output in enumerate(self.outputs):
            try:
                outputs.append(read_back(output, is_shared=True))
            except Exception as cause:
                outputs.append(None)
                code, message = failure = Failure.of(cause)
                if failure not in reported:
                    error = {"step": None, "fetch": number, "error": message, "code": code}
                    self.errors.append(error)
        return outputs

    def call_model(self, context: RequestContext) -> Flow[None]:
        assert self.model_step is not None
        session, context.model = self.session, self._model_name
        if failure := (yield from self.model_step.run(context, session)):
            self.errors.append(
                {"step": self._step_count, "error": failure.message, "code": failure.code}
            )
            if self.seq is not None:
                session.errors.append(self.errors[-1])
                session.count_errors()
        for id in self.frees:
            session.free(id)

    def descriptions(self) -> list[dict[str, Any] | None]:
        """Of the tensors that `describe` names, as they are now."""
        tensors = self.session.tensors
        return [_described(id, tensors[id]) if id in tensors else None for id in self._described]

    def _change_names(self) -> None:
        """From now on only the nodes refer to a freed or replaced storage."""
        for id, view in self.stores.items():
            self.session.store(id, view)
        for id in self.frees:
            self.session.free(id)
        for id in self.frees & self.session.graphs.keys():
            self.session.free_graph(id)

    def _check_fetches(
        self, engine: Engine, references: References, fetches: list[Any], nodes: list[Node]
    ) -> list[Operand]:
        engine.limits.check("max_steps", len(fetches), "the batch's list 'fetch'")
        outputs: list[Operand] = []
        later = [*self.model_step.ids.values()] if self.model_step else []
        for number, tensor in enumerate(fetches):
            try:
                if type(tensor) is dict and tensor.get("id") in later:
                    raise ArgumentError("a batch cannot fetch the results of its model's call")
                copies, output = engine.check_fetch(tensor, references.convert)
            except Error as error:
                error._fields = {"fetch": number}
                raise
            if copies:
                self._fetch_numbers[len(nodes)] = number
                nodes += copies
            outputs.append(output)
        return outputs


def _check_step(
    engine: Engine,
    session: Session,
    references: References,
    precision: str,
    unplanned: dict[Specialization, int],
    step: Any,
) -> Node:
    """Each stored result is added to `references.planned`, where later steps find it.

    A graph that has no plan for this call is added to `unplanned`, with its number of steps.
    """
    node: Node
    if type(step) is dict and "model" in step:
        raise ArgumentError("a model's call must be the last step of its batch")
    if type(step) is dict and "graph" in step:
        check_fields("step field", step, _CALL_FIELDS)
        stored = find_graph(session.graphs, step["graph"])
        node = call = check_call(stored, references, step, precision)
        if not call.specialization.plans:
            unplanned[call.specialization] = len(call.graph.graph.nodes)
        ids = parse_output_ids(step.get("store"), len(node.results))
    else:
        op, arguments = parse_step(step, _STEP_FIELDS)
        node = engine.check(op, arguments, step.get("device"), references.convert)
        ids = parse_store(node, step.get("store"))
    for number, id in enumerate(ids):
        references.planned[id] = node.results[number]
    return node


def _parse_described(engine: Engine, request: Mapping[str, Any]) -> list[str]:
    ids = listed(request, "describe")
    engine.limits.check("max_steps", len(ids), "the batch's list 'describe'")
    return [parse_name("an id to describe", each) for each in ids]


def _described(id: str, view: Resident) -> dict[str, Any]:
    return {**reference_to(id, view), "device": view.storage.backend.device}


def _check_model(engine: Engine, references: References, step: Any, number: int) -> ModelStep:
    try:
        return ModelStep(engine, references, step)
    except Error as error:
        error._fields = {"step": number}
        raise


def parse_seq(session: Session, value: object) -> int | None:
    if value is None:
        return None
    if session.id is None:
        raise ArgumentError("seq needs a session; send X-Session-Id")
    try:
        return parse_integer(value)
    except Error as error:
        error.prefix("seq")
        raise


def _seq_in_turn(session: Session, value: object) -> int | None:
    seq = parse_seq(session, value)
    if seq is not None and (seq < 1 or seq not in (session.seq, session.seq + 1)):
        raise ConflictError(
            f"seq is {shown(seq)}, but the session's next batch is number {session.seq + 1}"
        )
    return seq
