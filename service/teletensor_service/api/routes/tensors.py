"""`/tensors`: a session's tensors, one by one."""

from teletensor.spec.codec import Body, Buffer, Codec, Message
from teletensor.spec.errors import ConflictError, shown
from teletensor.spec.graph import Graph
from teletensor.spec.layout import View
from teletensor.spec.names import AFTER_SEQ_HEADER, parse_name
from teletensor.spec.tensors import parse_tensor

from ...engine import Job
from ...engine.memory.storage import Storage, stored_bytes
from ...engine.references import check_nesting, reference_to
from ...engine.scheduling.flow import Flow, Work, drive, needs_worker
from ...engine.stores.sessions import Session
from ...engine.waiting import memory_granted
from ..http.decoding import decode, decoding_work
from ..http.exchange import Exchange
from ..http.listing import replied_fields, reserve_lists

_WORK_PER_LISTED_TENSOR = 2048


async def list_tensors(exchange: Exchange) -> Body:
    return await drive(exchange.context, _list(exchange, await exchange.context.lock_session()))


def _list(exchange: Exchange, session: Session) -> Flow[Body]:
    if needs_worker(exchange.context, work := len(session.tensors) * _WORK_PER_LISTED_TENSOR):
        yield Work(work)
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
    session = await exchange.context.lock_session()
    _check_not_overtaken(session, exchange.headers.get(AFTER_SEQ_HEADER))
    return await drive(
        exchange.context, _upload(exchange, session, id, codec, body), decoding_work(body)
    )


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
    engine, limits = exchange.service.engine, exchange.limits
    fields = yield from decode(exchange, codec, body)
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
    reservation = exchange.context.reservation
    if id not in session.tensors:
        reservation.check_tensors("with this one", 1)
    if stays and backend.is_host:
        reservation.replace({}, "the tensor", stored_bytes(kept), backend.device)
    else:
        reservation.request("the tensor", stored_bytes(kept), backend.device)
        yield from memory_granted(exchange.context)
    if needs_worker(exchange.context, view.storage.size, backend.is_host):
        yield Work(view.storage.size, backend.device)
    is_copied = lies_in_body and not stays and backend.is_host
    kept.storage.data = backend.upload(view.storage.copy() if is_copied else view.storage)
    session.store(id, kept)
    return exchange.reply_codec.encode(reference_to(id, view))


async def get_tensor(exchange: Exchange) -> Body:
    id = _tensor_id(exchange)
    return await drive(
        exchange.context, _download(exchange, await exchange.context.lock_session(), id)
    )


def _download(exchange: Exchange, session: Session, id: str) -> Flow[Body]:
    engine, references = exchange.service.engine, exchange.references()
    references.stored = session.tensors
    nodes, output = engine.check_fetch({"id": id}, references.convert)
    listing = reserve_lists(exchange, [output.shape]) if exchange.as_lists else 0
    job = Job(Graph((), nodes, [output]), session)
    (view,) = yield from engine.run(job, exchange.context, listing)
    assert view is not None
    return exchange.reply_codec.encode(replied_fields(exchange, view))


async def delete_tensor(exchange: Exchange) -> Message:
    id = _tensor_id(exchange)
    (await exchange.context.lock_session()).free(id)
    return {}


def _tensor_id(exchange: Exchange) -> str:
    return parse_name("a tensor id", exchange.path["id"])
