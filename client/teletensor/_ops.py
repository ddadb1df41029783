"""`client.ops`: each declared op as a function from arrays to an array, in one request."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ._arrays import natural_dtype, to_numpy, to_operand
from ._connection import Connection
from .spec.codec import Message
from .spec.dtypes import Array
from .spec.errors import ArgumentError, Error, NotFoundError, TransportError
from .spec.layout import Layout, View, as_array
from .spec.ops import OPS, Op, find_op
from .spec.ops.kinds import Kind
from .spec.tensors import FIELDS, parse_tensor, tensor_fields


class _UnknownOpError(NotFoundError, AttributeError):
    """Also an AttributeError, so that `hasattr` works."""


class Ops:
    """The server's ops. `dir` lists them, and `help` on one gives its arguments."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def __dir__(self) -> list[str]:
        return list(OPS)

    def __getattr__(self, name: str) -> Callable[..., Array]:
        try:
            function = _remote(find_op(name), self._connection) if name[:1] != "_" else None
        except NotFoundError as error:
            raise _UnknownOpError(str(error), error.code) from None
        if function is None:
            raise AttributeError(name)
        setattr(self, name, function)
        return function


def _remote(op: Op, connection: Connection) -> Callable[..., Array]:
    path = f"/ops/{op.name}"

    def call(*args: Any, device: str | None = None, **kwargs: Any) -> Array:
        given = _by_name(op, args, kwargs)
        request = _request(op, given)
        target = _target(op, given) if op.in_place else None
        if device is not None:
            request["device"] = str(device)
        result = _output(connection.request("POST", path, request))
        if target is None:
            return result
        target[...] = result
        return target

    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(op.rule).parameters.values()
    ]
    device = inspect.Parameter("device", inspect.Parameter.KEYWORD_ONLY, default=None)
    call.__signature__ = inspect.Signature([*parameters, device])  # type: ignore[attr-defined]
    call.__name__ = call.__qualname__ = op.name
    call.__doc__ = op.doc
    return call


def _by_name(op: Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    if len(args) > len(op.parameters):
        raise ArgumentError(f"{op.name}: takes {len(op.parameters)} arguments; got {len(args)}")
    given = dict(zip(op.parameters, args, strict=False))
    for name in kwargs:
        if name in given:
            raise ArgumentError(f"{op.name}: {name!r} is given both by position and by name")
    return given | kwargs


def _request(op: Op, given: dict[str, Any]) -> Message:
    """The checked arguments, as the wire has them. A mistake costs no upload."""
    call = op.bind(given, _from_python, natural_dtype)
    return {name: _to_wire(value) for name, value in call.arguments.items()}


def _from_python(kind: Kind, value: Any) -> Any:
    is_number = isinstance(value, int | float | str | np.generic)
    if kind.takes_tensor and not (is_number and kind.parse is not None):
        return to_operand(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return _plain(value)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _to_wire(value: Any) -> Any:
    if type(value) is View:
        return tensor_fields(value)
    # msgpack's integers end at 64 bits, but any number may travel as a string.
    return str(value) if type(value) is int and not -(2**63) <= value < 2**64 else value


def _target(op: Op, given: dict[str, Any]) -> Array | None:
    """The caller's memory that an in-place op writes to. A list or a number has none."""
    value = given[op.data_names[0]]
    if isinstance(value, list | tuple | int | float | np.generic):
        return None
    array = to_numpy(value)
    if not array.flags.writeable:
        raise ArgumentError(f"{op.name}: cannot write to a read-only array; pass a copy")
    # What was sent may be a packed copy, whose elements no longer overlap.
    if not any(step % array.itemsize for step in array.strides):
        strides = tuple(step // array.itemsize for step in array.strides)
        op.check_writable(Layout(array.shape, strides))
    return array


def _output(reply: Message) -> Array:
    try:
        # A newer server may add fields.
        view = parse_tensor({name: reply["output"].get(name) for name in FIELDS})
    except (Error, KeyError, AttributeError) as error:
        raise TransportError(f"the reply holds no valid tensor: {error}") from error
    array = as_array(view)
    return array if array.flags.aligned else array.copy()
