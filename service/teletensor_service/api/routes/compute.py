"""`POST /ops/{op}` and `POST /run`."""

from teletensor.spec.codec import Body, Buffer, Codec, Message
from teletensor.spec.graph import Graph, Node
from teletensor.spec.layout import View
from teletensor.spec.ops import Op, find_op
from teletensor.spec.tensors import gives_layout

from ...engine import Job
from ...engine.batch import Batch
from ...engine.counting import check_counted
from ...engine.memory.storage import flat
from ...engine.references import names_an_id, reference_to
from ...engine.scheduling.flow import Flow, drive
from ...engine.steps import parse_store
from ...engine.stores.sessions import Session
from ..http.decoding import decode, decoding_work
from ..http.exchange import Exchange
from ..http.listing import replied_fields, reserve_lists


async def post_op(exchange: Exchange) -> Body:
    op = find_op(exchange.path["op"])
    exchange.record.op, codec = op.name, exchange.request_codec()
    body = await exchange.body()
    return await drive(exchange.context, _run_op(exchange, op, codec, body), decoding_work(body))


def _run_op(exchange: Exchange, op: Op, codec: Codec, body: Buffer) -> Flow[Body]:
    engine, context = exchange.service.engine, exchange.context
    arguments = yield from decode(exchange, codec, body)
    device, store = arguments.pop("device", None), arguments.pop("store", None)
    precision = engine.precision(arguments.pop("precision", None))
    references, session = exchange.references(), None
    if store is not None or any(map(names_an_id, arguments.values())):
        session = yield context.lock_session
        references.stored = session.tensors
    node = yield from check_counted(engine, context, references, session, op, arguments, device)
    ids = parse_store(node, store)
    target = arguments[op.data_names[0]] if op.in_place else {}
    if ids or names_an_id(target):
        stores = dict(zip(ids, node.results, strict=False))
        yield from engine.run(Job(Graph((), [node], ()), session, stores, precision), context)
        outputs = [*map(reference_to, ids or [target["id"]], node.results)]
    else:
        outputs = yield from _run_and_read(exchange, node, session, precision, gives_layout(target))
    reply = {"outputs": outputs} if len(outputs) > 1 else {"output": outputs[0]}
    return exchange.reply_codec.encode(reply)


def _run_and_read(
    exchange: Exchange, node: Node, session: Session | None, precision: str, with_layout: bool
) -> Flow[list[Message]]:
    """`with_layout` is for an in-place op, which replies with the layout that was sent."""
    wanted = [*map(flat, node.results)] if with_layout else node.results
    listing = reserve_lists(exchange, [each.shape for each in wanted]) if exchange.as_lists else 0
    job = Job(Graph((), [node], wanted), session, precision=precision)
    views = yield from exchange.service.engine.run(job, exchange.context, listing)
    if with_layout:
        views = [view and View(view.dtype, node.results[0].layout, view.storage) for view in views]
    return [replied_fields(exchange, view, with_layout=with_layout) for view in views if view]


async def post_run(exchange: Exchange) -> Body:
    codec, body = exchange.request_codec(), await exchange.body()
    flow = _run_batch(exchange, await exchange.context.lock_session(), codec, body)
    return await drive(exchange.context, flow, decoding_work(body))


def _run_batch(exchange: Exchange, session: Session, codec: Codec, body: Buffer) -> Flow[Body]:
    engine, context = exchange.service.engine, exchange.context
    request = yield from decode(exchange, codec, body)
    references = exchange.references()
    batch = yield from references.checked(
        context, lambda: Batch(engine, session, references, request)
    )
    context.seq = batch.number_to_cancel()
    shapes = (each.shape for each in batch.outputs)
    listing = reserve_lists(exchange, shapes) if exchange.as_lists else 0
    if batch.model_step is not None:
        # Joining the queue may be refused, which must happen before the batch changes anything.
        context.join_queue()
    views = yield from engine.run(batch, context, listing)
    if batch.model_step is not None:
        yield from batch.call_model(context)
    outputs = [view and replied_fields(exchange, view) for view in views]
    # With the tensors last, a client can place the reply so that the last of them is aligned.
    reply: Message = {"errors": batch.errors}
    if "describe" in request:
        reply["described"] = batch.descriptions()
    return exchange.reply_codec.encode(reply | {"outputs": outputs})
