"""The types that tensor cores multiply, and packing operands for them: see mma_pack.cu."""

import math
from typing import NamedTuple

from teletensor.spec.dtypes import DType, bfloat16, float16, float32, uint32

from ....builder import Builder, Target
from ....dims import ceil_div
from ....launches import Tensor
from ...compiler import Program
from ...functions import Function
from ...structs import MOST_32_BIT_COUNT, divisor, struct

CHUNK_BYTES = 16
_TURING = 75
_THREADS = 256
# Packed operands may take this many times the bytes of the operands and the result, plus 1 MiB.
_MOST_GROWTH, _FREE_BYTES = 4, 2**20


class OperandType(NamedTuple):
    # Its name in types.cuh.
    name: str
    # The elements that fill a chunk.
    chunk_terms: int


_FLOAT16, _BFLOAT16 = OperandType("float16", 8), OperandType("bfloat16", 8)
_TF32 = OperandType("tfloat32", 4)


def operand_type(target: Target, dtype: DType) -> OperandType | None:
    """What the dtype's products may be rounded to, if this GPU's tensor cores can multiply that."""
    if dtype == float16 and target.architecture >= _TURING:
        return _FLOAT16
    if target.has_bfloat16 and (dtype == bfloat16 or (dtype == float32 and target.uses_bfloat16)):
        return _BFLOAT16
    return _TF32 if dtype == float32 and target.uses_tf32 else None


def program(
    file: str, dtype: DType, operand: OperandType, prefix: str = "", **sizes: int
) -> Program:
    """A `.cu` file, after the definitions that it asks for."""
    constants = "".join(f"constexpr int {name} = {size};\n" for name, size in sizes.items())
    source = f'using Operand = {operand.name};\n{constants}{prefix}#include "{file}"\n'
    return Program(file, dtype, source)


class PackedAxis(NamedTuple):
    """Place n of the target is `n * hop - before` in the source, which has `length` of them."""

    places: int
    length: int
    hop: int = 1
    before: int = 0


POINT = PackedAxis(1, 1)


class PackedOperand(NamedTuple):
    """How to pack one operand, which is seen as `[samples, groups, channels, y, x]`."""

    source: Tensor
    # The source's strides in those dimensions.
    steps: tuple[int, ...]
    samples: int
    groups: int
    channels: int
    # The chunks that the channels fill, and any of zeros after those.
    chunks: int
    y: PackedAxis
    x: PackedAxis
    # The target's dimensions, by their numbers, from the outermost to the innermost.
    order: tuple[int, ...] = (1, 0, 2, 3, 4)

    @property
    def shape(self) -> tuple[int, ...]:
        """The target's, in chunks."""
        return self.samples, self.groups, self.chunks, self.y.places, self.x.places

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def target_steps(self) -> list[int]:
        inner = (self.order[self.order.index(dim) + 1 :] for dim in range(len(self.order)))
        return [math.prod(self.shape[each] for each in dims) for dims in inner]

    def fields(self) -> tuple[object, ...]:
        sizes = self.samples, self.groups, self.channels, self.y.length, self.x.length
        # A step that is never taken may be vast.
        steps = [step * (size > 1) for size, step in zip(sizes, self.steps, strict=True)]
        is_along_channels = 0 < abs(steps[2]) < abs(steps[4])
        axes = [(divisor(a.places), a.hop, a.before, a.length) for a in (self.y, self.x)]
        head = self.size, self.channels, is_along_channels
        return *head, divisor(self.groups), divisor(self.chunks), axes, steps, self.target_steps


def is_worth_packing(out: Tensor, first: PackedOperand, second: PackedOperand) -> bool:
    """Whether 32 bits can count the chunks and the result, and the chunks take little memory.

    Padding and broadcasting may make packed operands far larger than the tensors.
    """
    spans = (each.layout.span() for each in (out, first.source, second.source))
    given = sum(high - low for low, high in spans) * out.dtype.itemsize
    chunks = first.size + second.size
    is_countable = max(chunks, out.layout.numel()) <= MOST_32_BIT_COUNT
    return is_countable and chunks * CHUNK_BYTES <= _MOST_GROWTH * given + _FREE_BYTES


def pack(
    b: Builder, operand: OperandType, first: PackedOperand, second: PackedOperand, slack: int = 0
) -> tuple[Tensor, Tensor]:
    """Both in one launch. The first may be read `slack` chunks past its end."""
    words = CHUNK_BYTES // uint32.itemsize
    left, right = (b.temporary(uint32, (n, words)) for n in (first.size + slack, second.size))
    blocks = [ceil_div(each.size, _THREADS) for each in (first, second)]
    code = program("mma_pack.cu", first.source.dtype, operand)
    b.launch(
        Function(code, "pack_operands", _THREADS),
        (sum(blocks),),
        (left, first.source, right, second.source),
        *(struct(first.fields()), struct(second.fields()), blocks[0]),
    )
    return left, right
