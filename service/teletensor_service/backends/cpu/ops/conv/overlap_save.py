"""conv1d of float32 with long filters, by the FFT.

A *block* of input is transformed, multiplied by the filter's spectrum and transformed back. The
outputs that did not wrap round are kept. The filter is real, so the real and the imaginary parts of
each lane hold a block each. A filter that is too long for one transform is cut into *chunks*, and
a *term* is one chunk of one input channel.

The rounding error of every output follows the size of the whole block. So all of it is computed in
float64, and an output is trusted only if it is so far above that error that float32 cannot show it.
The direct algorithm redoes the others: those near a NaN, an infinity, a huge value or silence.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from teletensor.spec.dtypes import float32, float64
from teletensor.spec.ops.conv import ConvGeometry

from ....builder import Builder
from ....dims import ceil_div
from ....launches import Tensor
from ...native.arithmetic import filled
from ...native.compiler import inlined
from ...native.pointers import Pointer, Words, lane_count, lanes_of
from ...native.target import VECTOR_BYTES
from ...native.tasks import task_function
from ...native.threads import SCRATCH_BYTES
from ...native.vectors import store, store_zeros
from ..fourier.butterflies import load_point, store_point, tables_for, transform, twiddled
from .lines import ConvStrides, Marks

Singles = Annotated[Pointer, float32]

_LEAST_TAPS = 128
# Blocks move in and out this many points at a time, which stay in the nearest cache.
_STRIP = 256
# This bounds the time of one task.
_MOST_TERMS = 32
# The scratch memory holds two transforms, and then one more point.
_MOST_POINTS = 2 ** ((SCRATCH_BYTES // (4 * VECTOR_BYTES) - 1).bit_length() - 1)
_BLOCKS_PER_TASK = 2 * lanes_of(float64)
# In the direct algorithm's vector multiply-adds, for each point of a transform: each halving of
# its length, and moving one block's element in or out.
_LEVEL_COST, _MOVING_COST = 5, 4
# The error is below 2 ** -49 times the input's norm times the filter's, and an output must be
# 2 ** 25 times its error.
_LEAST_TRUSTED = 2.0**-24


class Blocks(NamedTuple):
    points: int
    chunk_taps: int
    chunks: int
    # The outputs of one block, the blocks of one sample, and the tasks of one output channel.
    outputs: int
    per_sample: int
    tasks: int


def plan(g: ConvGeometry, most_cost: float) -> Blocks | None:
    """The cheapest blocks, if they cost less than `most_cost` vector multiply-adds."""
    if g.taps < _LEAST_TAPS or g.stride > 1 or g.dilation > 1:
        return None
    best, channels = None, g.groups * g.out_channels
    for levels in range(_LEAST_TAPS.bit_length(), _MOST_POINTS.bit_length()):
        points = 2**levels
        chunks = ceil_div(g.taps, points // 2 + 1)
        chunk_taps, terms = ceil_div(g.taps, chunks), chunks * g.in_channels
        per_sample = ceil_div(g.out_length, outputs := points - chunk_taps + 1)
        tasks = ceil_div(g.batch * per_sample, _BLOCKS_PER_TASK)
        transforms = channels * tasks * (terms + 1) + ceil_div(channels * terms, lanes_of(float64))
        cost = transforms * points * (levels * _LEVEL_COST + _BLOCKS_PER_TASK * _MOVING_COST)
        if terms <= _MOST_TERMS and cost < most_cost:
            best, most_cost = Blocks(points, chunk_taps, chunks, outputs, per_sample, tasks), cost
    return best


def convolve(
    b: Builder,
    tensors: tuple[object, ...],
    kernel: Tensor,
    marks: Tensor,
    cell_width: int,
    steps: ConvStrides,
    g: ConvGeometry,
    blocks: Blocks,
) -> None:
    """`tensors` are the result, the input and the bias."""
    channels, tables = g.groups * g.out_channels, tables_for(blocks.points, blocks.points, float64)
    terms = channels * g.in_channels * blocks.chunks
    spectra, norms = b.temporary(float64, (terms, blocks.points, 2)), b.temporary(float64, (terms,))
    tasks, pointers = ceil_div(terms, lanes_of(float64)), (spectra, norms, *tables)
    b.launch(transform_filters[float64], tasks, (kernel, *pointers), terms, g.taps, *blocks)
    values = cell_width, *steps, *g, *blocks
    tasks = channels * blocks.tasks
    b.launch(convolve_blocks[float64], tasks, (*tensors, marks, *pointers), *values)


@inlined
def _clear(work: Pointer, points: int) -> None:
    for k in range(2 * points):
        store_zeros(work + k * lane_count(work))


@task_function()
def transform_filters(
    task: int,
    work: Pointer,
    kernel: Singles,
    spectra: Pointer,
    norms: Pointer,
    radices: Words,
    places: Words,
    roots: Pointer,
    terms: int,
    taps: int,
    blocks: Blocks,
) -> None:
    """The spectra are conjugate, as conv1d correlates, and have the inverse transform's scale."""
    lanes, points = lane_count(work), blocks.points
    used = min(lanes, terms - task * lanes)
    _clear(work, points)
    for lane in range(used):
        row, chunk = divmod(task * lanes + lane, blocks.chunks)
        first, energy = chunk * blocks.chunk_taps, 0.0
        for k in range(min(blocks.chunk_taps, taps - first)):
            work[2 * k * lanes + lane] = tap = np.float64(kernel[row * taps + first + k])
            energy += tap * tap
        norms[task * lanes + lane] = math.sqrt(energy)
    transform(work, points, radices, roots, 1)
    for lane in range(used):
        spectrum, scale = spectra + (task * lanes + lane) * 2 * points, 1 / points
        for k in range(points):
            point = work + (2 * places[k] * lanes + lane)
            spectrum[2 * k], spectrum[2 * k + 1] = point[0] * scale, -point[lanes] * scale


