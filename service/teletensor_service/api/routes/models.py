"""`/models`, but for a call, which is in `model_calls.py`."""

import re
from collections.abc import Mapping, Sequence

from teletensor.spec.codec import Message
from teletensor.spec.dtypes import NAMES
from teletensor.spec.errors import ArgumentError, shown
from teletensor.spec.precision import parse_precision

from ...engine.models.warm_up import warm_up
from ...engine.scheduling.flow import drive
from ...onnx.model import Model, ModelOptions, TensorType
from ..http.exchange import Exchange
from ..http.uploads import new_file, received_file
from . import sharing
from .sharing import holder_to_change, holder_to_read, marked

QUERY_NAMES = {**sharing.QUERY_NAMES, "PUT": (*ModelOptions._fields, "shared")}
# A trial call plans the whole model, which is too long for the event loop.
_WARM_UP_WORK = 2**30


async def list_models(exchange: Exchange) -> Message:
    sizes = await exchange.context.run_blocking(
        exchange.service.stores.models.sizes, holder_to_read(exchange)
    )
    return {"models": {name: {"bytes": size} for name, size in sizes.items()}}


async def describe_model(exchange: Exchange) -> Message:
    name = exchange.path["name"]
    holder = exchange.service.stores.models.holder(holder_to_read(exchange), name)
    return marked(_described(name, await stored_model(exchange, name, holder)), holder)


async def stored_model(exchange: Exchange, name: str, holder: str | None = None) -> Model:
    """The model, as data. It is not loaded for this. `holder` is by default the caller."""
    models, context = exchange.service.stores.models, exchange.context
    context.join_queue()
    return await models.read(holder or exchange.owner, name, context.run_blocking)


async def delete_model(exchange: Exchange) -> Message:
    models, holder = exchange.service.stores.models, holder_to_change(exchange)
    await exchange.context.run_blocking(models.delete, holder, exchange.path["name"])
    return {}


async def put_model(exchange: Exchange) -> Message:
    """The stored version is replaced last, so any failure keeps it."""
    models, context = exchange.service.stores.models, exchange.context
    holder, name = holder_to_change(exchange), exchange.path["name"]
    options = _parse_options(exchange.query)
    async with (
        received_file(exchange, models, holder, name) as source,
        new_file(exchange, models, holder, name) as target,
    ):
        loaded = await models.convert(
            holder, name, source, target, options, context.run_blocking, context.drop_if_client_left
        )
        context.reservation.add("the model", loaded.own_bytes)
        await drive(context, warm_up(exchange.service.engine, context, loaded), _WARM_UP_WORK)
        context.drop_if_client_left()
        # From here on, the model counts in the cache.
        context.reservation.release()
        await context.run_blocking(models.finish, holder, name, target, loaded)
    return marked(_described(name, loaded.model), holder)


def _parse_options(query: Mapping[str, str]) -> ModelOptions:
    precision, rows = query.get("precision"), query.get("max_batch")
    if rows is not None and not re.fullmatch("[1-9][0-9]{0,8}", rows):
        raise ArgumentError(f"max_batch must be an integer from 1 to 999999999; got {shown(rows)}")
    return ModelOptions(
        None if precision is None else parse_precision(precision),
        None if rows is None else int(rows),
    )


def _described(name: str, model: Model) -> Message:
    def listed(tensors: Sequence[TensorType]) -> list[Message]:
        return [{"name": t.name, "dtype": NAMES[t.dtype], "shape": t.shape} for t in tensors]

    sides = {"inputs": listed(model.inputs), "outputs": listed(model.outputs)}
    return {"name": name, "version": model.version, **sides, **model.options._asdict()}
