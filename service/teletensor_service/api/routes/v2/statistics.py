"""The statistics extension: the calls of the owner's models on this server. Ops have none."""

from teletensor.spec.codec import Body, Message

from ...http.exchange import Exchange
from .lookup import MODEL_VERSION, StoredModel, find_model, model_names, read_checked
from .metadata import as_json


async def all_statistics(exchange: Exchange) -> Body:
    return _reply(exchange, await model_names(exchange))


async def model_statistics(exchange: Exchange) -> Body:
    found = await find_model(exchange)
    if not isinstance(found, StoredModel):
        return _reply(exchange, [])
    if found.version is not None:
        await read_checked(exchange, found)
    return _reply(exchange, [found.name])


def _reply(exchange: Exchange, names: list[str]) -> Body:
    return as_json(exchange, {"model_stats": [_described(exchange, name) for name in names]})


def _described(exchange: Exchange, name: str) -> Message:
    calls = exchange.service.stores.models.statistics(exchange.owner, name)
    success = _duration(calls.successes, calls.success_seconds)
    # A call is timed as a whole, so all of its time is under `compute_infer`.
    untimed = _duration(calls.successes, 0)
    return {
        "name": name,
        "version": MODEL_VERSION,
        "last_inference": int(calls.last_call_at * 1000),
        "inference_count": calls.successes,
        "execution_count": calls.successes,
        "inference_stats": {
            "success": success,
            "fail": _duration(calls.failures, calls.failure_seconds),
            "queue": untimed,
            "compute_input": untimed,
            "compute_infer": success,
            "compute_output": untimed,
            "cache_hit": _duration(0, 0),
            "cache_miss": _duration(0, 0),
        },
        "response_stats": {},
        "batch_stats": [],
        "memory_usage": [],
    }


def _duration(count: int, seconds: float) -> Message:
    return {"count": count, "ns": int(seconds * 1e9)}
