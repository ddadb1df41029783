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
from ..spec.errors import Error, SessionGoneError, TooLargeError, TransportError, from_reply
from ..spec.names import AFTER_SEQ_HEADER, SESSION_HEADER
from ..spec.outline import BYTES_PER_ITEM
from .step_queue import Batch, StepQueue
from .steps import Caller, Failure, StorageRecord, fail_users_of_its_set, trace_failures
from .tasks import BlockingCall, Exclusive, StartRenewals, Task, Value

# Seconds between the attempts at a request whose connection broke.
_RETRY_PAUSES = (0.05, 0.5)
_RENEWALS_PER_LEASE = 4
# Renewals also carry an idle client's frees.
_LONGEST_RENEWAL_SECONDS = 15.0
# The lease ends a session that the server cannot be told to close.
_CLOSE_SECONDS = 3.0
# Threads can overshoot a full queue a little, which should not cost a second request.
_MAX_BATCH_LOAD = 1.25
# The work is some tens of seconds on a few CPU cores.
_MAX_BATCH_STEPS, _MAX_BATCH_WORK = 4096, 1e12
_MAX_BATCH_DATA_BYTES = 8 * 2**20
_CLOSED = "the client is closed, and its tensors have ended with it"


class ServerInfo(NamedTuple):
    """What tensors need to know of the server without asking it."""

    default_device: str
    devices: tuple[str, ...]
    # Each of these fills a batch: inline data, steps and work.
    batch_bytes: int
    batch_steps: float
    batch_work: float


class Lease:
    """One session on the server."""

    def __init__(self, headers: Headers, seconds: float) -> None:
        self.headers = headers
        self.renewal_seconds = min(seconds / _RENEWALS_PER_LEASE, _LONGEST_RENEWAL_SECONDS)
        self.seq = 0
        self.has_ended = False
        # The batch that the server may or may not have run, and its number.
        self.unsettled: tuple[Batch, int] | None = None


class Read(NamedTuple):
    reference: Message
    # None for a weight.
    record: StorageRecord | None