@task_function()
def convolve_blocks(
    task: int,
    work: Pointer,
    out: Singles,
    input: Singles,
    bias: Singles,
    marks: Marks,
    spectra: Pointer,
    norms: Pointer,
    radices: Words,
    places: Words,
    roots: Pointer,
    cell_width: int,
    steps: ConvStrides,
    g: ConvGeometry,
    blocks: Blocks,
) -> None:
    lanes, points, terms = lane_count(work), blocks.points, g.in_channels * blocks.chunks
    pitch, (channel, part) = 2 * lanes, divmod(task, blocks.tasks)
    group, first = channel // g.out_channels, part * pitch
    used = min(pitch, g.batch * blocks.per_sample - first)
    sums = work + points * pitch
    # For each lane: the sum over the terms of the input's norm times the filter's, and one energy.
    sizes = sums + points * pitch
    energies = sizes + lanes
    _clear(sums, points + 1)
    for term in range(terms):
        source = input + (group * g.in_channels + term // blocks.chunks) * steps.channel
        origin = term % blocks.chunks * blocks.chunk_taps - g.left
        store(energies, _gather(work, source, origin, first, used, steps, g, blocks))
        for lane in range(lanes):
            sizes[lane] += math.sqrt(energies[lane]) * norms[channel * terms + term]
        transform(work, points, radices, roots, 1)
        spectrum = spectra + (channel * terms + term) * 2 * points
        for k in range(points):
            real, imaginary = load_point(work + places[k] * pitch)
            real, imaginary = twiddled(real, imaginary, spectrum + 2 * k)
            # Swapping the parts before and after a transform inverts it.
            first_sum, second_sum = load_point(sums + k * pitch)
            store_point(sums + k * pitch, first_sum + imaginary, second_sum + real)
    transform(sums, points, radices, roots, 1)
    for k in range(blocks.outputs):
        imaginary, real = load_point(sums + places[k] * pitch)
        store_point(work + k * pitch, real, imaginary)
    added, cells = np.float64(bias[channel * steps.bias]), (g.out_length - 1) // cell_width + 1
    for start in range(0, blocks.outputs, _STRIP):
        for slot in range(used):
            sample, block = divmod(first + slot, blocks.per_sample)
            at, least = block * blocks.outputs, sizes[slot % lanes] * _LEAST_TRUSTED
            row = out + ((sample * g.groups * g.out_channels + channel) * g.out_length + at)
            for k in range(start, min(start + _STRIP, blocks.outputs, g.out_length - at)):
                row[k] = value = work[k * pitch + slot] + added
                if not least <= abs(value) < math.inf:
                    marks[(group * g.batch + sample) * cells + (at + k) // cell_width] = 1


@inlined
def _gather(
    work: Pointer,
    source: Singles,
    origin: int,
    first: int,
    used: int,
    steps: ConvStrides,
    g: ConvGeometry,
    blocks: Blocks,
) -> Any:
    """Fill the points with `used` blocks, and zeros elsewhere. Returns each lane's energy."""
    pitch, energy = 2 * lane_count(work), filled(work, 0)
    for start in range(0, blocks.points, _STRIP):
        _clear(work + start * pitch, _STRIP)
        for slot in range(used):
            sample, block = divmod(first + slot, blocks.per_sample)
            at = origin + block * blocks.outputs
            row = source + sample * steps.sample
            for k in range(max(start, -at), min(start + _STRIP, g.length - at)):
                work[k * pitch + slot] = row[(at + k) * steps.element]
        for k in range(start, start + _STRIP):
            real, imaginary = load_point(work + k * pitch)
            energy = energy + (real * real + imaginary * imaginary)
    return energy
