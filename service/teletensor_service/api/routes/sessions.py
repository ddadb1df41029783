"""`/session`: opening, closing and cancelling the caller's session."""

from teletensor.spec.codec import Message
from teletensor.spec.errors import ArgumentError, shown

from ...engine.batch import parse_seq
from ...engine.steps import check_fields
from ...engine.stores.sessions import Session
from ..access.refusals import not_own_session
from ..http.exchange import Exchange
from ..observe.record import Role

_MOST_CANCEL_BYTES = 1024


async def open_session(exchange: Exchange) -> Message:
    if exchange.context.session_id is None:
        raise ArgumentError("pick a session id that nobody can guess, and send it as X-Session-Id")
    return _lease(
        exchange, exchange.service.sessions.open(exchange.owner, exchange.context.session_id)
    )


async def report_session(exchange: Exchange) -> Message:
    session = await exchange.context.lock_session()
    use = {"tensors": len(session.tensors), "bytes": session.stored_bytes()}
    return _lease(exchange, session) | use


async def close_session(exchange: Exchange) -> Message:
    if exchange.context.session_id is None:
        (await exchange.context.lock_session()).free_all()
    else:
        exchange.service.sessions.close(exchange.owner, exchange.context.session_id)
    return {}


async def cancel_session(exchange: Exchange) -> Message:
    """It takes no lock and no place in the queue, since it is needed most when both are taken."""
    session, body = exchange.context.session(), await exchange.body()
    if session.id is None and exchange.record.role is Role.ANONYMOUS:
        raise not_own_session()
    if len(body) > _MOST_CANCEL_BYTES:
        raise ArgumentError(f"the body holds at most a seq, but it has {len(body)} bytes")
    request = exchange.request_codec().parse(body, {}) if len(body) else {}
    check_fields("field", request, {"seq"})
    if (seq := parse_seq(session, request.get("seq"))) is None:
        session.cancel()
    elif seq < 0:
        raise ArgumentError(f"seq must not be negative; got {shown(seq)}")
    else:
        session.cancel_batches(seq)
    return {}


def _lease(exchange: Exchange, session: Session) -> Message:
    seconds = None if session.id is None else exchange.service.sessions.lease_seconds
    return {"id": session.id, "lease_seconds": seconds}
