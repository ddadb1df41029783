"""How both algorithms lay the input and the output out in scratch memory.

Output *positions* run through the whole batch, `spacing` to a sample, so that short samples share
vectors. A task takes a *tile* of positions and packs the input that they read into *lines*, in
which neighbouring positions are neighbours whatever the stride, and padding is real zeros. Taps
that are `period` apart read the same line, `hop` places further along, so a line is longer than its
tile by a *halo*.
"""

import math
from typing import Annotated, NamedTuple

from teletensor.spec.dtypes import int32
from teletensor.spec.ops.conv import ConvGeometry

from ....dims import ceil_div
from ...iterator import FUNCTION, apply_epilogue
from ...native.compiler import inlined, native
from ...native.pointers import Pointer, Words, lane_count
from ...native.runs import copy_run, gather_run
from ...native.target import CACHE_LINE_BYTES
from ...native.vectors import store_zeros

# One for each *cell*: a register block's positions in one sample, in all of a group's channels.
Marks = Annotated[Pointer, int32]


class ConvStrides(NamedTuple):
    """The strides of the input and the bias. The kernel and the output are row-major."""

    sample: int
    channel: int
    element: int
    bias: int


class Lines(NamedTuple):
    period: int
    hop: int
    # Elements from one line to the next. It leaves room for a vector past the line's end.
    pitch: int
    spacing: int


def period_and_hop(g: ConvGeometry) -> tuple[int, int]:
    common = math.gcd(g.stride, g.dilation)
    return g.stride // common, g.dilation // common


def pitch_for(count: int, itemsize: int) -> int:
    """At least `count`: an odd number of cache lines, so that rows spread over the cache's sets."""
    return (ceil_div(count * itemsize, CACHE_LINE_BYTES) | 1) * CACHE_LINE_BYTES // itemsize


@inlined
def zero_run(target: Pointer, count: int) -> None:
    """Writes whole vectors, so it may write up to one too many."""
    done = 0
    while done < count:
        store_zeros(target + done)
        done += lane_count(target)


@native
def pack(
    target: Pointer,
    source: Pointer,
    channels: int,
    taps: tuple[int, int],
    start: tuple[int, int],
    count: int,
    steps: ConvStrides,
    g: ConvGeometry,
    lines: Lines,
) -> None:
    """Fill `count` places of each line of `channels` channels, from `source` in the first sample.

    `taps` is (the first, how many), and `start` is (sample, place in it).
    """
    sample, place = start
    filled = 0
    while filled < count:
        piece = min(lines.spacing - place, count - filled)
        length = g.length if sample < g.batch else 0
        for line in range(min(lines.period, taps[1])):
            # A piece is zeros, then the input from `begin` to `end`, then zeros again.
            origin = place * g.stride + (taps[0] + line) * g.dilation - g.left
            begin = min(max(-(origin // g.stride), 0), piece)
            end = min(max(-((origin - length) // g.stride), begin), piece)
            row = source + (sample * steps.sample + (origin + begin * g.stride) * steps.element)
            to = target + (line * lines.pitch + filled)
            for _ in range(channels):
                zero_run(to, begin)
                gather_run(to + begin, row, g.stride * steps.element, end - begin)
                zero_run(to + end, piece - end)
                row, to = row + steps.channel, to + lines.period * lines.pitch
        sample, place, filled = sample + 1, 0, filled + piece


@inlined
def unstage(
    out: Pointer,
    staged: Pointer,
    start: tuple[int, int],
    count: int,
    accumulates: bool,
    g: ConvGeometry,
    lines: Lines,
) -> None:
    """Move `count` positions of one channel to `out`, that channel in the first sample."""
    sample, place = start
    done = 0
    while done < count:
        target = out + (sample * g.groups * g.out_channels * g.out_length + place)
        piece = min(g.out_length - place, count - done)
        if accumulates:
            for i in range(piece):
                target[i] += staged[done + i]
        else:
            copy_run(target, staged + done, piece)
        sample, place, done = sample + 1, 0, done + lines.spacing - place


@native
def finish(
    epilogue: Words, out: Pointer, start: tuple[int, int], count: int, g: ConvGeometry, lines: Lines
) -> None:
    """Apply any epilogue to finished positions of one channel. The arguments are `unstage`'s."""
    sample, place = start
    done = 0
    while epilogue[FUNCTION] and done < count:
        target = out + (sample * g.groups * g.out_channels * g.out_length + place)
        apply_epilogue(epilogue, target, min(g.out_length - place, count - done))
        sample, place, done = sample + 1, 0, done + lines.spacing - place
