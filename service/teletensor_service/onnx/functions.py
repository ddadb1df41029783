"""A function: a stretch of a model's instructions as a flat list, with `If` turned into jumps."""

from collections.abc import Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from teletensor.spec.graph import last_uses

from .instructions import Block, If, Instruction, TraceValue, is_on_device
from .recording import argument

_MOST_REMEMBERED_NAMES = 2**16


class Jump(NamedTuple):
    """Skips the next `distance` entries, unless it has an input and that is true."""

    inputs: tuple[str, ...]
    distance: int
    label: str
    outputs: tuple[()] = ()


class Function:
    def __init__(
        self, block: Block, results: Sequence[str], constants: Mapping[str, TraceValue]
    ) -> None:
        self.code, self.results = [*_flattened(block)], results
        self.parameters = parameters_of(block, constants)
        # The position of the last entry that reads each name. Results are read after the end.
        self.last_reads = last_uses([*(each.inputs for each in self.code), results])
        # A weight whose elements decide a shape differs between callers, as an input does.
        awaited = {name for each in self.code for name in host_inputs(each)}
        # What is the same for each caller: the small constants, and the layout of each weight.
        self.constants = {name: constants[name] for name in self.last_reads if name in constants}
        for name in self.constants.keys() & self.parameters:
            weight = self.constants.pop(name)
            if name not in awaited:
                self.constants[name] = argument(name, weight._view)  # type: ignore[union-attr]
        # For each entry, the variables whose elements it needs.
        self.host_inputs = [
            [name for name in dict.fromkeys(host_inputs(each)) if name not in self.constants]
            for each in self.code
        ]
        self._variables: dict[int, list[str]] = {}

    def variables_at(self, position: int) -> list[str]:
        """The names that may be bound before this position, and are read from it on."""
        if (found := self._variables.get(position)) is None:
            if sum(map(len, [*self._variables.values()])) > _MOST_REMEMBERED_NAMES:
                self._variables.clear()
            bound = [*self.parameters, *(n for each in self.code[:position] for n in each.outputs)]
            read = {name for each in self.code[position:] for name in each.inputs}
            found = self._variables[position] = [
                name for name in dict.fromkeys(bound) if name in read and name not in self.constants
            ]
        return found


class FunctionCall(NamedTuple):
    function: Function
    # A name for each of the function's parameters, and for each of its results.
    inputs: Sequence[str]
    outputs: Sequence[str]
    # The names that no later call reads, so that their memory can go.
    dead: Set[str] = frozenset()


def parameters_of(block: Block, constants: Mapping[str, TraceValue]) -> list[str]:
    """The names that the block reads and does not bind, but for the small constants."""
    code = [*_flattened(block)]
    bound = {name for each in code for name in each.outputs}
    read = dict.fromkeys(name for each in code for name in each.inputs if name not in bound)
    return [name for name in read if name not in constants or is_on_device(constants[name])]


def host_inputs(entry: Instruction | Jump) -> Sequence[str]:
    """The inputs whose elements it needs."""
    if isinstance(entry, Jump):
        return entry.inputs
    return [entry.inputs[at] for at in entry.operator.host_inputs if at < len(entry.inputs)]


def _flattened(block: Block) -> Iterator[Instruction | Jump]:
    for each in block:
        if isinstance(each, If):
            then, otherwise = ([*_flattened(branch)] for branch in each.branches)
            yield from (Jump(each.inputs, len(then) + 1, each.label), *then)
            yield from (Jump((), len(otherwise), each.label), *otherwise)
        else:
            yield each
