"""The server, its models and its ops, described in the protocol's terms."""

from collections.abc import Sequence

from teletensor.spec import VERSION
from teletensor.spec.codec import JSON, Body, Message
from teletensor.spec.dtypes import float32
from teletensor.spec.errors import OverloadedError
from teletensor.spec.ops import PUBLIC_OPS, Op

from ....onnx.model import TensorType
from ...http.exchange import Exchange
from .datatypes import DATATYPES
from .lookup import MODEL_VERSION, StoredModel, find_model, model_names, output_names, read_checked

_PLATFORM = "teletensor"
_EXTENSIONS = ("binary_tensor_data", "model_configuration", "parameters", "statistics")

# Inputs, and outputs.
Signature = tuple[Sequence[TensorType], Sequence[TensorType]]


async def describe_server(exchange: Exchange) -> Body:
    return as_json(exchange, {"name": _PLATFORM, "version": VERSION, "extensions": _EXTENSIONS})


async def list_models(exchange: Exchange) -> Body:
    names = dict.fromkeys([*await model_names(exchange), *PUBLIC_OPS])
    state = "UNAVAILABLE" if exchange.service.why_not_ready() else "READY"
    return as_json(exchange, [{"name": n, "version": MODEL_VERSION, "state": state} for n in names])


async def model_ready(exchange: Exchange) -> Body:
    """A model that is not loaded is ready too, since a call loads it. A damaged one is not."""
    found = await find_model(exchange)
    if why_not := exchange.service.why_not_ready():
        raise OverloadedError(why_not, "not_ready")
    if isinstance(found, StoredModel):
        await read_checked(exchange, found)
    return as_json(exchange, {"name": found.name, "ready": True})


async def describe_model(exchange: Exchange) -> Body:
    found = await find_model(exchange)
    inputs, outputs = (
        [{"name": t.name, "datatype": DATATYPES[t.dtype], "shape": _dims(t)} for t in side]
        for side in await _signature(exchange, found)
    )
    named = {"name": found.name, "versions": [MODEL_VERSION], "platform": _PLATFORM}
    return as_json(exchange, {**named, "inputs": inputs, "outputs": outputs})


async def model_config(exchange: Exchange) -> Body:
    """With a `max_batch_size` of 0, `dims` has every dimension."""
    found = await find_model(exchange)
    inputs, outputs = await _signature(exchange, found)
    named = {"name": found.name, "platform": _PLATFORM, "backend": _PLATFORM, "max_batch_size": 0}
    sides = {
        "input": [{**_configured(t), "optional": _is_optional(found, t.name)} for t in inputs],
        "output": [*map(_configured, outputs)],
    }
    return as_json(exchange, {**named, **sides})


def as_json(exchange: Exchange, message: object) -> Body:
    exchange.reply_codec = JSON
    return JSON.encode(message)  # type: ignore[arg-type]


async def _signature(exchange: Exchange, found: StoredModel | Op) -> Signature:
    if not isinstance(found, StoredModel):
        return _usual_signature(found)
    model = await read_checked(exchange, found)
    return model.inputs, model.outputs


def _usual_signature(op: Op) -> Signature:
    """An op takes most dtypes, which the protocol cannot say, so these are its example's."""
    kinds = {name: op.parameters[name].kind for name in op.tensor_names}
    inputs = [TensorType(name, kind.list_dtype or float32, None) for name, kind in kinds.items()]
    meta = op.bind(op.example).meta
    outputs = zip(output_names(op, meta), meta.outputs, strict=True)
    return inputs, [TensorType(name, each.dtype, None) for name, each in outputs]


def _is_optional(found: StoredModel | Op, input_name: str) -> bool:
    return not (isinstance(found, StoredModel) or found.parameters[input_name].required)


def _configured(tensor: TensorType) -> Message:
    data_type = f"TYPE_{DATATYPES[tensor.dtype]}"
    return {"name": tensor.name, "data_type": data_type, "dims": _dims(tensor)}


def _dims(tensor: TensorType) -> list[int]:
    """A free dimension is -1. The protocol has no spelling for a free rank."""
    if tensor.shape is None:
        return [-1]
    return [size if isinstance(size, int) else -1 for size in tensor.shape]
