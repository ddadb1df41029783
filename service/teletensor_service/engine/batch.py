"""A batch: steps, then fetches, then frees. Checking it changes nothing."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any

from teletensor.spec.errors import ArgumentError, ConflictError, Error, shown, unknown
from teletensor.spec.layout import HostView
from teletensor.spec.names import parse_name
from teletensor.spec.numbers import parse_integer
from teletensor.spec.ops import Op, find_op

from ..backends import Backend
from .dispatcher import Key
from .doubts import Doubts
from .engine import Engine, Job
from .failures import Failure
from .footprint import reserve_fetches, reserve_steps
from .quotas import Hold
from .references import References
from .sessions import Session, session_gone

_FIELDS = ("steps", "fetch", "free", "seq")
_STEP_FIELDS = ("op", "args", "store", "device")
_STEP_FIELD_SET = frozenset(_STEP_FIELDS)
# What a step costs before its kernel starts, in the kernels' inner-loop steps.
_WORK_PER_STEP = 1024
# `max_steps` bounds the memory of the usual steps. A list's tensors may be as short as `[]`.
_USUAL_OPERANDS, _ITEMS_PER_TENSOR = 4, 32

Report = dict[str, Any]
# The fetched tensors, with None for each that is spoiled, and the errors.
Outcome = tuple[list[HostView | None], list[Report]]


def parse_store(op: Op, id: object) -> str:
    if op.in_place:
        raise ArgumentError(f"{op.name}: an in-place op makes no new tensor to store")
    return parse_name("store", id)


class Batch:
    """Make it and run it within one turn of the session."""

    def __init__(
        self, engine: Engine, session: Session, references: References, request: Mapping[str, Any]
    ) -> None:
        self._engine, self._session, self._references = engine, session, references
        references.stored, references.planned = session.tensors, {}
        for name in request:
            if name not in _FIELDS:
                raise ArgumentError(unknown("field", name, _FIELDS))
        self._seq = _parse_seq(session, request.get("seq"))
        self._repeats = self._seq == session.seq
        self.keys: set[Key] = set()
        self.work, self.is_prompt, self._listed_tensors = 0, True, 0
        self._cost = 0
        self._steps = self._check("step", [] if self._repeats else _listed(request, "steps"))
        self.fetches = self._check("fetch", _listed(request, "fetch"))
        self._frees = {parse_name("an id to free", id) for id in _listed(request, "free")}
        engine.limits.check("max_batch_work", self._cost, "the batch")

    def changes_session(self) -> bool:
        writes = (job.op.in_place and job.out.storage in job.storages() for job in self._steps)
        return bool(self._seq or self._frees or self._references.planned) or any(writes)

    def reserve(self, hold: Hold) -> None:
        """The last check: that there is room for its peak, and for what it leaves."""
        tensors, planned = self._session.tensors, self._references.planned
        kept = planned.keys() - self._frees
        if new := len(kept) - len(kept & tensors.keys()):
            count = hold.account.tensors + new - len(self._frees & tensors.keys())
            self._engine.limits.check("max_tensors", count, "after this batch, the owner")
        if self._seq and self._steps:
            # Only the errors that its other sessions keep can take an owner past its limit.
            hold.check_stored("the errors that its sessions keep", self._session.error_bytes)
        dropped = (tensors[id] for id in self._frees.union(planned) if id in tensors)
        reserve_steps(hold, self._steps, self.fetches, [planned[id] for id in kept], dropped)
        reserve_fetches(hold, self.fetches)

    def run(self, should_pause: Callable[[], bool]) -> Generator[int, None, Outcome]:
        """Pauses between steps when asked to, with the devices at rest, to yield the next work."""
        session = self._session
        # From here on only its jobs refer to a freed or replaced storage, which therefore goes
        # with the last of them.
        self._apply_names()
        errors = session.errors if self._repeats else []
        if self._seq is not None:
            session.seq, session.errors = self._seq, errors
        try:
            yield from self._run_steps(errors, should_pause)
        finally:
            session.count_errors()
        return self._fetch(errors)

    def _apply_names(self) -> None:
        session, planned = self._session, self._references.planned
        for id in planned.keys() - self._frees:
            session.store(id, planned[id])
        for id in self._frees & session.tensors.keys():
            session.free(id)
        planned.clear()

    def _run_steps(self, errors: list[Report], should_pause: Callable[[], bool]) -> Iterator[int]:
        """The devices are waited for once, at the end, unless a step fails or it pauses."""
        session, launch = self._session, self._engine.launch
        doubts, busy = Doubts(), set[Backend]()

        def report(failures: Mapping[int, Failure]) -> None:
            errors.extend(
                {"step": step, "error": failure.message, "code": failure.code}
                for step, failure in failures.items()
            )

        for number in range(len(self._steps)):
            if number and should_pause():
                report(doubts.settle(busy))
                yield self._steps[0].meta.work
            if session.is_closed:
                raise session_gone(session.id)
            job = self._steps.popleft()
            busy.add(job.out.storage.backend)
            try:
                verdict = launch(job)
            except Exception as cause:
                own = Failure.of(cause)
            else:
                if verdict is not None or doubts:
                    doubts.note(number, job, verdict)
                continue
            if doubts:
                # What this step read may have been nonsense, which is then the first cause.
                report(doubts.settle(busy))
            failure = next((each.failure for each in job.storages() if each.failure), own)
            job.out.storage.spoil(failure)
            report({number: failure})
        report(doubts.settle(busy))
        if doubts.lost is not None:
            raise doubts.lost.error()

    def _fetch(self, errors: list[Report]) -> Outcome:
        """A fetch gets an error of its own unless a step's already gives the cause."""
        outputs: list[HostView | None] = []
        reported, errors = {(each["code"], each["error"]) for each in errors}, errors.copy()
        for number, job in enumerate(self.fetches):
            try:
                outputs.append(self._engine.read(job))
            except Exception as cause:
                outputs.append(None)
                code, message = failure = Failure.of(cause)
                if failure not in reported:
                    errors.append({"step": None, "fetch": number, "error": message, "code": code})
        return outputs, errors

    def _check(self, part: str, items: list[Any]) -> deque[Job]:
        self._engine.limits.check("max_steps", len(items), f"the batch's list {part!r}")
        jobs: deque[Job] = deque()
        prepare = self._prepare_step if part == "step" else self._prepare_fetch
        try:
            for item in items:
                job = prepare(item)
                self.keys.update(job.keys)
                self.work += job.meta.work + _WORK_PER_STEP
                self._cost += job.meta.cost
                self.is_prompt &= job.is_prompt()
                jobs.append(job)
        except Error as error:
            error._fields = {part: len(jobs)}
            raise
        return jobs

    def _prepare_step(self, step: object) -> Job:
        if type(step) is not dict or type(step.get("op")) is not str:
            raise ArgumentError(f"a step must be an object that names its 'op'; got {shown(step)}")
        if not _STEP_FIELD_SET.issuperset(step):
            stray = next(name for name in step if name not in _STEP_FIELD_SET)
            raise ArgumentError(unknown("step field", stray, _STEP_FIELDS))
        op, arguments, store = find_op(step["op"]), step.get("args"), step.get("store")
        if type(arguments) is not dict:
            raise ArgumentError(f"args must be an object of arguments; got {shown(arguments)}")
        references = self._references
        job = self._engine.prepare(op, arguments, step.get("device"), references.convert)
        if len(job.operands) > _USUAL_OPERANDS:
            self._listed_tensors += len(job.operands)
            what = f"with {_ITEMS_PER_TENSOR} for each tensor of a list, the batch"
            items = self._listed_tensors * _ITEMS_PER_TENSOR
            self._engine.limits.check("max_body_items", items, what)
        if store is not None:
            references.planned[parse_store(op, store)] = job.out
        return job

    def _prepare_fetch(self, tensor: object) -> Job:
        return self._engine.prepare_read(tensor, self._references.convert)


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
