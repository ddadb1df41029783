"""One operator applied to named values: on the host if they are shapes, and else into a trace."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from teletensor.spec.composite import Traced
from teletensor.spec.dtypes import Array
from teletensor.spec.errors import ArgumentError, Error
from teletensor.spec.graph import Node
from teletensor.spec.layout import Shape, View
from teletensor.spec.value import Value

from .operators import Operator
from .operators.values import MOST_HOST_ELEMENTS, constant, known

# What a name stands for. An array is always small. The name "" stands for None.
TraceValue = Array | Value | None

# What an operator's function raises when a model's attributes or shapes make no sense.
_NONSENSE = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)


class Instruction(NamedTuple):
    operator: Operator
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    # The function's keyword arguments.
    attributes: Mapping[str, Any]
    # The node's operator and name, for messages and profiles.
    label: str

    def attributes_key(self) -> Hashable:
        """As numbers, 0.0 equals -0.0, and as text they differ."""
        pairs = sorted(self.attributes.items())
        return tuple([(n, signature(e) if type(e) is np.ndarray else repr(e)) for n, e in pairs])


class If(NamedTuple):
    """Each branch ends by binding the outputs, so these names alone are bound in two places."""

    inputs: tuple[str]
    outputs: tuple[str, ...]
    branches: tuple["Block", "Block"]
    label: str


Block = list[Instruction | If]


def signature(value: Any) -> Hashable:
    """All that tracing can see of a value, or of a `View` that stands for one."""
    if type(value) is View:
        return value.dtype, value.layout
    if type(value) is np.ndarray:
        return value.dtype, value.shape, value.tobytes()
    if value is None:
        return None
    elements = value._view.storage.elements
    return value.dtype, value._view.layout, elements is None or elements.tobytes()


def host_bytes(value: Any) -> int:
    """Those of the elements in its `signature`."""
    elements = value._view.storage.elements if type(value) is Traced else value
    return elements.nbytes if type(elements) is np.ndarray else 0


def is_on_device(value: TraceValue) -> bool:
    return type(value) is Traced and value._view.storage.elements is None


def evaluate(instruction: Instruction, values: dict[str, TraceValue], nodes: list[Node]) -> None:
    """Bind the instruction's outputs. `nodes` is the list that is being recorded into."""
    recorded = len(nodes)
    try:
        results = _apply(instruction, [*map(values.__getitem__, instruction.inputs)])
        if type(results) is not tuple and type(results) is not list:
            results = (results,)
        if len(results) < len(instruction.outputs):
            raise ArgumentError(f"it has {len(results)} outputs, not {len(instruction.outputs)}")
    except Error as error:
        error.prefix(instruction.label)
        raise
    except _NONSENSE as cause:
        raise ArgumentError(f"{instruction.label}: it cannot take these inputs: {cause}") from None
    for name, result in zip(instruction.outputs, results, strict=False):
        if name:
            values[name] = to_host_if_small(result)
    for position in range(recorded, len(nodes)):
        nodes[position].label = instruction.label


def _apply(instruction: Instruction, arguments: list[Any]) -> Any:
    operator, attributes = instruction.operator, instruction.attributes
    for position, convert in operator.host_inputs.items():
        if position < len(arguments) and (given := arguments[position]) is not None:
            elements: Any = known(given) if type(given) is Traced else given
            arguments[position] = convert(elements)
    if operator.on_host is not None and Traced not in map(type, arguments):
        results = operator.on_host(*arguments, **attributes)
        if results is not None:
            return results
    for position, each in enumerate(arguments):
        if type(each) is np.ndarray and position not in operator.host_inputs:
            arguments[position] = constant(each)
    if operator.is_random:
        return operator.function(*arguments[:-1], **attributes, random_seed=arguments[-1])
    return operator.function(*arguments, **attributes)


def to_host_if_small(result: Any) -> TraceValue:
    """An array if the result is small and its elements are known, and else a value."""
    if type(result) is not Traced:
        array = np.asarray(result)
        return array if is_small(array.shape) else constant(array)
    view = result._view
    if (view.storage.elements is None and 0 not in view.shape) or not is_small(view.shape):
        return result
    return np.empty(view.shape, view.dtype) if 0 in view.shape else known(result)


def is_small(shape: Shape) -> bool:
    """An empty tensor's other sizes count too, since a reduction over it has that many results."""
    return (math.prod(shape) or math.prod(filter(None, shape))) <= MOST_HOST_ELEMENTS


def read_names(block: Sequence[Instruction | If]) -> list[str]:
    """A name for each input in the block and in its branches."""
    names = [name for each in block for name in each.inputs]
    branches = (branch for each in block if type(each) is If for branch in each.branches)
    return names + [name for branch in branches for name in read_names(branch)]
