"""`POST /v2/models/{model}/infer`. A body is JSON, and then the binary tensors in their order."""

import numpy as np

from teletensor.spec.codec import JSON, Body, Buffer, Message
from teletensor.spec.errors import ArgumentError, shown
from teletensor.spec.graph import Graph
from teletensor.spec.ops import Op

from ....engine import Job
from ....engine.counting import check_counted
from ....engine.job import Outputs
from ....engine.references import names_an_id
from ....engine.scheduling.flow import Flow, drive
from ...http.compression import ENCODINGS, compress
from ...http.decoding import decode, decoding_work
from ...http.exchange import Exchange
from ...http.listing import encoded_lists, reserve_lists
from .models import DATATYPES, MODEL_VERSION, find_model, output_names
from .request import Inference, parse_request

_JSON_LENGTH = b"inference-header-content-length"


async def infer(exchange: Exchange) -> Body:
    op, body = find_model(exchange), await exchange.body()
    exchange.reply_codec = JSON
    reply = await drive(exchange.context, _infer(exchange, op, body), decoding_work(body))
    # Most HTTP clients offer a list of encodings unasked, and would lose time by being heard.
    encoding = exchange.headers.get(b"accept-encoding", b"").lower()
    if encoding not in ENCODINGS:
        return reply
    exchange.context.reservation.add("the compressed reply", reply.size)
    chunks = await exchange.context.run_blocking(compress, reply.chunks, encoding)
    exchange.reply_headers = [*exchange.reply_headers, (b"content-encoding", encoding)]
    return Body(sum(map(len, chunks)), chunks)


def _infer(exchange: Exchange, op: Op, body: Buffer) -> Flow[Body]:
    engine, whole, references = exchange.service.engine, memoryview(body), exchange.references()
    length = _json_length(exchange.headers.get(_JSON_LENGTH), len(whole))
    request = parse_request(op, decode(exchange, JSON, whole[:length]), whole[length:])
    arguments = request.arguments
    device = arguments.pop("device", None)
    if "store" in arguments or any(map(names_an_id, arguments.values())):
        raise ArgumentError("this protocol has no sessions; /ops stores tensors, and uses them")
    node = yield from check_counted(
        engine, exchange.context, references, None, op, arguments, device
    )
    first = node.results[0]
    if first.storage.size != node.meta.outputs[0].size or not first.layout.is_row_major():
        raise ArgumentError(f"{op.name}: send the tensor to write to as an input")
    results = dict(zip(output_names(op, node.meta), node.results, strict=True))
    request = request._replace(outputs=request.wanted(tuple(results)))
    listed = [
        (results[n].storage.size,) for n, is_binary in request.outputs.items() if not is_binary
    ]
    listing = reserve_lists(exchange, listed) if listed else 0
    job = Job(Graph((), [node], [results[name] for name in request.outputs]))
    return _reply(exchange, op, request, (yield from engine.run(job, exchange.context, listing)))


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


def _reply(exchange: Exchange, op: Op, request: Inference, results: Outputs) -> Body:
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
    message: Message = {"model_name": op.name, "model_version": MODEL_VERSION, "outputs": outputs}
    if request.id is not None:
        message["id"] = request.id.encode(errors="replace").decode()
    head = JSON.encode(message)
    if not binary:
        return head
    exchange.reply_type = "application/octet-stream"
    exchange.reply_headers = [(_JSON_LENGTH, b"%d" % head.size)]
    return Body(head.size + sum(map(len, binary)), [*head.chunks, *filter(len, binary)])
