"""What a model's name and version in a path mean: the owner's model, an op, or a shared model."""

import re
from typing import NamedTuple

from teletensor.spec.errors import NotFoundError, shown, unknown
from teletensor.spec.ops import PUBLIC_OPS, CallMeta, Op

from ....engine.stores.models import check_version
from ....onnx.model import Model
from ...http.exchange import Exchange
from ..models import stored_model

# The protocol's clients expect a number. For a stored model it means the current version.
MODEL_VERSION = "1"


class StoredModel(NamedTuple):
    name: str
    # The SHA-256 that the path gives, if any. It has not been checked.
    version: str | None


def output_names(op: Op, meta: CallMeta) -> tuple[str, ...]:
    return op.names_for(meta) or ("output",)


async def model_names(exchange: Exchange) -> list[str]:
    """Of the stored models that `find_model` would find."""
    models, owner = exchange.service.stores.models, exchange.owner
    names = await exchange.context.run_blocking(models.usable_names, owner)
    return [name for name in names if name not in PUBLIC_OPS or models.has(owner, name)]


async def find_model(exchange: Exchange) -> StoredModel | Op:
    name, version = exchange.path["model"], exchange.path.get("version", MODEL_VERSION)
    models = exchange.service.stores.models
    # A shared model hides no op, or an admin's push would change what others' programs compute.
    if (models.has if name in PUBLIC_OPS else models.exists)(exchange.owner, name):
        if version != MODEL_VERSION and not re.fullmatch("[0-9a-f]{64}", version):
            raise NotFoundError(
                f"{name} has only version {MODEL_VERSION}, and its SHA-256; got {shown(version)}"
            )
        return StoredModel(name, None if version == MODEL_VERSION else version)
    if name not in PUBLIC_OPS:
        known = [*await model_names(exchange), *PUBLIC_OPS]
        raise NotFoundError(unknown("model", name, known), "unknown_op")
    if version != MODEL_VERSION:
        raise NotFoundError(f"{name} has only version {MODEL_VERSION}; got {shown(version)}")
    exchange.record.op = name
    return PUBLIC_OPS[name]


async def read_checked(exchange: Exchange, found: StoredModel) -> Model:
    """It raises if the file is damaged, or if the path gives a SHA-256 that is not the model's."""
    model = await stored_model(exchange, found.name)
    check_version(found.name, model, found.version)
    return model
