"""From an inference request to the body that `/ops/{op}` or `/models/{name}` takes."""

import re

from teletensor.spec.codec import JSON, Message
from teletensor.spec.errors import ArgumentError, shown, unknown
from teletensor.spec.ops import Op

from ....engine.references import names_an_id
from .request import Inference

_MODEL_PARAMETERS = ("device", "precision", "seed")
_LONGEST_LISTED = 2048


def model_request(request: Inference) -> Message:
    for name in request.parameters:
        if name not in _MODEL_PARAMETERS:
            raise ArgumentError(unknown("parameter", name, _MODEL_PARAMETERS))
    inputs: Message = {}
    for name, tensor in request.inputs:
        if inputs.setdefault(name, tensor) is not tensor:
            raise ArgumentError(f"the input {shown(name)} is given twice")
    return {**request.parameters, "inputs": inputs, "outputs": list(request.outputs) or None}


def op_arguments(op: Op, request: Inference) -> Message:
    arguments: Message = {
        name: _argument(op, name, value) for name, value in request.parameters.items()
    }
    listed = next((name for name in op.tensor_names if op.parameters[name].kind.is_many), None)
    given_as_parameter = listed in arguments
    for name, tensor in request.inputs:
        if listed and not given_as_parameter and re.fullmatch(rf"{listed}(\[\d+\])?", name):
            tensors = arguments.setdefault(listed, [])
            if name not in (listed, f"{listed}[{len(tensors)}]"):
                raise ArgumentError(f"expected {listed}[{len(tensors)}] next; got {shown(name)}")
            tensors.append(tensor)
        elif op.aliases.get(name, name) not in op.tensor_names:
            raise ArgumentError(f"{op.name}: {_unknown_input(op, name)}")
        elif arguments.setdefault(name, tensor) is not tensor:
            raise ArgumentError(f"{op.name}: {name!r} is given twice")
    if "store" in arguments or any(map(names_an_id, arguments.values())):
        raise ArgumentError("this protocol has no sessions; /ops stores tensors, and uses them")
    return arguments


def _unknown_input(op: Op, name: str) -> str:
    if name in op.parameters:
        return f"{name!r} is no tensor; send it in the request's parameters"
    return unknown("input", name, [*op.tensor_names, *op.aliases])


def _argument(op: Op, name: str, value: object) -> object:
    """The protocol's parameters are numbers, bools and strings, so strings stand for the rest."""
    parameter = op.parameters.get(op.aliases.get(name, name))
    if parameter is None or type(value) is not str:
        return value
    if parameter.kind.takes_tensor and "/" in value:
        return {"weight": value}
    if value.startswith("[") and len(value) < _LONGEST_LISTED:
        try:
            return JSON.decode(b'{"list": %s}' % value.encode(errors="replace"))["list"]
        except ArgumentError:
            raise ArgumentError(f"{op.name}: {name}: {shown(value)} is not a JSON list") from None
    return value
