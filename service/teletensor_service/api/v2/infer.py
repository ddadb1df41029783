"""`POST /v2/models/{model}/infer`. A body is JSON, and then the binary tensors in their order."""

import numpy as np

from teletensor.spec.codec import JSON, Body, Buffer, Message
from teletensor.spec.errors import ArgumentError, shown
from teletensor.spec.layout import HostView
from teletensor.spec.ops import Op

from ...engine.references import names_an_id
from ..compression import ENCODINGS, compress
from ..compute_routes import ready_to_reply
from ..exchange import Exchange
from ..flow import Flow, checked, decode, drive
from ..listing import encoded_lists, reserve_lists
from .models import DATATYPES, MODEL_VERSION, OUTPUT, find_model
from .request import Inference, parse_request

_JSON_LENGTH = b"inference-header-content-length"


async def infer(exchange: Exchange) -> Body:
    op, body = find_model(exchange), await exchange.body()
    exchange.reply_codec = JSON
    reply = await drive(exchange, _infer(exchange, op, body), body)
    # Most HTTP clients offer a list of encodings unasked, and would lose time by being heard.
    encoding = exchange.headers.get(b"accept-encoding", b"").lower()
    if encoding not in ENCODINGS:
        return reply
    exchange.hold.add("the compressed reply", reply.size)
    chunks = await exchange.use_disk(compress, reply.chunks, encoding)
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
    job = yield from checked(
        exchange, references, lambda: engine.prepare(op, arguments, device, references.convert)
    )
    if job.out.storage.size != job.meta.outputs[0].size or not job.out.layout.is_row_major():
        raise ArgumentError(f"{op.name}: send the tensor to write to as an input")
    listing = 0 if request.wants_binary else reserve_lists(exchange, [(job.meta.outputs[0].size,)])
    yield from ready_to_reply(exchange, job, listing)
    return _reply(exchange, op, request, engine.run(job))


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


def _reply(exchange: Exchange, op: Op, request: Inference, result: HostView) -> Body:
    output: Message = {"name": OUTPUT, "datatype": DATATYPES[result.dtype], "shape": result.shape}
    message: Message = {"model_name": op.name, "model_version": MODEL_VERSION, "outputs": [output]}
    if request.id is not None:
        message["id"] = request.id.encode(errors="replace").decode()
    if not request.wants_binary:
        output["data"] = encoded_lists(result.storage, as_json=True)
        return JSON.encode(message)
    data = result.storage.view(np.uint8).data
    output["parameters"] = {"binary_data_size": len(data)}
    head = JSON.encode(message)
    exchange.reply_type = "application/octet-stream"
    exchange.reply_headers = [(_JSON_LENGTH, b"%d" % head.size)]
    return Body(head.size + len(data), [*head.chunks, data] if len(data) else head.chunks)
