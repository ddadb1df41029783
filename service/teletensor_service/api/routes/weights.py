"""`/weights`."""

from teletensor.spec.codec import Message
from teletensor.spec.dtypes import NAMES

from ...engine.stores.weights import WeightSet
from ..http.exchange import Exchange
from ..http.uploads import received_file


async def list_sets(exchange: Exchange) -> Message:
    weights = exchange.service.stores.weights
    sizes = await exchange.context.run_blocking(weights.sizes, exchange.owner)
    return {"weights": {name: {"bytes": size} for name, size in sizes.items()}}


async def describe_set(exchange: Exchange) -> Message:
    weights, name = exchange.service.stores.weights, exchange.path["set"]
    exchange.context.join_queue()
    return _described(await exchange.context.run_blocking(weights.load, exchange.owner, name))


async def delete_set(exchange: Exchange) -> Message:
    weights = exchange.service.stores.weights
    await exchange.context.run_blocking(weights.delete, exchange.owner, exchange.path["set"])
    return {}


async def put_set(exchange: Exchange) -> Message:
    weights, name = exchange.service.stores.weights, exchange.path["set"]
    async with received_file(exchange, weights, name) as upload:
        stored = await exchange.context.run_blocking(weights.finish, exchange.owner, name, upload)
    return _described(stored)


def _described(weights: WeightSet) -> Message:
    tensors = {
        name: {"dtype": NAMES[view.dtype], "shape": view.shape}
        for name, view in weights.tensors.items()
    }
    return {"version": weights.version, "tensors": tensors}
