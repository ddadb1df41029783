"""`/graphs`. A graph is called by a step of `POST /run`."""

from teletensor.spec.codec import Body, Buffer, Codec, Message
from teletensor.spec.dtypes import NAMES
from teletensor.spec.names import parse_name

from ...engine.graphs.call import find_graph
from ...engine.graphs.define import define_graph
from ...engine.graphs.explain import ExplainJob
from ...engine.memory.quotas import HOST
from ...engine.scheduling.flow import Flow, drive
from ...engine.steps import check_fields
from ...engine.stores.sessions import Session
from ..http.decoding import decode, decoding_work
from ..http.exchange import Exchange


async def put_graph(exchange: Exchange) -> Body:
    id, codec, body = _graph_id(exchange), exchange.request_codec(), await exchange.body()
    flow = _define(exchange, await exchange.context.lock_session(), id, codec, body)
    return await drive(exchange.context, flow, decoding_work(body))


def _define(
    exchange: Exchange, session: Session, id: str, codec: Codec, body: Buffer
) -> Flow[Body]:
    engine, context = exchange.service.engine, exchange.context
    request = yield from decode(exchange, codec, body)
    references = exchange.references()
    stored = yield from references.checked(
        context, lambda: define_graph(engine, references, request)
    )
    if id not in session.graphs:
        context.reservation.check_tensors("with this graph, which counts as one", 1)
    context.reservation.reserve_stored("the graph", stored.bytes, HOST)
    session.store_graph(id, stored)
    outputs = [{"dtype": NAMES[dtype], "shape": at.shape} for dtype, at, _ in stored.meta.outputs]
    return exchange.reply_codec.encode({"id": id, "outputs": outputs})


async def delete_graph(exchange: Exchange) -> Message:
    id = _graph_id(exchange)
    (await exchange.context.lock_session()).free_graph(id)
    return {}


async def explain_graph(exchange: Exchange) -> Body:
    id, codec, body = _graph_id(exchange), exchange.request_codec(), await exchange.body()
    flow = _explain(exchange, await exchange.context.lock_session(), id, codec, body)
    return await drive(exchange.context, flow, decoding_work(body))


def _explain(
    exchange: Exchange, session: Session, id: str, codec: Codec, body: Buffer
) -> Flow[Body]:
    engine, context = exchange.service.engine, exchange.context
    request = yield from decode(exchange, codec, body)
    references = exchange.references()
    check_fields("field", request, {"args", "precision"})
    stored, references.stored = find_graph(session.graphs, id), session.tensors
    job = yield from references.checked(
        context, lambda: ExplainJob(engine, session, stored, references, request)
    )
    yield from engine.run(job, context)
    return exchange.reply_codec.encode(job.report())


def _graph_id(exchange: Exchange) -> str:
    return parse_name("a graph id", exchange.path["id"])
