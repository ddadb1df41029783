"""Planning a call that has several implementations, as one launch that stands for them all."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from teletensor.spec.dtypes import NAMES, uint8
from teletensor.spec.layout import View

from ...builder import Builder, Target
from ...launches import ARENA, Buffer, Launch, Tensor

# It adds one implementation's launches to the builder that it is given.
Describe = Callable[[Builder], None]

PLAIN = "plain"
# A call with fewer multiply-adds takes about as long as an empty launch, on any path.
LEAST_WORK = 2**20
# Kernels take other branches where a size fills their tiles, and a stride suits their vector loads.
_LARGEST_TILE, _LARGEST_VECTOR = 128, 8


class UnsupportedCall(Exception):
    """A library has no kernel for these sizes. That is no fault, and another path serves."""


class Path(NamedTuple):
    name: str
    # Their slots are the numbers of the choice's pointers.
    launches: Sequence[Launch]

    def on(self, storages: Sequence[Buffer], origin: Any = None) -> list[Launch]:
        """The launches, with these storages in place of their slots."""

        def moved(pointer: Any) -> Any:
            if not _is_in_buffer(pointer):
                return pointer
            storage = storages[pointer.storage.slot]
            return _in_slot(pointer, storage.slot, storage.offset + pointer.storage.offset)

        return [
            Launch(each.function, each.grid, [*map(moved, each.pointers)], each.values, origin)
            for each in self.launches
        ]


@dataclass(eq=False)
class Choice:
    """The function of a launch whose pointers are `tensors`, in the plan's own storages."""

    op: str
    precision: str
    sizes: tuple[int, ...]
    variant: Hashable
    amplifies_rounding: bool
    # The result, the operands, and the bytes for the paths' temporaries if they have any.
    tensors: Sequence[Tensor]
    plain: Path
    fast: Sequence[Path]
    # The self-test has named the one fast path, so it serves however slow it is.
    is_forced: bool
    # It is set when the plan is linked.
    chosen: Path | None = None

    @property
    def name(self) -> str:
        """What a profile shows."""
        return ", ".join(map(function_name, (self.chosen or self.plain).launches))

    def summary(self) -> str:
        return f"{self.op} in {NAMES[self.tensors[0].dtype]} at precision {self.precision}"

    def timing_class(self) -> str:
        """Calls that share it take the same path. Sizes are rounded up to a power of two."""
        sizes = [1 << (size - 1).bit_length() for size in self.sizes]
        kernels = [[*map(function_name, each.launches)] for each in (self.plain, *self.fast)]
        return f"{self.summary()} {sizes} {self.variant} {kernels}"

    def checking_class(self) -> Hashable:
        """Calls that share it run the same code, so that one check stands for them all."""
        remainders = tuple(math.gcd(size, _LARGEST_TILE) for size in self.sizes)
        launches = (each for path in self.fast for each in path.launches)
        programs = tuple(getattr(each.function, "program", None) for each in launches)
        return self.timing_class(), remainders, programs, *map(_kind_of_view, self.tensors)


def choose(
    b: Builder,
    op: str,
    *,
    sizes: tuple[int, ...],
    tensors: Sequence[Tensor | None],
    plain: Describe,
    fast: Mapping[str, Describe],
    variant: Hashable = (),
    amplifies_rounding: bool = False,
) -> None:
    """Plan a call that any of the `fast` paths may compute, once it has agreed with `plain`.

    The product of `sizes` is the number of multiply-adds. `tensors` are the result and all that any
    path reads. A path may use temporaries, but no packing, error slot or `numbers`.

    `variant` holds what else steers a kernel's branches, and must have few values. If the call
    `amplifies_rounding`, as an arbitrary epilogue may, a mismatch does not turn a whole path off.
    """
    forced = b.target.algorithm
    names = [name for name in fast if name not in b.target.disabled_paths]
    if forced is not None:
        names = [name for name in names if name == forced]
    if not names or is_small(b.target, math.prod(sizes)):
        plain(b)
        return
    pointers: list[Any] = [each for each in tensors if _is_in_buffer(each)]
    slots: dict[Buffer, int] = {}
    in_slots = [
        _in_slot(each, slots.setdefault(each.storage, number))
        for number, each in enumerate(pointers)
    ]
    paths, scratch_bytes = [], 0
    for name, describe in ((PLAIN, plain), *((name, fast[name]) for name in names)):
        describe(own := Builder(b.target))
        launches, size = _in_slots(own, slots, len(pointers))
        paths.append(Path(name, launches))
        scratch_bytes = max(scratch_bytes, size)
    if scratch_bytes:
        pointers.append(b.temporary(uint8, (scratch_bytes,)))
        in_slots.append(_in_slot(pointers[-1], len(in_slots)))
    call = op, b.target.precision, sizes, variant, amplifies_rounding, in_slots
    b.launch(Choice(*call, paths[0], paths[1:], forced is not None), None, pointers)


def is_small(target: Target, multiply_adds: int) -> bool:
    """Whether `choose` would plan only the plain kernel, whatever paths it is offered."""
    return multiply_adds < (1 if target.algorithm else LEAST_WORK)


def function_name(launch: Launch) -> str:
    return str(getattr(launch.function, "name", launch.function))


def _in_slots(b: Builder, slots: dict[Buffer, int], scratch: int) -> tuple[list[Launch], int]:
    """A path's launches, with its temporaries in a row in the slot `scratch`, and their bytes."""
    offsets: dict[Buffer, int] = {}
    end = 0

    def moved(pointer: Any) -> Any:
        nonlocal end
        if not _is_in_buffer(pointer):
            return pointer
        if (buffer := pointer.storage) in slots:
            return _in_slot(pointer, slots[buffer])
        assert buffer.slot == ARENA, "a path uses a tensor that is not among `tensors`"
        if buffer not in offsets:
            offsets[buffer] = end + -end % b.target.alignment
            end = offsets[buffer] + max(buffer.bytes, 1)
        return _in_slot(pointer, scratch, offsets[buffer])

    launches = [each._replace(pointers=[*map(moved, each.pointers)]) for each in b.launches]
    return launches, end


def _is_in_buffer(pointer: Any) -> bool:
    return type(pointer) is View and type(pointer.storage) is Buffer


def _in_slot(tensor: Tensor, slot: int, offset: int = 0) -> Tensor:
    buffer = Buffer(slot)
    buffer.offset = offset
    return View(tensor.dtype, tensor.layout, buffer)


def _kind_of_view(tensor: Tensor) -> Hashable:
    """Its dtype, which of its dimensions repeat, are contiguous or reversed, and its alignment."""
    shape, strides, offset = tensor.layout
    steps = [step for size, step in zip(shape, strides, strict=True) if size > 1]
    alignment = math.gcd(_LARGEST_VECTOR, offset, *(step for step in steps if step != 1))
    return tensor.dtype, alignment, *(min(max(step, -1), 2) for step in steps)
