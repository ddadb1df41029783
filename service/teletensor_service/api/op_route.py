"""`POST /ops/{op}`, as plain ASGI: FastAPI's request objects cost more than a small op."""

import itertools
import operator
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
    work: int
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
            checked = self._check(exchange, body)
        else:
            outcome = await self._executor.run(self._check_and_finish, exchange, body)
            if isinstance(outcome, Body):
                return outcome
            checked = outcome
        dispatcher = self._engine.dispatcher
        if not dispatcher.is_built(checked.job.key):
            await self._executor.compile(dispatcher.kernel, checked.job.key)
        if checked.work <= _SMALL_WORK:
            return self._finish(exchange, checked)
        return await self._executor.run(self._finish, exchange, checked)

    def _check_and_finish(self, exchange: _Exchange, body: Buffer) -> Body | _Checked:
        """Both in one hop, unless the kernel must be compiled first."""
        checked = self._check(exchange, body)
        is_built = self._engine.dispatcher.is_built(checked.job.key)
        return self._finish(exchange, checked) if is_built else checked

    def _check(self, exchange: _Exchange, body: Buffer) -> _Checked:
        op, request = exchange.op, exchange.request_codec.decode(body)
        job = self._engine.prepare(op, request)
        work, first = job.call.work(), job.call.operands[0]
        with_layout = op.in_place and gives_layout(request.get(op.data_names[0]))
        if exchange.as_lists:
            shape = (first.storage.size,) if with_layout and first else job.call.result.shape
            # Inner lists are items too, and cost more memory than numbers do.
            items = sum(itertools.accumulate(shape, operator.mul))
            self._engine.limits.check("max_list_items", items, "the reply, as lists,")
            work += items * _WORK_PER_LIST_ITEM
        return _Checked(job, work, with_layout)

    def _finish(self, exchange: _Exchange, checked: _Checked) -> Body:
        fields = tensor_fields(self._engine.run(checked.job), with_layout=checked.with_layout)
        if exchange.as_lists:
            fields = with_listed_data(fields, strict_json=exchange.reply_codec is JSON)
        return exchange.reply_codec.encode({"output": fields})
