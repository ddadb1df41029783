"""`POST /v2/models/{model}/infer`. A body is JSON, and then the binary tensors in their order."""

from collections.abc import Mapping
from time import perf_counter

import numpy as np

from teletensor.spec.codec import JSON, Body, Buffer, Message
from teletensor.spec.errors import ArgumentError, shown
from teletensor.spec.graph import Graph, Node
from teletensor.spec.ops import Op
from teletensor.spec.precision import HIGHEST

from ....engine import Job
from ....engine.counting import check_counted
from ....engine.job import Outputs
from ....engine.memory.storage import Resident
from ....engine.models.call import ModelCall
from ....engine.scheduling.flow import Flow, drive
from ...http.compression import ENCODINGS, compress
from ...http.decoding import decode, decoding_work
from ...http.exchange import Exchange
from ...http.listing import encoded_lists, reserve_lists
from .arguments import model_request, op_arguments
from .datatypes import DATATYPES
from .lookup import MODEL_VERSION, StoredModel, find_model, output_names
from .request import Inference, parse_request

_JSON_LENGTH = b"inference-header-content-length"


async def infer(exchange: Exchange) -> Body:
    found, body = await find_model(exchange), await exchange.body()
    exchange.reply_codec = JSON
    if isinstance(found, StoredModel):
        reply = await _infer_counted(exchange, found, body)
    else:
        reply = await drive(exchange.context, _infer_op(exchange, found, body), decoding_work(body))
    # Most HTTP clients offer a list of encodings unasked, and would lose time by being heard.
    encoding = exchange.headers.get(b"accept-encoding", b"").lower()
    if encoding not in ENCODINGS:
        return reply
    exchange.context.reservation.add("the compressed reply", reply.size)
    chunks = await exchange.context.run_blocking(compress, reply.chunks, encoding)
    exchange.reply_headers = [*exchange.reply_headers, (b"content-encoding", encoding)]
    return Body(sum(map(len, chunks)), chunks)


def _infer_op(exchange: Exchange, op: Op, body: Buffer) -> Flow[Body]:
    request = yield from _parse(exchange, body)
    arguments = op_arguments(op, request)
    device = arguments.pop("device", None)
    precision = exchange.service.engine.precision(arguments.pop("precision", None))
    node = yield from check_counted(
        exchange.service.engine,
        exchange.context,
        exchange.references(),
        None,
        op,
        arguments,
        device,
    )
    first = node.results[0]
    if first.storage.size != node.meta.outputs[0].size or not first.layout.is_row_major():
        raise ArgumentError(f"{op.name}: send the tensor to write to as an input")
    results = dict(zip(output_names(op, node.meta), node.results, strict=True))
    return (yield from _run_and_reply(exchange, op.name, request, [node], results, precision))


async def _infer_counted(exchange: Exchange, model: StoredModel, body: Buffer) -> Body:
    """Call the model, and add the call to its statistics."""
    started_at, reply = perf_counter(), None
    try:
        flow = _infer_model(exchange, model, body)
        reply = await drive(exchange.context, flow, decoding_work(body))
        return reply
    finally:
        statistics = exchange.service.stores.models.statistics(exchange.owner, model.name)
        statistics.record(perf_counter() - started_at, succeeded=reply is not None)


def _infer_model(exchange: Exchange, model: StoredModel, body: Buffer) -> Flow[Body]:
    engine, context, references = exchange.service.engine, exchange.context, exchange.references()
    request = yield from _parse(exchange, body)
    fields = model_request(request)
    call = yield from references.checked(
        context,
        lambda: ModelCall(
            engine, references.convert, references.model(model.name, model.version), fields
        ),
    )
    context.model = model.name
    results = yield from call.run(context)
    return (yield from _run_and_reply(exchange, model.name, request, [], results))


def _parse(exchange: Exchange, body: Buffer) -> Flow[Inference]:
    whole = memoryview(body)
    length = _json_length(exchange.headers.get(_JSON_LENGTH), len(whole))
    message = yield from decode(exchange, JSON, whole[:length])
    return parse_request(message, whole[length:])


def _run_and_reply(
    exchange: Exchange,
    model_name: str,
    request: Inference,
    nodes: list[Node],
    results: Mapping[str, Resident],
    precision: str = HIGHEST,
) -> Flow[Body]:
    """Run the nodes, if there are any, and read back those results that the request wants."""
    request = request._replace(outputs=request.wanted(tuple(results)))
    listed = [
        (results[n].layout.numel(),) for n, is_binary in request.outputs.items() if not is_binary
    ]
    listing = reserve_lists(exchange, listed) if listed else 0
    job = Job(Graph((), nodes, [results[name] for name in request.outputs]), precision=precision)
    views = yield from exchange.service.engine.run(job, exchange.context, listing)
    return _reply(exchange, model_name, request, views)


def _json_length(header: bytes | None, body_bytes: int) -> int:
    if header is None:
        return body_bytes
    if not (header.isdigit() and len(header) < 20 and int(header) <= body_bytes):
        raise ArgumentError(
            f"Inference-Header-Content-Length is {shown(header.decode('latin-1'))}, "
            f"but the body has {body_bytes} bytes",
            "malformed_request",
        )
    return int(header)


def _reply(exchange: Exchange, model_name: str, request: Inference, results: Outputs) -> Body:
    outputs: list[Message] = []
    binary: list[Buffer] = []
    for (name, is_binary), result in zip(request.outputs.items(), results, strict=True):
        assert result is not None
        outputs.append({"name": name, "datatype": DATATYPES[result.dtype], "shape": result.shape})
        if is_binary:
            binary.append(result.storage.view(np.uint8).data)
            outputs[-1]["parameters"] = {"binary_data_size": len(binary[-1])}
        else:
            outputs[-1]["data"] = encoded_lists(result.storage, as_json=True)
    named = {"model_name": model_name, "model_version": MODEL_VERSION}
    message: Message = {**named, "outputs": outputs}
    if request.id is not None:
        message["id"] = request.id.encode(errors="replace").decode()
    head = JSON.encode(message)
    if not binary:
        return head
    exchange.reply_type = "application/octet-stream"
    exchange.reply_headers = [(_JSON_LENGTH, b"%d" % head.size)]
    return Body(head.size + sum(map(len, binary)), [*head.chunks, *filter(len, binary)])
