"""`POST /ops/{op}` and `POST /run`."""

from time import perf_counter

from teletensor.spec.codec import Body, Buffer, Codec
from teletensor.spec.ops import Op, find_op
from teletensor.spec.tensors import gives_layout

from ..engine import Job
from ..engine.batch import Batch, parse_store
from ..engine.references import names_an_id, reference_to
from ..engine.sessions import Session
from ..engine.storage import stored_bytes
from .exchange import Exchange
from .flow import Flow, Work, checked, decode, drive, get_ready
from .listing import replied_fields, reserve_lists

# How long a batch keeps the worker while others wait, and how often it shows that it is alive.
_TURN_SECONDS = 0.02
_PROGRESS_SECONDS = 1.0


async def post_op(exchange: Exchange) -> Body:
    op = find_op(exchange.path["op"])
    exchange.visit.op, codec = op.name, exchange.request_codec()
    body = await exchange.body()
    return await drive(exchange, _run_op(exchange, op, codec, body), body)


def ready_to_reply(exchange: Exchange, job: Job, more_work: int = 0) -> Flow[None]:
    """For a job that leaves the session as it is, and whose result is sent."""
    size = 0 if job.op.in_place and job.backend.is_host else stored_bytes(job.out)
    exchange.hold.check_backlog("the reply")
    exchange.hold.add(f"{job.op.name}'s result and working memory", size + job.scratch_bytes())
    yield from get_ready(exchange, job.keys, job.meta.work + more_work, job.is_prompt())
    exchange.drop_if_client_left()


def _run_op(exchange: Exchange, op: Op, codec: Codec, body: Buffer) -> Flow[Body]:
    engine, encode = exchange.service.engine, exchange.reply_codec.encode
    arguments = decode(exchange, codec, body)
    device, store = arguments.pop("device", None), arguments.pop("store", None)
    id = None if store is None else parse_store(op, store)
    references = exchange.references()
    if id is not None or any(map(names_an_id, arguments.values())):
        session: Session = yield exchange.take_turn
        references.stored = session.tensors
    job = yield from checked(
        exchange, references, lambda: engine.prepare(op, arguments, device, references.convert)
    )
    target = arguments[op.data_names[0]] if op.in_place else {}
    if id is None and not names_an_id(target):
        # An in-place op replies with the layout that was sent, even a row-major one.
        with_layout = gives_layout(target)
        shape = (job.out.storage.size,) if with_layout else job.out.shape
        listing = reserve_lists(exchange, [shape]) if exchange.as_lists else 0
        yield from ready_to_reply(exchange, job, listing)
        output = replied_fields(exchange, engine.run(job), with_layout=with_layout)
        return encode({"output": output})
    if id is not None:
        exchange.hold.add_tensor(f"{op.name}'s result", job.out, is_new=id not in session.tensors)
    exchange.hold.add(f"{op.name}'s working memory", job.scratch_bytes())
    yield from get_ready(exchange, job.keys, job.meta.work, job.is_prompt())
    engine.execute(job)
    if id is not None:
        session.store(id, job.out)
    return encode({"output": reference_to(id or target["id"], job.out)})


async def post_run(exchange: Exchange) -> Body:
    codec, body = exchange.request_codec(), await exchange.body()
    session = await exchange.take_turn()
    return await drive(exchange, _run_batch(exchange, session, codec, body), body)


def _run_batch(exchange: Exchange, session: Session, codec: Codec, body: Buffer) -> Flow[Body]:
    request, references = decode(exchange, codec, body), exchange.references()
    batch = yield from checked(
        exchange, references, lambda: Batch(exchange.service.engine, session, references, request)
    )
    batch.reserve(exchange.hold)
    work, can_be_dropped = batch.work, not batch.changes_session()
    if exchange.as_lists:
        work += reserve_lists(exchange, (job.out.shape for job in batch.fetches))
    turn = _Turn(exchange)
    yield from get_ready(exchange, batch.keys, work, batch.is_prompt)
    steps = batch.run(turn.is_over)
    try:
        while True:
            if can_be_dropped:
                exchange.drop_if_client_left()
            turn.begin()
            yield Work(next(steps))
    except StopIteration as end:
        views, errors = end.value
    outputs = [view and replied_fields(exchange, view) for view in views]
    # With the tensors last, a client can place the reply so that the last of them is aligned.
    return exchange.reply_codec.encode({"errors": errors, "outputs": outputs})


class _Turn:
    """A batch's time on the worker. One that runs on the event loop is short, and never pauses."""

    def __init__(self, exchange: Exchange) -> None:
        self._executor = exchange.service.executor

    def begin(self) -> None:
        self._began_at = perf_counter()

    def is_over(self) -> bool:
        seconds, executor = perf_counter() - self._began_at, self._executor
        if seconds < _TURN_SECONDS or not executor.is_current_thread():
            return False
        return executor.has_waiting() or seconds > _PROGRESS_SECONDS
