"""`POST /models/{name}`."""

import time

from teletensor.spec.codec import Body, Buffer, Codec, Message
from teletensor.spec.declare.kinds import FLAG
from teletensor.spec.graph import Graph

from ...engine import Job
from ...engine.models.call import FIELDS, ModelCall
from ...engine.models.profile import profile
from ...engine.references import names_an_id, reference_to
from ...engine.scheduling.flow import Flow, drive
from ...engine.steps import check_fields, named, parsed
from ..http.decoding import decode, decoding_work
from ..http.exchange import Exchange
from ..http.listing import replied_fields, reserve_lists

_FIELDS = dict.fromkeys((*FIELDS, "profile")).keys()


async def call_model(exchange: Exchange) -> Body:
    codec, body = exchange.request_codec(), await exchange.body()
    return await drive(exchange.context, _call(exchange, codec, body), decoding_work(body))


def _call(exchange: Exchange, codec: Codec, body: Buffer) -> Flow[Body]:
    engine, context, name = exchange.service.engine, exchange.context, exchange.path["name"]
    request = yield from decode(exchange, codec, body)
    references, session = exchange.references(), None
    check_fields("field", request, _FIELDS)
    is_profiled = parsed(request, "profile", FLAG.parse_plain)
    if request.get("store") or any(map(names_an_id, named(request, "inputs").values())):
        session = yield context.lock_session
        references.stored = session.tensors
    version = request.get("version")
    loaded = yield from references.checked(context, lambda: references.model(name, version))
    context.model = name
    reply: Message = {"version": loaded.model.version}
    started_at, succeeded = time.perf_counter(), False
    try:
        call = yield from references.checked(
            context, lambda: ModelCall(engine, references.convert, loaded, request)
        )
        if is_profiled:
            reply["profile"] = yield from profile(call, context, session)
        results = yield from call.run(context, session)
        succeeded = True
    finally:
        references.model_statistics(name).record(time.perf_counter() - started_at, succeeded)
    sent = {name: view for name, view in results.items() if name not in call.ids}
    listing = reserve_lists(exchange, [e.shape for e in sent.values()]) if exchange.as_lists else 0
    views = yield from engine.run(Job(Graph((), (), [*sent.values()])), context, listing)
    fields = {name: e and replied_fields(exchange, e) for name, e in zip(sent, views, strict=True)}
    # With the tensors last, a client can place the reply so that the last of them is aligned.
    reply["outputs"] = {
        name: fields.get(name) or reference_to(call.ids[name], view)
        for name, view in results.items()
    }
    return exchange.reply_codec.encode(reply)
