"""The session protocol, as tasks: batch n is settled before n + 1 is sent, so it runs once."""

import contextlib
import functools
import os
import secrets
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._http.connection import Headers, Request, is_timeout
from ..spec.codec import Message
from ..spec.errors import (
    AuthError,
    Error,
    OverloadedError,
    RequestTimeoutError,
    ServerError,
    SessionGoneError,
    TooLargeError,
    TransportError,
    from_reply,
)
from ..spec.names import AFTER_SEQ_HEADER, SESSION_HEADER
from ..spec.precision import parse_precision
from .server_info import MAX_BATCH_LOAD, ServerInfo, parse_server_info
from .step_queue import SentBatch, StepQueue
from .steps import (
    Caller,
    Failure,
    GraphStep,
    RemoteGraph,
    StorageRecord,
    fail_steps_with_same_weights,
)
from .tasks import BlockingCall, Exclusive, StartRenewals, Task, Value

# Seconds between the attempts at a request whose connection broke.
_RETRY_PAUSES = (0.05, 0.5)
_RENEWALS_PER_LEASE = 4
# Renewals also carry an idle client's frees, so they are this frequent even with a long lease.
_LONGEST_RENEWAL_SECONDS = 15.0
# How long `close` waits for the server. After that, the session ends when its lease runs out.
_CLOSE_SECONDS = 3.0
# These say nothing against the request itself, so the steps that wait for it stay queued.
_PASSING_ERRORS = (
    AuthError,
    OverloadedError,
    RequestTimeoutError,
    ServerError,
    SessionGoneError,
    TransportError,
)
_CLOSED = "the client is closed, and its tensors have ended with it"


class Lease:
    """One session on the server. A client opens another if the server ends this one."""

    def __init__(self, headers: Headers, seconds: float) -> None:
        self.headers = headers
        self.renewal_seconds = min(seconds / _RENEWALS_PER_LEASE, _LONGEST_RENEWAL_SECONDS)
        # The number of the latest batch that is known to have run.
        self.seq = 0
        self.has_ended = False
        # The batch that the server may or may not have run, and its number.
        self.unsettled: tuple[SentBatch, int] | None = None


class Read(NamedTuple):
    """A tensor to fetch from the server."""

    reference: Message
    # None for a weight, which belongs to no session.
    record: StorageRecord | None


