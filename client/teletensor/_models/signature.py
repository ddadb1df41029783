"""A model's inputs and outputs, and matching a call's arguments to them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from .._arrays import to_operand, to_view
from .._tensor.tensor import Tensor
from ..spec.codec import Message
from ..spec.dtypes import NAMES, DType, parse_dtype
from ..spec.errors import ArgumentError, Error, TransportError, shown, unknown
from ..spec.layout import Layout, View
from ..spec.numbers import NumberList


class TensorType(NamedTuple):
    """One of a model's inputs or outputs."""

    name: str
    dtype: DType
    # A free dimension is its name, or None. The shape is None if even the rank is unknown.
    shape: tuple[int | str | None, ...] | None

    def __repr__(self) -> str:
        return f"{printable(self.name)}: {NAMES[self.dtype]}{shape_text(self.shape)}"


class Signature(NamedTuple):
    """One version of a model, as the server describes it."""

    version: str
    inputs: dict[str, TensorType]
    outputs: dict[str, TensorType]

    @classmethod
    def parse(cls, description: Message) -> Self:
        try:
            inputs, outputs = (_types(description[side]) for side in ("inputs", "outputs"))
            return cls(description["version"], inputs, outputs)
        except (KeyError, TypeError):
            raise TransportError("the reply describes no model; is the server too old?") from None

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, View[Any]]:
        """The view for each input. The server checks shapes, and casts arrays."""
        inputs = self.inputs
        given = dict(zip(inputs, args, strict=False), **kwargs) if args else kwargs
        if len(given) != len(args) + len(kwargs) or given.keys() != inputs.keys():
            raise ArgumentError(self._mismatch(len(args), kwargs))
        views = {}
        for name, value in given.items():
            try:
                views[name] = _to_view(value, inputs[name].dtype)
            except Error as error:
                error.prefix(f"input {shown(name)}")
                raise
        return views

    def _mismatch(self, count: int, named: Mapping[str, Any]) -> str:
        names = list(self.inputs)
        if count > len(names):
            return f"takes {len(names)} inputs, {shown(names)}; got {count}"
        for name in named:
            if name not in names:
                return unknown("input", name, map(printable, names))
            if name in names[:count]:
                return f"got the input {shown(name)} both in order and by name"
        missing = [repr(self.inputs[name])[:200] for name in names[count:] if name not in named]
        return f"missing input{'s' * (len(missing) > 1)} {'; '.join(missing[:16])}"


def printable(text: str) -> str:
    """The text with its control characters escaped, since a terminal would obey them."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def shape_text(shape: Sequence[int | str | None] | None) -> str:
    sizes = ["..."] if shape is None else ["?" if each is None else str(each) for each in shape]
    return printable(f"[{', '.join(sizes)}]")


def _types(listed: list[Message]) -> dict[str, TensorType]:
    types = {}
    for each in listed:
        shape = None if each["shape"] is None else tuple(each["shape"])
        types[each["name"]] = TensorType(each["name"], parse_dtype(each["dtype"]), shape)
    return types


def _to_view(value: Any, dtype: DType) -> View[Any]:
    if type(value) is np.ndarray:
        return to_view(value)
    if isinstance(value, Tensor):
        return value._view
    operand = to_operand(value)
    if isinstance(operand, NumberList):
        return View(dtype, Layout.row_major(operand.shape), operand.to_array(dtype))
    return operand
