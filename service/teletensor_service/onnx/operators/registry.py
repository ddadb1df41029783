"""Declaring an ONNX operator, as a function of `Value`s whose signature is its schema.

    @operator("Squeeze")
    def squeeze(data: Value, axes: Ints | None = None) -> Value: ...

- Positional parameters are the operator's inputs. Keyword-only ones are its attributes, with their
  defaults. An input that older opsets had as an attribute has that name, and so takes both.
- An input annotated `Int`, `Ints` or `HostArray` comes with its elements, since a shape depends on
  them. If the device computes it, the segment ends there, and it is read back.
- An attribute annotated `Literal[...]` takes only those values. A push refuses any other, and any
  attribute that is no parameter.
- The keyword `output_count` gets the number of the node's outputs, and `random_seed` an int64 value
  of rank 0, which differs for each node and each call.
- The function returns a `Value` or an array, or a sequence of them. It may give more outputs than
  the node has. It never writes in place.
"""

import functools
import inspect
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
import numpy.typing as npt

from teletensor.spec.dtypes import NAMES, Array
from teletensor.spec.errors import DTypeError, shown

Function = TypeVar("Function", bound=Callable[..., Any])


def _integers(array: Array) -> tuple[int, ...]:
    if array.dtype.kind not in "iub":
        raise DTypeError(f"expected integers; got {NAMES[array.dtype]}")
    return tuple(array.ravel().tolist())


# The second part makes the argument from the input's array.
Int = Annotated[int, lambda array: int(array.item())]
Ints = Annotated[tuple[int, ...], _integers]
HostArray = Annotated[npt.NDArray[Any], np.asarray]

# The keywords that the tracer gives, and no model can.
_SUPPLIED = ("output_count", "random_seed")
_NO_END = 2**31


class Operator:
    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        opsets: range = range(_NO_END),
        on_host: Callable[..., Any] | None = None,
        size: Callable[..., Any] | None = None,
        lacks: Callable[[Mapping[str, Any]], str | None] = lambda attributes: None,
    ) -> None:
        self.name, self.function, self.opsets = name, function, opsets
        self.on_host, self.size, self._lacks = on_host, size, lacks
        self._parameters = parameters = inspect.signature(function).parameters
        self.is_random = "random_seed" in parameters
        self.takes_output_count = "output_count" in parameters
        # By position, for each input that comes with its elements: what makes its argument.
        self.host_inputs: dict[int, Callable[[Array], Any]] = {
            position: each.__metadata__[0]
            for position, parameter in enumerate(parameters.values())
            if parameter.kind is not parameter.KEYWORD_ONLY
            for each in _parts(parameter.annotation)
            if typing.get_origin(each) is Annotated
        }

    @functools.cached_property
    def counter(self) -> "Operator":
        """The operator that gives the `size`."""
        assert self.size is not None
        return Operator(f"{self.name}'s size", self.size)

    def unsupported(self, attributes: Mapping[str, Any]) -> Iterator[str]:
        """A phrase for each of a node's attributes that the function cannot take."""
        for name, value in attributes.items():
            if name not in self._parameters or name in _SUPPLIED:
                yield f"{self.name} with the attribute {shown(name)}"
                continue
            parts = _parts(self._parameters[name].annotation)
            literals = [each for each in parts if typing.get_origin(each) is Literal]
            allowed = [choice for each in literals for choice in typing.get_args(each)]
            given = value if type(value) is tuple else (value,)
            if allowed and not all(type(e) is not np.ndarray and e in allowed for e in given):
                yield f"{self.name} with {name}={shown(value)}"
        if lacking := self._lacks(attributes):
            yield f"{self.name} {lacking}"


def _parts(annotation: Any) -> Iterator[Any]:
    """The annotation, and those within it, as of `Ints | None`."""
    yield annotation
    if typing.get_origin(annotation) not in (Annotated, Literal):
        for each in typing.get_args(annotation):
            yield from _parts(each)


OPERATORS: dict[str, list[Operator]] = {}


def operator(
    name: str,
    *,
    since: int = 0,
    before: int = _NO_END,
    on_host: Callable[..., Any] | None = None,
    size: Callable[..., Any] | None = None,
    lacks: Callable[[Mapping[str, Any]], str | None] = lambda attributes: None,
) -> Callable[[Function], Function]:
    """Declare the operator for the opsets in `range(since, before)`.

    `on_host` is the same for shape arithmetic: it takes arrays in place of values, and is used if
    all the inputs are small and known. It may return None to leave the node to the device.

    `size` is for a result whose shape depends on the data. It takes the node's inputs and
    attributes, and gives a count of rank 0. The function gets that count as its first input.

    `lacks` gives a phrase, such as "in 4 dimensions", for attributes that are not supported.
    """

    def declare(function: Function) -> Function:
        declared = Operator(name, function, range(since, before), on_host, size, lacks)
        OPERATORS.setdefault(name, []).append(declared)
        return function

    return declare


def find_operator(name: str, opset: int) -> Operator | None:
    return next((each for each in OPERATORS.get(name, ()) if opset in each.opsets), None)
