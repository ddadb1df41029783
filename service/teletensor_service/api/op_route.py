"""`POST /ops/{op}`, as plain ASGI: FastAPI's request objects cost more than a small op."""

import math
from typing import NamedTuple

from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from teletensor.spec.codec import JSON, Body, Buffer, Codec
from teletensor.spec.ops import Op, find_op
from teletensor.spec.tensors import gives_layout, tensor_fields, with_listed_data

from ..engine import Engine, Job
from ..engine.executor import Executor
from .bodies import read_body, send_body
from .errors import error_response
from .negotiation import codecs, wants_lists

# Work up to these sizes takes about as long as the hop to a worker, so it stays on the event loop.
_SMALL_BODY_BYTES = 32 * 1024
_SMALL_WORK = 2**17
_WORK_PER_LIST_ITEM = 32


class _Exchange(NamedTuple):
    op: Op
    request_codec: Codec
    reply_codec: Codec
    as_lists: bool


class _Checked(NamedTuple):
    job: Job
    # An in-place op replies with the layout that was sent, even a row-major one.
    with_layout: bool


class OpRoute:
    def __init__(self, engine: Engine, executor: Executor) -> None:
        self._engine, self._executor = engine, executor

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            headers = dict(scope["headers"])
            exchange = _Exchange(
                find_op(scope["path_params"]["op"]),
                *codecs(
                    headers.get(b"content-type", b""),
                    headers.get(b"content-encoding", b""),
                    headers.get(b"accept", b""),
                ),
                as_lists=bool(scope["query_string"]) and wants_lists(scope["query_string"]),
            )
            declared = int(headers.get(b"content-length", 0))
            body = await self._answer(
                exchange, await read_body(receive, declared, self._engine.limits)
            )
        except ClientDisconnect:
            return
        except Exception as error:
            response = error_response(error)
        else:
            await send_body(send, exchange.reply_codec.media_type, body)
            return
        await response(scope, receive, send)

    async def _answer(self, exchange: _Exchange, body: Buffer) -> Body:
        if len(body) <= _SMALL_BODY_BYTES:
            outcome = self._attempt(exchange, body, _SMALL_WORK)
        else:
            outcome = await self._executor.run(self._attempt, exchange, body, math.inf)
        if isinstance(outcome, Body):
            return outcome
        dispatcher = self._engine.dispatcher
        if not dispatcher.is_built(outcome.job.key):
            await self._executor.compile(dispatcher.kernel, outcome.job.key)
        return await self._executor.run(self._finish, exchange, outcome)

    def _attempt(self, exchange: _Exchange, body: Buffer, most_work: float) -> Body | _Checked:
        """The reply, or the checked job if it is too much work here or needs compiling."""
        op, request = exchange.op, exchange.request_codec.decode(body)
        job = self._engine.prepare(op, request)
        checked = _Checked(job, op.in_place and gives_layout(request.get(op.data_names[0])))
        work = job.call.work()
        if exchange.as_lists:
            items = _list_items(job)
            self._engine.limits.check("max_list_items", items, "the reply, as lists,")
            work += items * _WORK_PER_LIST_ITEM
        if work > most_work or not self._engine.dispatcher.is_built(job.key):
            return checked
        return self._finish(exchange, checked)

    def _finish(self, exchange: _Exchange, checked: _Checked) -> Body:
        fields = tensor_fields(self._engine.run(checked.job), with_layout=checked.with_layout)
        if exchange.as_lists:
            fields = with_listed_data(fields, strict_json=exchange.reply_codec is JSON)
        return exchange.reply_codec.encode({"output": fields})


def _list_items(job: Job) -> int:
    """Empty lists count too: a tensor with no elements can need any number of them."""
    op, _, (first, *_), result = job.call
    buffer = first.storage.size if op.in_place and first is not None else 0
    outer = result.shape[: result.shape.index(0)] if 0 in result.shape else result.shape
    return max(buffer, math.prod(outer))
