"""Launches as plain data. They hold no address, so one plan serves any operands of its layouts."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from teletensor.spec.dtypes import DType
from teletensor.spec.errors import Error
from teletensor.spec.layout import Shape, View

# The slot of every temporary.
ARENA = -1
# The slot of the call's `numbers`, which are a host array on every device.
NUMBERS = -2
# A packing's slot, until its plan is finished and gives it one after the results'.
PACKED = -3
# An error slot is this many 64-bit words, with all bits set until a launch reports to it.
ERROR_WORDS = 4
ERROR_VALUE_BITS = 16


class Buffer:
    """A storage whose address is known only at run time: `offset` bytes into a slot's storage."""

    __slots__ = ("bytes", "offset", "slot")

    def __init__(self, slot: int, bytes: int = 0) -> None:
        self.slot, self.bytes, self.offset = slot, bytes, 0


# Its storage is a `Buffer`, or a flat host array if it is a constant.
Tensor = View[Any]


def byte_offset(tensor: Tensor) -> int:
    """Where the first logical element lies in the storage. An empty view's may be anywhere."""
    offset = tensor.layout.offset
    return offset * tensor.dtype.itemsize if offset and 0 not in tensor.shape else 0


class ErrorSlot(NamedTuple):
    """Stands for a pointer through which a launch reports the first value that it refuses.

    Each word takes the atomic minimum of the value's row-major position, followed by 16 of its
    bits. The least position wins in all four, so together they spell that position's value.
    """

    # Called with the position and the value's 64 bits.
    describe: Callable[[int, int], Error]

    def error(self, words: Sequence[int]) -> Error:
        parts = (word % 2**ERROR_VALUE_BITS for word in words)
        bits = sum(part << ERROR_VALUE_BITS * number for number, part in enumerate(parts))
        return self.describe(words[0] >> ERROR_VALUE_BITS, bits)


class Launch(NamedTuple):
    # Names a device's function, which need not have been compiled yet.
    function: Any
    # The number of tasks on the CPU; the blocks in each dimension on a GPU.
    grid: Any
    # The function's first arguments. Each is a tensor, an error slot, or None for a null pointer.
    # The CPU also takes a host array, as a constant table, and a function to call.
    pointers: Sequence[Any]
    # Its other arguments, which are passed by value.
    values: Sequence[Any]
    # The node of a graph that it helps to compute.
    origin: "Origin | None" = None


class Origin(NamedTuple):
    # Several if they were fused.
    ops: tuple[str, ...]
    # The label of the step that the first of them came from.
    label: str
    # That of the result.
    shape: Shape


class Packing(NamedTuple):
    """A value that follows from some inputs alone, and so can be kept until one is written."""

    # Packings with equal keys make the same value of the same sources, whatever plan they are in.
    key: str
    sources: tuple[Buffer, ...]
    buffer: Buffer
    dtype: DType
    size: int
    # Its slots are the sources, and then the value.
    plan: "Plan"
    # Whether the launches that use it also work, more slowly, with a null pointer in its place.
    is_optional: bool

    @property
    def bytes(self) -> int:
        return self.size * self.dtype.itemsize


class MovableSlot(NamedTuple):
    """A slot for which a copy may stand in: a new result, or an argument that nothing writes."""

    slot: int
    bytes: int
    is_result: bool


class Plan(NamedTuple):
    """Launches that run in order. Their temporaries all have a place in one arena."""

    launches: Sequence[Launch]
    arena_bytes: int
    # They have the last slots. One may be a source of those after it.
    packings: Sequence[Packing] = ()
    movable: Sequence[MovableSlot] = ()

    def leading_checks(self, operands: int) -> "Plan | None":
        """The launches up to the first check of values, if they use only the operands' slots."""
        for count, launch in enumerate(self.launches, 1):
            storages = [each.storage for each in launch.pointers if type(each) is View]
            if any(type(each) is Buffer and each.slot >= operands for each in storages):
                break
            if any(type(each) is ErrorSlot for each in launch.pointers):
                return Plan(self.launches[:count], self.arena_bytes)
        return None
