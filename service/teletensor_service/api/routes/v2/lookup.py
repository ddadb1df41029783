"""What a model's name and version in a path mean: one of the owner's models, or else an op."""

import re
from typing import NamedTuple

from teletensor.spec.errors import NotFoundError, shown, unknown
from teletensor.spec.ops import OPS, CallMeta, Op

from ....engine.stores.models import check_version
from ...http.exchange import Exchange
from ..models import stored_model

# The protocol's clients expect a number. For a stored model it means the current version.
MODEL_VERSION = "1"


class OwnModel(NamedTuple):
    name: str
    # The SHA-256 that the path gives, if any. It has not been checked.
    version: str | None


def output_names(op: Op, meta: CallMeta) -> tuple[str, ...]:
    return op.names_for(meta) or ("output",)


async def own_names(exchange: Exchange) -> list[str]:
    models = exchange.service.stores.models
    return list(await exchange.context.run_blocking(models.sizes, exchange.owner))


async def find_model(exchange: Exchange) -> OwnModel | Op:
    name, version = exchange.path["model"], exchange.path.get("version", MODEL_VERSION)
    if exchange.service.stores.models.exists(exchange.owner, name):
        if version != MODEL_VERSION and not re.fullmatch("[0-9a-f]{64}", version):
            raise NotFoundError(
                f"{name} has only version {MODEL_VERSION}, and its SHA-256; got {shown(version)}"
            )
        return OwnModel(name, None if version == MODEL_VERSION else version)
    if name not in OPS:
        known = [*await own_names(exchange), *OPS]
        raise NotFoundError(unknown("model", name, known), "unknown_op")
    if version != MODEL_VERSION:
        raise NotFoundError(f"{name} has only version {MODEL_VERSION}; got {shown(version)}")
    exchange.record.op = name
    return OPS[name]


async def find_checked(exchange: Exchange) -> OwnModel | Op:
    """As `find_model`, and a SHA-256 in the path must be the stored model's."""
    found = await find_model(exchange)
    if isinstance(found, OwnModel) and found.version is not None:
        check_version(found.name, await stored_model(exchange, found.name), found.version)
    return found
