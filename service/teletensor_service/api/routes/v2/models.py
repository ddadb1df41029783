"""The ops, described as models."""

from teletensor.spec import VERSION
from teletensor.spec.codec import JSON, Body
from teletensor.spec.dtypes import NAMES, DType, bfloat16, float32, is_float
from teletensor.spec.errors import NotFoundError, OverloadedError, shown, unknown
from teletensor.spec.ops import OPS, CallMeta, Op

from ...http.exchange import Exchange

MODEL_VERSION = "1"
_PLATFORM = "teletensor"
# A model takes any rank and most dtypes, which the protocol cannot say.
_ANY_SHAPE = [-1]


def _spelled(dtype: DType) -> str:
    if is_float(dtype):
        return "BF16" if dtype == bfloat16 else f"FP{8 * dtype.itemsize}"
    return NAMES[dtype].upper()


DATATYPES = {dtype: _spelled(dtype) for dtype in NAMES}


def output_names(op: Op, meta: CallMeta) -> tuple[str, ...]:
    return op.names_for(meta) or ("output",)


def find_model(exchange: Exchange) -> Op:
    name, version = exchange.path["model"], exchange.path.get("version", MODEL_VERSION)
    if name not in OPS:
        raise NotFoundError(unknown("model", name, OPS), "unknown_op")
    if version != MODEL_VERSION:
        raise NotFoundError(f"{name} has only version {MODEL_VERSION}; got {shown(version)}")
    exchange.record.op = name
    return OPS[name]


async def describe_server(exchange: Exchange) -> Body:
    extensions = ["binary_tensor_data", "model_configuration", "parameters"]
    return _json(exchange, {"name": _PLATFORM, "version": VERSION, "extensions": extensions})


async def list_models(exchange: Exchange) -> Body:
    state = "UNAVAILABLE" if exchange.service.why_not_ready() else "READY"
    models = [{"name": name, "version": MODEL_VERSION, "state": state} for name in OPS]
    return _json(exchange, models)


async def model_ready(exchange: Exchange) -> Body:
    op = find_model(exchange)
    if why_not := exchange.service.why_not_ready():
        raise OverloadedError(why_not, "not_ready")
    return _json(exchange, {"name": op.name, "ready": True})


async def describe_model(exchange: Exchange) -> Body:
    op = find_model(exchange)
    inputs, outputs = (
        [{"name": name, "datatype": each, "shape": _ANY_SHAPE} for name, each in side.items()]
        for side in _usual_datatypes(op)
    )
    named = {"name": op.name, "versions": [MODEL_VERSION], "platform": _PLATFORM}
    return _json(exchange, {**named, "inputs": inputs, "outputs": outputs})


async def model_config(exchange: Exchange) -> Body:
    op = find_model(exchange)
    inputs, outputs = (
        [{"name": n, "data_type": f"TYPE_{each}", "dims": _ANY_SHAPE} for n, each in side.items()]
        for side in _usual_datatypes(op)
    )
    optional = [
        {**each, "optional": not op.parameters[str(each["name"])].required} for each in inputs
    ]
    named = {"name": op.name, "platform": _PLATFORM, "backend": _PLATFORM, "max_batch_size": 0}
    return _json(exchange, {**named, "input": optional, "output": outputs})


def _usual_datatypes(op: Op) -> tuple[dict[str, str], dict[str, str]]:
    """The datatypes of the op's inputs and of its outputs, by name, as in its example."""
    kinds = {name: op.parameters[name].kind for name in op.tensor_names}
    inputs = {name: DATATYPES[kind.list_dtype or float32] for name, kind in kinds.items()}
    meta = op.bind(op.example).meta
    outputs = zip(output_names(op, meta), meta.outputs, strict=True)
    return inputs, {name: DATATYPES[each.dtype] for name, each in outputs}


def _json(exchange: Exchange, message: object) -> Body:
    exchange.reply_codec = JSON
    return JSON.encode(message)  # type: ignore[arg-type]
