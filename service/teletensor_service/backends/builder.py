"""What a kernel is, and what it describes its launches to.

A kernel is called as `kernel(b, *results, *operands, params)`, with tensors that passed the op's
rule. It sees their dtypes and layouts, never an address or an element. A result is row-major and
not empty. For an in-place op it is the first operand, and then no other operand overlaps it. If the
rule gave `numbers`, they are one more operand.

A kernel that takes an epilogue may be given the keyword `epilogue`: a fusion, among whose operands
is the result, and whose value must replace it. For a kernel that takes a prologue, the first
operand may be row-major with a fusion for its storage, which the kernel computes as it goes.
"""

import functools
import math
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from teletensor.spec import views
from teletensor.spec.dtypes import ALL, Array, DType
from teletensor.spec.layout import MAX_COUNT, Layout, Shape, View
from teletensor.spec.ops import OPS, Op
from teletensor.spec.precision import HIGH, HIGHEST, MEDIUM, PRECISIONS

from .fusion import Fusion
from .launches import ARENA, PACKED, Buffer, Launch, Packing, Plan, Tensor

KernelFunction = TypeVar("KernelFunction", bound=Callable[..., None])

_NUMBER = Layout((), ())


class Kernel(NamedTuple):
    describe: Callable[..., None]
    # It checks values, such as indices, and so is called for an empty result too.
    runs_when_empty: bool
    # The algorithms that it chooses from for a dtype, if a target may narrow them.
    algorithms: Callable[[DType], tuple[str, ...]]
    # The dtypes of the result in which it takes an epilogue.
    epilogue_dtypes: Container[DType]
    takes_prologue: bool


class Kernels(dict[str, Kernel]):
    """One device's kernels, by op name. Each serves all those of its op's dtypes in `dtypes`."""

    # A device that lacks some ops or dtypes gives its name, and the planner refuses those.
    partial_device: str | None = None
    dtypes: Container[DType] = ALL
    # It computes a fusion into a row-major result that is not empty.
    fused: Callable[["Builder", Tensor, Fusion], None]

    def register(
        self,
        *ops: Op,
        runs_when_empty: bool = False,
        algorithms: Callable[[DType], tuple[str, ...]] = lambda dtype: (),
        epilogue_dtypes: Container[DType] = (),
        takes_prologue: bool = False,
    ) -> Callable[[KernelFunction], KernelFunction]:
        def add(function: KernelFunction) -> KernelFunction:
            kernel = Kernel(function, runs_when_empty, algorithms, epilogue_dtypes, takes_prologue)
            self.update({op.name: kernel for op in ops})
            return function

        return add


@dataclass(frozen=True, eq=False)
class Target:
    """All that planning knows of a device. Plans are cached by its identity."""

    kernels: Kernels
    # The CPU's threads, or a GPU's multiprocessors.
    processors: int
    # Each temporary starts on a multiple of this many bytes.
    alignment: int
    # Launches take for granted that each slot's storage starts on a multiple of this many bytes.
    slot_alignment: int = 1
    # The self-test names an algorithm here, to check and time each in turn.
    algorithm: str | None = None
    # A GPU's compute capability, such as 90.
    architecture: int = 0
    # Whether the device has instructions that multiply bfloat16 numbers, and TF32 numbers.
    has_bfloat16: bool = False
    has_tf32: bool = False
    # Whether subnormal numbers slow its products down, so that flushing them pays.
    has_slow_subnormals: bool = False
    # How far kernels may round float32 products. It is `HIGHEST` in a plan that has 16-bit floats.
    precision: str = HIGHEST
    # A GPU's fast paths that are turned off, and so are not worth planning.
    disabled_paths: Container[str] = ()

    @property
    def uses_bfloat16(self) -> bool:
        return self.precision == MEDIUM

    @property
    def uses_tf32(self) -> bool:
        return self.has_tf32 and self.precision != HIGHEST

    def at(self, precision: str) -> "Target":
        """Precisions that mean the same to the device give the same target, and so share plans."""
        return self if precision == self.precision else self._by_precision[precision]

    @functools.cached_property
    def _by_precision(self) -> dict[str, "Target"]:
        """All the targets in it share this dictionary."""
        own = {p: self if p == self.precision else replace(self, precision=p) for p in PRECISIONS}
        high = own[HIGH if self.has_tf32 or self.has_slow_subnormals else HIGHEST]
        targets = own | {HIGH: high, MEDIUM: own[MEDIUM] if self.has_bfloat16 else high}
        for each in own.values():
            vars(each)["_by_precision"] = targets
        return targets

    def narrowed(self, algorithms: tuple[str, ...]) -> tuple[str, ...]:
        return (self.algorithm,) if self.algorithm in algorithms else algorithms


