"""Comparing a replay with plain launches, before any request is served by a graph."""

from collections.abc import Callable

import numpy as np

from teletensor.spec.dtypes import Array, uint32
from teletensor.spec.layout import Layout, View

from ...builder import Builder, Target, strided
from ...launches import ARENA, Buffer, MovableSlot, Plan
from ...protocol import NEVER, Executable
from ..arrays import DeviceArray
from ..gpu import Gpu
from .replay import GRAPHS, Graphs

_COUNT = 1024
# Each copy reads with one of these strides: reversed, in order, or the first half twice.
_STEPS = -1, 1, 0, -1, 1
# The first is plain, the next two capture, without copies and with them, and the last only replays.
_RUNS = 4

Link = Callable[[Plan], Executable]


def check_graphs(gpu: Gpu, graphs: Graphs, target: Target, link: Link, link_plain: Link) -> None:
    """Prove graphs, or turn them off. If memory is too short for either, nothing changes."""
    plan, rng, held = _chain_of_copies(target), np.random.default_rng(0), list[DeviceArray]()

    def result_of(executable: Executable, elements: Array) -> Array:
        held.extend([gpu.upload(elements), gpu.allocate(uint32, _COUNT)])
        list(executable.run(held[-2:], NEVER))
        gpu.read(result := np.empty(_COUNT, uint32), held[-1], 0)
        return result

    replayed, plain, replays = link(plan), link_plain(plan), graphs.replays
    for _ in range(_RUNS):
        # Each run has new numbers, at new addresses.
        elements = rng.integers(2**32, size=_COUNT, dtype=np.uint32)
        # The plain run comes first and is waited for, so graphs are not blamed for earlier work.
        expected = result_of(plain, elements)
        with gpu.fast_paths.trying(GRAPHS, "their check failed", remembers_faults=True):
            if not np.array_equal(result_of(replayed, elements), expected):
                gpu.fast_paths.disable(GRAPHS, "a replay differs from plain launches")
    if gpu.fast_paths.is_enabled(GRAPHS) and graphs.replays - replays >= _RUNS - 1:
        graphs.is_proven = True
        gpu.fast_paths.count_check(GRAPHS)


def _chain_of_copies(target: Target) -> Plan:
    """Kernels and the driver's own copies, each of which reads what the one before it wrote."""
    b, size, half = Builder(target), _COUNT * uint32.itemsize, _COUNT // 2
    temporaries = [Buffer(ARENA) for _ in _STEPS[1:]]
    for number, each in enumerate(temporaries):
        each.offset = number * size
    chain = [View(uint32, Layout((_COUNT,), (1,)), e) for e in (Buffer(0), *temporaries, Buffer(1))]
    for source, out, step in zip(chain, chain[1:], _STEPS, strict=False):
        read = strided(source, [(2, step * half), (half, step or 1)], (_COUNT - 1) * (step < 0))
        b.copy(strided(out, [(2, half), (half, 1)]), read)
    movable = MovableSlot(0, size, is_result=False), MovableSlot(1, size, is_result=True)
    return Plan(b.launches, len(temporaries) * size, movable=movable)
