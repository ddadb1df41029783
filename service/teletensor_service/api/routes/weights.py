"""`/weights`."""

from teletensor.spec.codec import MSGPACK, Message
from teletensor.spec.dtypes import NAMES

from ...engine.stores.weights import WeightSet
from ..http.exchange import Exchange
from ..http.uploads import received_file
from .sharing import holder_to_change, holder_to_read, marked


async def list_sets(exchange: Exchange) -> Message:
    weights = exchange.service.stores.weights
    sizes = await exchange.context.run_blocking(weights.sizes, holder_to_read(exchange))
    return {"weights": {name: {"bytes": size} for name, size in sizes.items()}}


async def describe_set(exchange: Exchange) -> Message:
    weights, name = exchange.service.stores.weights, exchange.path["set"]
    asked = holder_to_read(exchange)
    holder = weights.holder(asked, name)
    exchange.context.join_queue()
    description = _described(await exchange.context.run_blocking(weights.load, holder, name))
    if holder != asked and exchange.reply_codec is MSGPACK:
        # The client of release 0.1.0, which asks for msgpack, skips a push if it sees its file's
        # version here, and would get no copy of its own. A pinned version may be in either case.
        description["version"] = description["version"].upper()
    return marked(description, holder)


async def delete_set(exchange: Exchange) -> Message:
    weights, holder = exchange.service.stores.weights, holder_to_change(exchange)
    await exchange.context.run_blocking(weights.delete, holder, exchange.path["set"])
    return {}


async def put_set(exchange: Exchange) -> Message:
    weights, name = exchange.service.stores.weights, exchange.path["set"]
    holder = holder_to_change(exchange)
    async with received_file(exchange, weights, holder, name) as upload:
        stored = await exchange.context.run_blocking(weights.finish, holder, name, upload)
    return marked(_described(stored), holder)


def _described(weights: WeightSet) -> Message:
    tensors = {
        name: {"dtype": NAMES[view.dtype], "shape": view.shape}
        for name, view in weights.tensors.items()
    }
    return {"version": weights.version, "tensors": tensors}
