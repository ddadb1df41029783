"""Outlining: a layer that a model repeats becomes one function, called with each copy's weights.

A new input shape then costs the planning of one layer, however deep the model is.
"""

import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence

from teletensor.spec.graph import last_uses

from .functions import Function, FunctionCall, parameters_of
from .instructions import Block, If, Instruction, TraceValue, is_on_device, read_names, signature

# Nothing before one of these is fused with it, so a function may start here at no cost.
_STARTS = {
    *("Conv", "ConvTranspose", "Gemm", "MatMul", "MatMulInteger", "linear"),
    *("Attention", "LayerNormalization", "Softmax", "attention", "layer_norm"),
    *("NonZero", "ScatterND"),
}
# Each call of a function costs as much as planning one instruction, so a short one does not pay.
_LEAST_INSTRUCTIONS = 24
# These bound the search: the later places that are tried for each place, a layer's length in
# chunks, and the different layers. A chunk runs from one of `_STARTS` to the next.
_MOST_CANDIDATES, _MOST_CHUNKS, _MOST_LAYERS = 16, 1024, 64


def outline(
    block: Block,
    constants: Mapping[str, TraceValue],
    outputs: Sequence[str],
    *,
    finds_repeats: bool,
) -> list[FunctionCall]:
    """Calls that together do what the block does."""
    parts = _cut_at_repeats(block, constants) if finds_repeats else [block]
    last_reads = last_uses([*map(read_names, parts), outputs])
    copies: dict[Hashable, list[int]] = {}
    for number, part in enumerate(parts):
        copies.setdefault(_wiring(part, constants), []).append(number)
    calls: dict[int, FunctionCall] = {}
    for numbers in copies.values():
        results = _results({at: parts[at] for at in numbers}, last_reads)
        code = parts[numbers[0]] if len(numbers) == 1 else _relabelled(parts[numbers[0]])
        function = Function(code, [names[0] for names in results], constants)
        for copy, at in enumerate(numbers):
            inputs, bound = parameters_of(parts[at], constants), [names[copy] for names in results]
            dead = {name for name in (*inputs, *bound) if last_reads.get(name, 0) <= at}
            calls[at] = FunctionCall(function, inputs, bound, dead)
    return [calls[number] for number in range(len(parts))]


def _results(copies: Mapping[int, Block], last_reads: Mapping[str, int]) -> list[tuple[str, ...]]:
    """For each value that a later part reads from any of the copies, its name in each copy.

    Parts go by their numbers, in `last_reads` too.
    """
    bound = [[name for each in part for name in each.outputs] for part in copies.values()]
    return [
        names
        for names in zip(*bound, strict=True)
        if any(n and last_reads.get(n, 0) > at for n, at in zip(names, copies, strict=True))
    ]


def _cut_at_repeats(block: Block, constants: Mapping[str, TraceValue]) -> list[Block]:
    starts = [at for at, each in enumerate(block) if not at or _name(each) in _STARTS]
    chunks = [block[start:end] for start, end in itertools.pairwise([*starts, len(block)])]
    # With a character for each kind of chunk, searching is quick.
    kinds: dict[Hashable, int] = {}
    spelled = (tuple(_kind(each, constants) for each in chunk) for chunk in chunks)
    text = "".join(chr(kinds.setdefault(each, len(kinds) + 1)) for each in spelled)
    cuts = sorted({0, len(block), *_repeats(text, [*starts, len(block)])})
    return [block[start:end] for start, end in itertools.pairwise(cuts)]


def _repeats(text: str, starts: Sequence[int]) -> Iterator[int]:
    """Where each copy of a repeated stretch starts and ends. `starts` has those of the chunks."""
    layers = 0
    for at in range(len(text)):
        units = (
            e for e in _units(text, at) if starts[at + len(e)] - starts[at] >= _LEAST_INSTRUCTIONS
        )
        if unit := max(units, key=lambda each: len(each) * (text.count(each) - 1), default=""):
            while (found := text.find(unit, at)) >= 0:
                yield from (starts[found], starts[found + len(unit)])
                text = text[:found] + "\0" * len(unit) + text[found + len(unit) :]
            if (layers := layers + 1) == _MOST_LAYERS:
                return


def _units(text: str, at: int) -> Iterator[str]:
    """Stretches that start here, and come again later. A chunk that is taken already is "\\0"."""
    again = at
    for _ in range(_MOST_CANDIDATES if text[at] != "\0" else 0):
        if (again := text.find(text[at], again + 1)) < 0:
            return
        length = min(again - at, _MOST_CHUNKS)
        pairs = zip(text[at : at + length], text[again : again + length], strict=False)
        common = itertools.takewhile(lambda pair: pair[0] == pair[1] != "\0", pairs)
        yield "".join(first for first, _ in common)


def _name(each: Instruction | If) -> str:
    return "If" if isinstance(each, If) else each.operator.name


def _kind(each: Instruction | If, constants: Mapping[str, TraceValue]) -> Hashable:
    """All about an instruction but which values it is connected to. No two `If`s are alike."""
    if isinstance(each, If):
        return object()
    inputs = [signature(constants[name]) if name in constants else "" for name in each.inputs]
    return each.operator, each.attributes_key(), *inputs, *map(bool, each.outputs)


def _wiring(part: Block, constants: Mapping[str, TraceValue]) -> Hashable:
    """It is equal for parts that compute the same from their parameters."""
    numbers: dict[str, int] = {}
    names = (name for each in part for name in (*each.inputs, *each.outputs))
    wired = [
        numbers.setdefault(name, len(numbers))
        for name in names
        if name not in constants or is_on_device(constants[name])
    ]
    return *(_kind(each, constants) for each in part), *wired


def _relabelled(part: Block) -> Block:
    return [each._replace(label=f"{each.label}, or its like in a later layer") for each in part]