class ClientSession:
    def __init__(self, precision: str | None) -> None:
        # The fields of every request that computes.
        self.options: Message = (
            {} if precision is None else {"precision": parse_precision(precision)}
        )
        self.queue = StepQueue()
        self.server_info: ServerInfo | None = None
        self.lease: Lease | None = None
        self._closing: Lease | None = None
        self.is_closed = False
        # The most load in one batch. A refusal as too large halves `_max_load` for the current
        # flush; if a proxy refused, `_default_max_load` keeps the lower limit for later flushes.
        self._default_max_load = self._max_load = MAX_BATCH_LOAD

    def check_open(self) -> None:
        if self.is_closed:
            raise SessionGoneError(_CLOSED)

    def has_queued(self) -> bool:
        self.check_open()
        return bool(self.queue.steps)

    def fetch_server_info(self, headers: Headers = ()) -> Task[ServerInfo]:
        info = yield from send_with_retries(
            Request("GET", "/info", headers=headers, is_counted=False)
        )
        self.server_info = parse_server_info(info)
        return self.server_info

    def flush(self) -> Task[None]:
        """Open the session if need be, and run what is queued."""
        yield Exclusive(self._with_lease(lambda lease: self._run_queue(lease, ())))

    def sync(self, caller: Caller) -> Task[None]:
        self.check_open()
        if self.lease is not None or self.queue.steps:
            yield Exclusive(self._with_lease(lambda lease: self._run_queue(lease, (), always=True)))
        for failure in self.queue.unraised():
            if failure.is_raised_by(caller):
                raise self.queue.mark_raised(failure)

    def read(self, reads: Sequence[Read]) -> Task[list[Any]]:
        """Run the queued steps, then fetch the tensors, as wire objects."""
        self._raise_if_spoiled(reads)
        reply = yield Exclusive(self._with_lease(lambda lease: self._run_queue(lease, reads)))
        self._raise_if_spoiled(reads)
        for each in reply["errors"]:
            if each["step"] is None:
                raise from_reply(None, each["code"], each["error"])
        outputs: list[Any] = reply["outputs"]
        return outputs

    def upload(self, record: StorageRecord, fields: Message) -> Task[None]:
        """Upload a tensor now. Queueing it would need a copy of the caller's memory."""

        def put(lease: Lease) -> Task[None]:
            if self.queue.dead or lease.unsettled is not None:
                yield from self._run_queue(lease, ())
            # After Ctrl-C or a broken connection the upload may still be on its way. With this
            # header, it cannot undo a later batch that frees the tensor or writes to it.
            headers = (*lease.headers, (AFTER_SEQ_HEADER, b"%d" % lease.seq))
            yield from send_with_retries(Request("PUT", f"/tensors/{record.id}", fields, headers))
            record.is_resident = True

        yield Exclusive(self._with_lease(put))

    def explain(self, step: GraphStep) -> Task[Message]:
        """Have the server time the launches of a call, after what is queued."""
        reads = [Read({}, record) for record in step.reads]

        def post(lease: Lease) -> Task[Message]:
            yield from self._run_queue(lease, ())
            self._raise_if_spoiled(reads)
            yield from _put_graph(lease, step.graph)
            path = f"/graphs/{step.graph.id}/explain"
            body = {**self.options, "args": step.fields["args"]}
            reply: Message = yield from send_with_retries(
                Request("POST", path, body, lease.headers)
            )
            return reply

        report: Message = yield Exclusive(self._with_lease(post))
        return report

    def renew(self) -> Task[None]:
        """Renew the lease, and free dead storages.

        It leaves the queue as it is, so it needs no lock: the next batch frees the same ids again.
        """
        lease = self.lease
        if lease is None or lease.has_ended:
            return
        body, seconds = {"free": self.queue.unused_ids()}, max(lease.renewal_seconds, 1)
        request = Request("POST", "/run", body, lease.headers, timeout=seconds, is_counted=False)
        if lease.unsettled is not None:
            # A /run would wait behind the unsettled batch, and take a place in the server's queue.
            request = request._replace(method="GET", path="/info", body=None)
        try:
            yield request
        except Error as error:
            lease.has_ended |= isinstance(error, SessionGoneError)

    def cancel(self) -> Task[None]:
        """Stop the unsettled batch, even if it has yet to reach the server. It takes no lock."""
        self.check_open()
        lease = self.lease
        if lease is not None and (unsettled := lease.unsettled) and unsettled[0].is_numbered:
            request = Request("POST", "/session/cancel", {"seq": unsettled[1]}, lease.headers)
            with contextlib.suppress(SessionGoneError):
                yield from send_with_retries(request)

    def close(self) -> Task[None]:
        """End the session. A second call, as from a SIGTERM handler, finishes a first one."""
        lease = self._closing = self.lease or self._closing
        self.is_closed, self.lease = True, None
        errors = [each.error() for each in self.queue.unraised() if each.caller]
        unraised = [str(each) for each in errors if each.code != "cancelled"]
        self.queue.fail_all(_CLOSED)
        if lease is not None and not lease.has_ended:
            with contextlib.suppress(Error):
                yield Request("DELETE", "/session", None, lease.headers, timeout=_CLOSE_SECONDS)
            lease.has_ended = True
        if unraised:
            others = f", as did {len(unraised) - 1} more" * (len(unraised) > 1)
            message = f"a teletensor op failed unnoticed{others}: {unraised[0]}"
            warnings.warn(message, stacklevel=1)

    def detach_after_fork(self) -> None:
        """In a forked child, forget the parent's session and tensors without ending them."""
        self.lease = self._closing = None
        self.queue.fail_all(
            "this tensor belongs to the parent process; after a fork, make it again. "
            "The client and its weights go on working"
        )

    def _raise_if_spoiled(self, reads: Sequence[Read]) -> None:
        for _, record in reads:
            if record is not None and record.failure is not None:
                raise self.queue.mark_raised(record.failure)

    def _with_lease(self, work: Callable[[Lease], Task[Value]]) -> Task[Value]:
        """Do the work in the current session, or in a new one if that has ended."""
        has_reopened = False
        while True:
            self.check_open()
            lease = self.lease
            try:
                if lease is not None and lease.has_ended:
                    self._abandon(lease)
                lease = self.lease or (yield from self._open_session())
                yield StartRenewals()
                return (yield from work(lease))
            except SessionGoneError:
                self.check_open()
                if lease is not None:
                    lease.has_ended = True
                if has_reopened:
                    raise
                has_reopened = True

    def _abandon(self, lease: Lease) -> None:
        if lease.unsettled is not None and lease.unsettled[0].is_answered:
            self._settle(lease)
        self.queue.fail_resident()
        self.lease = None

    def _open_session(self) -> Task[Lease]:
        # A private server ends a session with the process whose number its id starts with.
        headers = ((SESSION_HEADER, f"{os.getpid()}-{secrets.token_hex(16)}".encode()),)
        reply = yield from send_with_retries(
            Request("POST", "/session", None, headers, is_counted=False)
        )
        # With the session's header, a proxy asks the server that has the session.
        yield from self.fetch_server_info(headers)
        self.check_open()
        self.lease = lease = Lease(headers, reply["lease_seconds"])
        return lease

    def _run_queue(
        self, lease: Lease, reads: Sequence[Read], *, always: bool = False
    ) -> Task[Message]:
        """Send and settle every step that is queued by now. The last batch also fetches `reads`.

        With `always`, a request is made even if there is nothing to send.
        """
        if lease.unsettled is not None:
            yield from self._send(lease, [])
        remaining, self._max_load = len(self.queue.steps), self._default_max_load
        while True:
            self.check_open()
            batch = self.queue.next_batch(self._max_load)
            is_last = len(batch.steps) >= remaining
            wanted = is_last and not any(_spoiled(each.record, batch) for each in reads)
            fetch = [each.reference for each in reads] if wanted else []
            lease.unsettled = batch, lease.seq + batch.is_numbered
            batch.is_answered = not (batch.is_numbered or fetch or (always and is_last))
            reply = yield from self._send(lease, fetch)
            if reply is not None:
                if is_last:
                    return reply
                remaining -= len(batch.steps)

    def _send(self, lease: Lease, fetch: list[Message]) -> Task[Message | None]:
        """Send the unsettled batch. None if it was refused, and the queue can be tried again."""
        assert lease.unsettled is not None
        (batch, seq), reply = lease.unsettled, {}
        if not batch.is_answered:
            if not (yield from _put_graphs(lease, batch)):
                lease.unsettled = None
                return None
            number = seq if batch.is_numbered else None
            body = {**self.options, "seq": number, "fetch": fetch, **batch.request()}
            try:
                reply = yield from send_with_retries(Request("POST", "/run", body, lease.headers))
            except Error as error:
                if not self._recover_from_refusal(batch, error):
                    raise
                lease.unsettled = None
                return None
            failed = [each for each in reply["errors"] if each["step"] is not None]
            if failed:
                batch.fail_steps(failed)
            if batch.model_step is not None:
                batch.model_step.described = reply.get("described") or ()
            batch.is_answered = True
        self._settle(lease)
        return reply

    def _settle(self, lease: Lease) -> None:
        assert lease.unsettled is not None
        batch, lease.seq = lease.unsettled
        self.queue.settle(batch)
        lease.unsettled = None

    def _recover_from_refusal(self, batch: SentBatch, refusal: Error) -> bool:
        """Fail the step that the server refused, or halve a batch that was too large.

        True if so: the batch has not run, and the queue can be sent again. False for other errors.
        """
        step = refusal._fields.get("step")
        if isinstance(step, int):
            batch.sent[step].fail(refusal)
            if refusal.code in ("weights_changed", "unknown_weight"):
                fail_steps_with_same_weights(batch.sent[step], batch.sent)
        elif not isinstance(refusal, TooLargeError) or "fetch" in refusal._fields or not batch.sent:
            return False
        elif len(batch.sent) == 1:
            batch.sent[0].fail(refusal)
        else:
            self._max_load = sum(each.load for each in batch.sent) / 2
            if not refusal._fields:
                # A 413 that is not in our format is a proxy's, whose limit /info does not give.
                self._default_max_load = self._max_load
        return True


