"""Running a choice's paths on random operands of its own layouts, to compare and to time them."""

import math
from collections.abc import Callable

import numpy as np

from teletensor.spec.dtypes import Array, DType, bfloat16, float16, float32, float64, is_float
from teletensor.spec.layout import Layout, View
from teletensor.spec.precision import HIGH, HIGHEST, MEDIUM

from ...builder import constant
from ...launches import Buffer, Launch, Plan, Tensor
from ...protocol import NEVER, Executable
from ..arrays import ALIGNMENT, DeviceArray
from ..functions import MEMCPY
from ..gpu import Gpu
from ..stopwatch import device_seconds
from .choice import Choice, Path

Link = Callable[[Plan], Executable]

# How far two right results may differ, by norm. TF32 has float16's digits.
_TOLERANCES = {float64: 1e-12, float16: 4e-3, bfloat16: 3e-2}
FLOAT32_TOLERANCES = {HIGHEST: 2e-5, HIGH: 4e-3, MEDIUM: 3e-2}
# One wrong element hardly moves a norm, so the largest difference has a limit too: this many times
# the tolerance, as a share of the largest element.
_OUTLIER_FACTOR = 4
# An operand repeats after this many elements. It is a prime, so that no usual stride divides it.
_PERIOD = 65521
# The host compares this many elements at a time.
_CHUNK = 2**18
_TIMED_RUNS = 4
# A run that is longer than this is measured well enough alone.
_LONG_SECONDS = 1e-3


class Trial:
    """It holds as much of the GPU's memory as the call does, and a second result."""

    def __init__(self, gpu: Gpu, link: Link, choice: Choice) -> None:
        self._gpu, self._link, self._choice = gpu, link, choice
        self._arrays: list[DeviceArray] = []
        self._buffers = [self._random_storage(slot) for slot in range(len(choice.tensors))]
        self._out = choice.tensors[0]
        # The element of the first array at which the result starts.
        self._start = self._out.layout.offset + self._buffers[0].offset // self._out.dtype.itemsize
        self._expected = gpu.allocate(self._out.dtype, self._out.layout.numel())
        self._arrays.append(self._expected)
        self._runner(choice.plain)()
        count, kept = self._expected.size, len(self._arrays) - 1
        self._run([_copy(self._flat(kept, 0, count), self._flat(0, self._start, count))])
        gpu.synchronize()

    def mismatch(self, path: Path) -> str | None:
        """How the path's result differs from the plain kernel's, if it does."""
        dtype, count = self._out.dtype, self._expected.size
        # An element that the path fails to write must not keep a right value.
        self._fill(0, self._start, count, np.full(min(count, _PERIOD), np.nan, dtype))
        self._runner(path)()
        squares, largest = np.zeros(2), np.zeros(2)
        for first in range(0, count, _CHUNK):
            size = min(_CHUNK, count - first)
            got = self._read(self._arrays[0], self._start + first, size)
            expected = self._read(self._expected, first, size)
            finite = np.isfinite(expected)
            if not finite.all():
                if not np.array_equal(got[~finite], expected[~finite], equal_nan=True):
                    return "it lacks the plain kernel's NaNs or infinities"
                got, expected = got[finite], expected[finite]
            if not np.isfinite(got).all():
                return "it leaves NaNs or infinities where the plain kernel gives numbers"
            both = np.abs([got - expected, expected])
            squares += np.square(both).sum(1)
            largest = np.maximum(largest, both.max(1, initial=0))
        by_precision = FLOAT32_TOLERANCES[self._choice.precision]
        tolerance = by_precision if dtype == float32 else _TOLERANCES[dtype]
        for what, (difference, scale), limit in (
            ("by norm", np.sqrt(squares), tolerance),
            ("in one element", largest, _OUTLIER_FACTOR * tolerance),
        ):
            if difference > limit * scale:
                share = difference / scale if scale else math.inf
                return f"it differs from the plain kernel by {share:.1e} {what}, over {limit:.0e}"
        return None

    def seconds(self, path: Path) -> float:
        """The GPU's time for one run."""
        run = self._runner(path)
        if (once := device_seconds(self._gpu, run)) > _LONG_SECONDS:
            return once
        return device_seconds(self._gpu, lambda: [run() for _ in range(_TIMED_RUNS)]) / _TIMED_RUNS

    def _random_storage(self, slot: int) -> Buffer:
        """Only the part that the call's views cover is allocated, at the same alignment."""
        views = [each for each in self._choice.tensors if each.storage.slot == slot]
        spans = [each.layout.span() for each in views] or [(0, 0)]
        dtype, low = self._choice.tensors[slot].dtype, min(low for low, _ in spans)
        low -= low % (ALIGNMENT // dtype.itemsize)
        count = max(max(high for _, high in spans) - low, 1)
        self._arrays.append(self._gpu.allocate(dtype, count))
        self._fill(slot, 0, count, _random(dtype, min(count, _PERIOD), seed=slot))
        buffer = Buffer(slot)
        buffer.offset = -low * dtype.itemsize
        return buffer

    def _fill(self, slot: int, start: int, count: int, pattern: Array) -> None:
        """Repeat the pattern. Each copy on the GPU doubles what is filled."""
        filled = pattern.size
        launches = [_copy(self._flat(slot, start, filled), constant(pattern))]
        while size := min(filled, count - filled):
            target = self._flat(slot, start + filled, size)
            launches.append(_copy(target, self._flat(slot, start, size)))
            filled += size
        self._run(launches)

    def _flat(self, slot: int, start: int, count: int) -> Tensor:
        return View(self._arrays[slot].dtype, Layout((count,), (1,), start), Buffer(slot))

    def _read(self, array: DeviceArray, start: int, count: int) -> Array:
        elements = np.empty(count, array.dtype)
        self._gpu.read(elements, array, start)
        return elements.astype(float64)

    def _runner(self, path: Path) -> Callable[[], object]:
        executable = self._link(Plan(path.on(self._buffers), 0))
        return lambda: list(executable.run(self._arrays, NEVER))

    def _run(self, launches: list[Launch]) -> None:
        list(self._link(Plan(launches, 0)).run(self._arrays, NEVER))


def _copy(target: Tensor, source: Tensor) -> Launch:
    return Launch(MEMCPY, None, (target, source), (target.shape[0] * target.dtype.itemsize,))


def _random(dtype: DType, count: int, seed: int) -> Array:
    """Floats lie between -1 and 1. Others, such as a mask's elements, are 1 or, less often, 0."""
    numbers = np.random.default_rng(seed).uniform(-1, 1, count)
    return (numbers if is_float(dtype) else numbers > -0.5).astype(dtype)