class ClientSession:
    def __init__(self) -> None:
        self.queue = StepQueue()
        self.server_info: ServerInfo | None = None
        self.lease: Lease | None = None
        self._closing: Lease | None = None
        self.is_closed = False
        # For every batch, and for those of the current flush.
        self._usual_load = self._max_load = _MAX_BATCH_LOAD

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
        try:
            limits = info["limits"]
            inline_bytes = min(limits["max_body_bytes"], limits["max_body_items"] * BYTES_PER_ITEM)
            self.server_info = ServerInfo(
                info["default_device"],
                tuple(each["device"] for each in info["devices"]),
                min(_MAX_BATCH_DATA_BYTES, inline_bytes // 2 + 1),
                min(_MAX_BATCH_STEPS, limits["max_steps"] / _MAX_BATCH_LOAD),
                min(_MAX_BATCH_WORK, limits["max_batch_work"] / 2),
            )
        except (KeyError, TypeError):
            raise TransportError("/info lists no devices; is that a teletensor server?") from None
        return self.server_info

    def flush(self) -> Task[None]:
        """Open the session if need be, and run what is queued."""
        yield Exclusive(self._leased(lambda lease: self._run_queue(lease, ())))

    def sync(self, caller: Caller) -> Task[None]:
        self.check_open()
        if self.lease is not None or self.queue.steps:
            yield Exclusive(self._leased(lambda lease: self._run_queue(lease, (), always=True)))
        for failure in self.queue.unraised():
            if failure.concerns(caller):
                raise self.queue.to_raise(failure)

    def read(self, reads: Sequence[Read]) -> Task[list[Any]]:
        """The wire's tensor for each, behind the queued steps."""
        self._raise_if_spoiled(reads)
        reply = yield Exclusive(self._leased(lambda lease: self._run_queue(lease, reads)))
        self._raise_if_spoiled(reads)
        for each in reply["errors"]:
            if each["step"] is None:
                raise from_reply(None, each["code"], each["error"])
        outputs: list[Any] = reply["outputs"]
        return outputs

    def upload(self, record: StorageRecord, fields: Message) -> Task[None]:
        """Store a tensor now, so that its memory need not be copied."""

        def put(lease: Lease) -> Task[None]:
            if self.queue.dead or lease.unsettled is not None:
                yield from self._run_queue(lease, ())
            # After Ctrl-C or a broken connection the upload may still be on its way. With this
            # header, it cannot undo a later batch that frees the tensor or writes to it.
            headers = (*lease.headers, (AFTER_SEQ_HEADER, b"%d" % lease.seq))
            yield from send_with_retries(Request("PUT", f"/tensors/{record.id}", fields, headers))
            record.is_resident = True

        yield Exclusive(self._leased(put))

    def renew(self) -> Task[None]:
        """Needs no turn and changes nothing here: the next batch frees the same ids again."""
        lease = self.lease
        if lease is None or lease.has_ended:
            return
        body, seconds = {"free": self.queue.unused_ids()}, max(lease.renewal_seconds, 1)
        request = Request("POST", "/run", body, lease.headers, timeout=seconds, is_counted=False)
        if lease.unsettled is not None:
            # It would wait behind that batch, and take up a place in the server's queue.
            request = request._replace(method="GET", path="/info", body=None)
        try:
            yield request
        except Error as error:
            lease.has_ended |= isinstance(error, SessionGoneError)

    def close(self) -> Task[None]:
        """A second call, as from a SIGTERM handler, finishes what the first has not."""
        lease = self._closing = self.lease or self._closing
        self.is_closed, self.lease = True, None
        unraised = [str(each.error()) for each in self.queue.unraised() if each.caller]
        self.queue.lose_all(_CLOSED)
        if lease is not None and not lease.has_ended:
            with contextlib.suppress(Error):
                yield Request("DELETE", "/session", None, lease.headers, timeout=_CLOSE_SECONDS)
            lease.has_ended = True
        if unraised:
            others = f", as did {len(unraised) - 1} more" * (len(unraised) > 1)
            message = f"a teletensor op failed unnoticed{others}: {unraised[0]}"
            warnings.warn(message, stacklevel=1)

    def leave_to_parent(self) -> None:
        """In a forked child."""
        self.lease = self._closing = None
        self.queue.lose_all(
            "this tensor belongs to the parent process; after a fork, make it again. "
            "The client and its weights go on working"
        )

    def _raise_if_spoiled(self, reads: Sequence[Read]) -> None:
        for _, record in reads:
            if record is not None and record.failure is not None:
                raise self.queue.to_raise(record.failure)

    def _leased(self, work: Callable[[Lease], Task[Value]]) -> Task[Value]:
        """Do the work in the current session, or in a new one if that has ended."""
        has_renewed = False
        while True:
            self.check_open()
            lease = self.lease
            try:
                if lease is not None and lease.has_ended:
                    self._abandon(lease)
                lease = self.lease or (yield from self._take_lease())
                yield StartRenewals()
                return (yield from work(lease))
            except SessionGoneError:
                self.check_open()
                if lease is not None:
                    lease.has_ended = True
                if has_renewed:
                    raise
                has_renewed = True

    def _abandon(self, lease: Lease) -> None:
        if lease.unsettled is not None and lease.unsettled[0].is_answered:
            self._settle(lease)
        self.queue.lose_resident()
        self.lease = None

    def _take_lease(self) -> Task[Lease]:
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
        """Settle every step that is queued by now. The reads ride on the last batch."""
        if lease.unsettled is not None:
            yield from self._send(lease, [])
        remaining, self._max_load = len(self.queue.steps), self._usual_load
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
            body = {"seq": seq if batch.is_numbered else None, "fetch": fetch, **batch.request()}
            try:
                reply = yield from send_with_retries(Request("POST", "/run", body, lease.headers))
            except Error as error:
                if not self._can_do_without(batch, error):
                    raise
                lease.unsettled = None
                return None
            failed = [each for each in reply["errors"] if each["step"] is not None]
            for each in failed:
                batch.sent[each["step"]].fail(from_reply(None, each["code"], each["error"]))
            if failed:
                batch.spoiled = trace_failures(batch.steps)[1]
            batch.is_answered = True
        self._settle(lease)
        return reply

    def _settle(self, lease: Lease) -> None:
        assert lease.unsettled is not None
        batch, lease.seq = lease.unsettled
        self.queue.settle(batch)
        lease.unsettled = None

    def _can_do_without(self, batch: Batch, refusal: Error) -> bool:
        """Act on a refusal that proves that the batch has not run, and that is its own fault."""
        step = refusal._fields.get("step")
        if isinstance(step, int):
            batch.sent[step].fail(refusal)
            if refusal.code in ("weights_changed", "unknown_weight"):
                fail_users_of_its_set(batch.sent[step], batch.sent)
        elif not isinstance(refusal, TooLargeError) or "fetch" in refusal._fields or not batch.sent:
            return False
        elif len(batch.sent) == 1:
            batch.sent[0].fail(refusal)
        else:
            self._max_load = sum(each.load for each in batch.sent) / 2
            if not refusal._fields:
                # A proxy's limit, of which /info knows nothing.
                self._usual_load = self._max_load
        return True


def _spoiled(record: StorageRecord | None, batch: Batch) -> Failure | None:
    return None if record is None else record.failure or batch.spoiled.get(record)


def send_with_retries(request: Request) -> Task[Any]:
    """A request that does no harm twice, sent again if its connection breaks."""
    for pause in _RETRY_PAUSES:
        try:
            return (yield request)
        except TransportError as error:
            if error.__cause__ is None or is_timeout(error.__cause__):
                raise
        yield BlockingCall(functools.partial(time.sleep, pause))
    return (yield request)
