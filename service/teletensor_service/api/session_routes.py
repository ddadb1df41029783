"""`/session` and `/tensors`."""

from teletensor.spec.codec import Body, Buffer, Codec, Message
from teletensor.spec.errors import ArgumentError, ConflictError, shown
from teletensor.spec.layout import View
from teletensor.spec.names import AFTER_SEQ_HEADER, parse_name
from teletensor.spec.tensors import parse_tensor

from ..engine.references import check_nesting, reference_to
from ..engine.sessions import Session
from ..engine.storage import Storage, stored_bytes
from .exchange import Exchange
from .flow import Flow, decode, drive, get_ready
from .listing import replied_fields, reserve_lists

_WORK_PER_LISTED_TENSOR = 2048


async def open_session(exchange: Exchange) -> Message:
    if exchange.session_id is None:
        raise ArgumentError("pick a session id that nobody can guess, and send it as X-Session-Id")
    return _lease(exchange, exchange.service.sessions.open(exchange.owner, exchange.session_id))


async def report_session(exchange: Exchange) -> Message:
    session = await exchange.take_turn()
    use = {"tensors": len(session.tensors), "bytes": session.stored_bytes()}
    return _lease(exchange, session) | use


async def close_session(exchange: Exchange) -> Message:
    if exchange.session_id is None:
        (await exchange.take_turn()).free_all()
    else:
        exchange.service.sessions.close(exchange.owner, exchange.session_id)
    return {}


def _lease(exchange: Exchange, session: Session) -> Message:
    seconds = None if session.id is None else exchange.service.sessions.lease_seconds
    return {"id": session.id, "lease_seconds": seconds}


async def list_tensors(exchange: Exchange) -> Body:
    return await drive(exchange, _list(exchange, await exchange.take_turn()))


def _list(exchange: Exchange, session: Session) -> Flow[Body]:
    yield from get_ready(exchange, (), len(session.tensors) * _WORK_PER_LISTED_TENSOR, True)
    listed = {}
    for id, view in session.tensors.items():
        fields = listed[id] = reference_to(id, view)
        del fields["id"]
        fields["device"] = view.storage.backend.device
        if view.storage.failure is not None:
            fields["code"], fields["error"] = view.storage.failure
    return exchange.reply_codec.encode({"tensors": listed})


async def put_tensor(exchange: Exchange) -> Body:
    id, codec = _tensor_id(exchange), exchange.request_codec()
    body = await exchange.body()
    session = await exchange.take_turn()
    _check_not_overtaken(session, exchange.headers.get(AFTER_SEQ_HEADER))
    return await drive(exchange, _upload(exchange, session, id, codec, body), body)


def _check_not_overtaken(session: Session, after_seq: bytes | None) -> None:
    """An upload that its client gave up on may arrive after a batch has freed or written its id."""
    if after_seq is not None and after_seq != b"%d" % session.seq:
        raise ConflictError(
            f"X-After-Seq is {shown(after_seq.decode('latin-1'))}, "
            f"but the session's latest batch is number {session.seq}"
        )


def _upload(
    exchange: Exchange, session: Session, id: str, codec: Codec, body: Buffer
) -> Flow[Body]:
    engine, limits, fields = exchange.service.engine, exchange.limits, decode(exchange, codec, body)
    backend = engine.devices.find(fields.pop("device", None))
    check_nesting(limits, fields)
    view = parse_tensor(fields)
    size = max(view.storage.size, view.layout.numel()) * view.dtype.itemsize
    limits.check("max_tensor_bytes", size, f"the tensor, of shape {list(view.shape)},")
    limits.check("max_rank", view.ndim, "the tensor")
    kept = View(view.dtype, view.layout, Storage(backend, view.storage.size))
    # A tensor that fills the body stays where it lies, and takes the body's memory over.
    lies_in_body = isinstance(fields["data"], memoryview)
    stays = lies_in_body and view.storage.flags.aligned and stored_bytes(view) > 0.9 * len(body)
    if stays and backend.is_host:
        exchange.hold.release()
    exchange.hold.add_tensor("the tensor", kept, is_new=id not in session.tensors)
    yield from get_ready(exchange, (), view.storage.size, backend.is_host)
    is_copied = lies_in_body and not stays and backend.is_host
    kept.storage.data = backend.upload(view.storage.copy() if is_copied else view.storage)
    session.store(id, kept)
    return exchange.reply_codec.encode(reference_to(id, view))


async def get_tensor(exchange: Exchange) -> Body:
    id = _tensor_id(exchange)
    return await drive(exchange, _download(exchange, await exchange.take_turn(), id))


def _download(exchange: Exchange, session: Session, id: str) -> Flow[Body]:
    engine, references = exchange.service.engine, exchange.references()
    references.stored = session.tensors
    job = engine.prepare_read({"id": id}, references.convert)
    listing = reserve_lists(exchange, [job.out.shape]) if exchange.as_lists else 0
    exchange.hold.check_backlog("the reply")
    exchange.hold.add("the tensor's copy", job.read_bytes())
    yield from get_ready(exchange, job.keys, job.plan.work + listing, job.is_prompt())
    exchange.drop_if_client_left()
    return exchange.reply_codec.encode(replied_fields(exchange, engine.read(job)))


async def delete_tensor(exchange: Exchange) -> Message:
    id = _tensor_id(exchange)
    (await exchange.take_turn()).free(id)
    return {}


def _tensor_id(exchange: Exchange) -> str:
    return parse_name("a tensor id", exchange.path["id"])
