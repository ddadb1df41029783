"""Reading an inference request, whichever op or model it is for."""

from typing import Any, NamedTuple

from teletensor.spec.codec import Message
from teletensor.spec.errors import ArgumentError, shown, unknown

from .datatypes import DATATYPES

_REQUEST_FIELDS = {"id": str, "parameters": dict, "inputs": list, "outputs": list}
# KServe's client repeats the model in the body. As on KServe's server, the URL decides.
_REQUEST_FIELDS |= {"model_name": str, "model_version": str}
_INPUT_FIELDS = {"name": str, "datatype": str, "shape": list, "parameters": dict, "data": list}
_OUTPUT_FIELDS = {"name": str, "parameters": dict}
_KIND_NAMES = {
    str: "a string",
    dict: "an object",
    list: "a list",
    int: "an integer",
    bool: "a bool",
}
# For a scheduler, of which there is none.
_RESERVED = ("sequence_id", "sequence_start", "sequence_end", "priority", "timeout")
_LONGEST_ID = 1024


class Inference(NamedTuple):
    id: str | None
    # Those that the protocol itself gives a meaning are left out.
    parameters: Message
    # Names, with tensors as `/ops` takes them.
    inputs: list[tuple[str, Message]]
    # For each output that is named, in the reply's order, whether it is wanted as binary data.
    outputs: dict[str, bool]
    # Whether the outputs are wanted as binary data, if none is named.
    is_binary: bool

    def wanted(self, names: tuple[str, ...]) -> dict[str, bool]:
        """As `outputs`, for a call that has these. A request that names none wants them all."""
        for name in self.outputs:
            if name not in names:
                raise ArgumentError(unknown("output", name, names))
        return self.outputs or dict.fromkeys(names, self.is_binary)


def parse_request(message: Message, binary: memoryview) -> Inference:
    """`binary` is what follows the JSON: the inputs that give a size, in their order."""
    request = _fields("the request", message, _REQUEST_FIELDS)
    if len(request.get("id", "")) > _LONGEST_ID:
        raise ArgumentError(f"the request's id may have at most {_LONGEST_ID} characters")
    parameters = dict(request.get("parameters", {}))
    outputs, is_binary = _named_outputs(parameters.pop("binary_data_output", False), request)
    own = {name: value for name, value in parameters.items() if name not in _RESERVED}
    inputs = []
    for each in request.get("inputs", ()):
        name, tensor, binary = _input(each, binary)
        inputs.append((name, tensor))
    if len(binary):
        raise _malformed(f"{len(binary)} bytes follow the last binary input")
    return Inference(request.get("id"), own, inputs, outputs, is_binary)


def _named_outputs(usually: object, request: Message) -> tuple[dict[str, bool], bool]:
    """The last two fields of an `Inference`."""
    chosen = _fields("the request", {"binary_data_output": usually}, {"binary_data_output": bool})
    is_binary: bool = chosen.get("binary_data_output", False)
    wanted: dict[str, bool] = {}
    for each in request.get("outputs", ()):
        output = _fields("an output", each, _OUTPUT_FIELDS, "name")
        name = output["name"]
        options = _fields(
            "an output's parameters", output.get("parameters", {}), {"binary_data": bool}
        )
        wanted[name] = options.get("binary_data", wanted.get(name, is_binary))
    return wanted, is_binary


def _input(given: object, binary: memoryview) -> tuple[str, Message, memoryview]:
    """An input's name, its tensor object, and the binary data that is left for later inputs."""
    fields = _fields("an input", given, _INPUT_FIELDS, "name", "datatype", "shape")
    what = f"the input {shown(fields['name'])}"
    if fields["datatype"] not in DATATYPES.values():
        known = ", ".join(DATATYPES.values())
        raise ArgumentError(f"{what} has the datatype {shown(fields['datatype'])}; use {known}")
    options = _fields(
        f"{what}'s parameters", fields.get("parameters", {}), {"binary_data_size": int}
    )
    size = options.get("binary_data_size")
    if (size is None) == ("data" not in fields):
        raise ArgumentError(f"{what} needs either 'data' or the parameter 'binary_data_size'")
    if size is not None and not 0 <= size <= len(binary):
        raise _malformed(
            f"{what} has a binary_data_size of {shown(size)}, but {len(binary)} bytes are left "
            "after the JSON, whose length Inference-Header-Content-Length gives"
        )
    data = fields["data"] if size is None else binary[:size]
    tensor = {"dtype": fields["datatype"], "shape": fields["shape"], "data": data}
    return fields["name"], tensor, binary[size or 0 :]


def _fields(what: str, given: object, kinds: dict[str, Any], *required: str) -> Message:
    """An object's fields that are not null, each checked against its type in `kinds`."""
    if type(given) is not dict:
        raise ArgumentError(f"{what} must be an object; got {shown(given)}")
    fields = {name: value for name, value in given.items() if value is not None}
    for name, value in fields.items():
        if name not in kinds:
            raise ArgumentError(f"in {what}: {unknown('field', name, kinds)}")
        if kinds[name] is int and type(value) is float and value.is_integer():
            fields[name] = int(value)
        elif type(value) is not kinds[name]:
            kind = _KIND_NAMES[kinds[name]]
            raise ArgumentError(f"in {what}: {name!r} must be {kind}; got {shown(value)}")
    for name in required:
        if name not in fields:
            raise ArgumentError(f"{what} has no {name!r}")
    return fields


def _malformed(message: str) -> ArgumentError:
    return ArgumentError(message, "malformed_request")