class Builder:
    """Collects the launches of one plan."""

    __slots__ = ("has_temporaries", "launches", "packings", "target")

    def __init__(self, target: Target) -> None:
        self.target, self.has_temporaries = target, False
        self.launches: list[Launch] = []
        self.packings: list[Packing] = []

    def launch(self, function: Any, grid: Any, pointers: Sequence[Any], *values: Any) -> None:
        self.launches.append(Launch(function, grid, pointers, values))

    def temporary(self, dtype: DType, shape: Shape) -> Tensor:
        """A row-major tensor of undefined contents, alive from its first launch to its last."""
        self.has_temporaries = True
        buffer = Buffer(ARENA, math.prod(shape) * dtype.itemsize)
        return View(dtype, Layout.row_major(shape), buffer)

    def packed(
        self, source: Tensor, size: int, pack: Callable[..., None], *how: int
    ) -> Tensor | None:
        """`size` elements that `pack(b, packed, source, *how)` makes once, for many runs.

        Only a source that stays the same from run to run is packed. For any other this is None,
        or a tensor whose pointer is null at run time, so the kernel must do without it too.
        """
        buffer, dtype, layout = source.storage, source.dtype, Layout((size,), (1,))
        if type(buffer) is not Buffer or buffer.slot < 0:
            return None
        b, packed = Builder(self.target), Buffer(PACKED)
        pack(b, View(dtype, layout, Buffer(1)), View(dtype, source.layout, Buffer(0)), *how)
        key, plan = f"{pack.__name__} {how} {dtype.char} {source.layout}", Plan(b.launches, 0)
        self.packings.append(Packing(key, (buffer,), packed, dtype, size, plan, is_optional=True))
        return View(dtype, layout, packed)

    def run_kernel(
        self, op: Op, results: Sequence[Tensor], operands: Sequence[Tensor | None], params: Any
    ) -> None:
        kernel = self.target.kernels[op.name]
        if 0 not in results[0].shape or kernel.runs_when_empty:
            kernel.describe(self, *results, *operands, params)

    def call(self, op: str, out: Tensor | None = None, **arguments: Any) -> Tensor:
        """Another op's result. `out`, if given, is row-major and has as many elements."""
        declared, parsed, meta = OPS[op].bind(arguments)
        dtype, shape = meta.result.dtype, meta.result.shape
        result = self.temporary(dtype, shape) if out is None else reshaped(out, *shape)
        given = (parsed.get(name) for name in declared.operand_names(parsed))
        operands = [each if type(each) is View else None for each in given]
        if meta.result.numbers is not None:
            operands.append(constant(meta.result.numbers))
        self.run_kernel(declared, (result,), operands, meta.result.params)
        return result

    def copy(self, target: Tensor, source: Tensor) -> Tensor:
        """Write through any layout. `source` broadcasts, is cast, and does not overlap `target`."""
        if 0 not in target.shape:
            self.target.kernels["to_dtype"].describe(self, target, source, None)
        return target

    def copied(self, source: Tensor, dtype: DType | None = None) -> Tensor:
        """A row-major copy."""
        target = self.temporary(source.dtype if dtype is None else dtype, source.shape)
        return self.copy(target, source)

    def row_major(self, tensor: Tensor) -> Tensor:
        """The tensor itself if it is row-major, else a copy that is."""
        return tensor if tensor.layout.is_row_major() else self.copied(tensor)

    def reshape(self, tensor: Tensor, shape: Shape) -> Tensor:
        """A view if the strides allow one, else a copy."""
        layout = views.reshape(tensor.layout, shape)
        if layout is None:
            return reshaped(self.copied(tensor), *shape)
        return View(tensor.dtype, layout, tensor.storage)

    def cast(self, tensor: Tensor, dtype: DType) -> Tensor:
        """The tensor in a dtype, at the cost of its logical or its physical size, the lesser."""
        if tensor.dtype == dtype:
            return tensor
        if type(tensor.storage) is Fusion:
            return View(dtype, tensor.layout, tensor.storage.cast(dtype))
        (low, high), (shape, strides, offset) = tensor.layout.span(), tensor.layout
        if high - low > math.prod(shape):
            return self.copied(tensor, dtype)
        physical = View(tensor.dtype, Layout((high - low,), (1,), low), tensor.storage)
        storage = self.copied(physical, dtype).storage
        return View(dtype, Layout(shape, strides, offset - low), storage)


def constant(elements: Array) -> Tensor:
    """A flat host array as a tensor."""
    return View(elements.dtype, Layout.row_major(elements.shape), elements)


def element(flat: Tensor, index: int = 0) -> Tensor:
    """One element of a whole, flat tensor, with rank 0."""
    return View(flat.dtype, Layout((), (), index) if index else _NUMBER, flat.storage)


def layout_of(optional: Tensor | None) -> Layout | None:
    return None if optional is None else optional.layout


def zero(dtype: DType) -> Tensor:
    return element(constant(np.zeros(1, dtype)))


def strided(tensor: Tensor, dims: Sequence[tuple[int, int]], skipped: int = 0) -> Tensor:
    """A view with these (size, stride) pairs, which starts `skipped` elements further on."""
    shape = tuple(size for size, _ in dims)
    # A step that is never taken may be a product of vast ones, which no kernel's integer holds.
    strides = tuple(step if abs(step) <= MAX_COUNT else 0 for _, step in dims)
    layout = Layout(shape, strides, tensor.layout.offset + skipped)
    return View(tensor.dtype, layout, tensor.storage)


def reshaped(row_major: Tensor, *shape: int) -> Tensor:
    layout = Layout.row_major(shape, row_major.layout.offset)
    return View(row_major.dtype, layout, row_major.storage)