def _put_graphs(lease: Lease, batch: SentBatch) -> Task[bool]:
    """Send the graphs that the batch calls. False if one was refused, and its calls have failed."""
    calls = [step for step in batch.sent if type(step) is GraphStep]
    for graph in dict.fromkeys(step.graph for step in calls):
        try:
            yield from _put_graph(lease, graph)
        except _PASSING_ERRORS:
            raise
        except Error as refusal:
            for step in calls:
                if step.graph is graph:
                    step.fail(from_reply(refusal.status, refusal.code, str(refusal)))
            return False
    return True


def _put_graph(lease: Lease, graph: RemoteGraph) -> Task[None]:
    if graph.lease is not lease:
        yield from send_with_retries(
            Request("PUT", f"/graphs/{graph.id}", graph.body, lease.headers)
        )
        graph.lease = lease


def _spoiled(record: StorageRecord | None, batch: SentBatch) -> Failure | None:
    return None if record is None else record.failure or batch.spoiled.get(record)


def send_with_retries(request: Request) -> Task[Any]:
    """Send an idempotent request, and send it again if its connection breaks."""
    for pause in _RETRY_PAUSES:
        try:
            return (yield request)
        except TransportError as error:
            if error.__cause__ is None or is_timeout(error.__cause__):
                raise
        yield BlockingCall(functools.partial(time.sleep, pause))
    return (yield request)
