"""A batch: steps, then fetches, then frees. Checking it changes nothing."""

from collections.abc import Iterator, Mapping
from typing import Any

from teletensor.spec.errors import ArgumentError, ConflictError, Error, shown, unknown
from teletensor.spec.graph import Graph, Node
from teletensor.spec.layout import HostView
from teletensor.spec.names import parse_name
from teletensor.spec.numbers import parse_integer
from teletensor.spec.ops import Op, find_op

from ..backends.protocol import Deadline
from .engine import Engine
from .execution import read_back
from .failures import Failure
from .job import Job, Outputs
from .memory.storage import Operand, Resident
from .references import References
from .stores.sessions import Session

_FIELDS = ("steps", "fetch", "free", "seq")
_STEP_FIELDS = ("op", "args", "store", "device")
_STEP_FIELD_SET = frozenset(_STEP_FIELDS)
# `max_steps` bounds the memory of the usual steps. A list's tensors may be as short as `[]`.
_USUAL_OPERANDS, _ITEMS_PER_TENSOR = 4, 32


def parse_store(op: Op, store: object) -> list[str]:
    """An id for each of the op's results, or none."""
    if store is None:
        return []
    if op.in_place:
        raise ArgumentError(f"{op.name}: an in-place op makes no new tensor to store")
    if not op.result_names:
        return [parse_name("store", store)]
    ids = [parse_name("store", each) for each in store] if type(store) is list else []
    if not len(ids) == len(set(ids)) == len(op.result_names):
        raise ArgumentError(
            f"{op.name}: store must be a list of different ids, one for each of "
            f"{', '.join(op.result_names)}; got {shown(store)}"
        )
    return ids


class Batch(Job):
    """A job that goes on after a step has failed, and whose names change before it starts."""

    noun = "batch"
    session: Session

    def __init__(
        self, engine: Engine, session: Session, references: References, request: Mapping[str, Any]
    ) -> None:
        references.stored, references.planned = session.tensors, {}
        for name in request:
            if name not in _FIELDS:
                raise ArgumentError(unknown("field", name, _FIELDS))
        self.seq = _parse_seq(session, request.get("seq"))
        self._repeats = self.seq == session.seq
        nodes = _check_steps(engine, references, [] if self._repeats else _listed(request, "steps"))
        # Any further node copies a tensor that is fetched, but is not row-major.
        self._step_count = len(nodes)
        self._fetch_numbers: dict[int, int] = {}
        outputs = self._check_fetches(engine, references, _listed(request, "fetch"), nodes)
        frees = {parse_name("an id to free", id) for id in _listed(request, "free")}
        engine.limits.check("max_batch_work", sum(each.meta.cost for each in nodes), "the batch")
        planned, references.planned = references.planned, {}
        stores = {id: view for id, view in planned.items() if id not in frees}
        super().__init__(Graph((), nodes, outputs), session, stores)
        self.frees = frees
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

    def keeps_errors(self) -> bool:
        return bool(self.seq and self._step_count)

    def compute(self, deadline: Deadline) -> Iterator[int]:
        session, failures = self.session, dict[int, Failure]()
        self._change_names()
        errors = session.errors if self._repeats else []
        if self.seq is not None:
            session.seq, session.errors = self.seq, errors
        try:
            yield from self._run_nodes(deadline, failures)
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

    def _change_names(self) -> None:
        """From now on only the nodes refer to a freed or replaced storage."""
        for id, view in self.stores.items():
            self.session.store(id, view)
        for id in self.frees:
            self.session.free(id)

    def _check_fetches(
        self, engine: Engine, references: References, fetches: list[Any], nodes: list[Node]
    ) -> list[Operand]:
        engine.limits.check("max_steps", len(fetches), "the batch's list 'fetch'")
        outputs: list[Operand] = []
        for number, tensor in enumerate(fetches):
            try:
                copies, output = engine.check_fetch(tensor, references.convert)
            except Error as error:
                error._fields = {"fetch": number}
                raise
            if copies:
                self._fetch_numbers[len(nodes)] = number
                nodes += copies
            outputs.append(output)
        return outputs


def _check_steps(engine: Engine, references: References, steps: list[Any]) -> list[Node]:
    """Each stored result is added to `references.planned`, where later steps find it."""
    engine.limits.check("max_steps", len(steps), "the batch's list 'step'")
    nodes: list[Node] = []
    listed_tensors = 0
    try:
        for step in steps:
            op, arguments = _parse_step(step)
            node = engine.check(op, arguments, step.get("device"), references.convert)
            if len(node.operands) > _USUAL_OPERANDS:
                listed_tensors += len(node.operands)
                what = f"with {_ITEMS_PER_TENSOR} for each tensor of a list, the batch"
                engine.limits.check("max_body_items", listed_tensors * _ITEMS_PER_TENSOR, what)
            for number, id in enumerate(parse_store(op, step.get("store"))):
                references.planned[id] = node.results[number]
            nodes.append(node)
    except Error as error:
        error._fields = {"step": len(nodes)}
        raise
    return nodes


def _parse_step(step: object) -> tuple[Op, dict[str, Any]]:
    if type(step) is not dict or type(step.get("op")) is not str:
        raise ArgumentError(f"a step must be an object that names its 'op'; got {shown(step)}")
    if not _STEP_FIELD_SET.issuperset(step):
        stray = next(name for name in step if name not in _STEP_FIELD_SET)
        raise ArgumentError(unknown("step field", stray, _STEP_FIELDS))
    op, arguments = find_op(step["op"]), step.get("args")
    if type(arguments) is not dict:
        raise ArgumentError(f"args must be an object of arguments; got {shown(arguments)}")
    return op, arguments


def _listed(request: Mapping[str, Any], name: str) -> list[Any]:
    items = request.get(name)
    if not isinstance(items, list | None):
        raise ArgumentError(f"{name} must be a list; got {shown(items)}")
    return items or []


def _parse_seq(session: Session, value: object) -> int | None:
    if value is None:
        return None
    if session.id is None:
        raise ArgumentError("seq needs a session; send X-Session-Id")
    try:
        seq = parse_integer(value)
    except Error as error:
        error.prefix("seq")
        raise
    if seq < 1 or seq not in (session.seq, session.seq + 1):
        raise ConflictError(
            f"seq is {shown(seq)}, but the session's next batch is number {session.seq + 1}"
        )
    return seq
