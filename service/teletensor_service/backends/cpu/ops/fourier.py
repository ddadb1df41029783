"""real_fft. Rows that fit the scratch memory share vectors; longer ones take a launch each pass."""

from typing import NamedTuple

from teletensor.spec import views
from teletensor.spec.ops import fourier as ops

from ...builder import Builder
from ...dims import around, ceil_div
from ...launches import Tensor
from ...ops.fourier import Pass, transform_by_passes
from ..native.arithmetic import filled
from ..native.compiler import inlined
from ..native.pointers import Pointer, Words, lane_count, lanes_of
from ..native.target import VECTOR_BYTES
from ..native.tasks import task_function
from ..native.threads import SCRATCH_BYTES
from ..native.vectors import store_pairs, store_zeros
from .butterflies import load_point, store_point, tables_for, transform, turned
from .registry import KERNELS, halves_in_float32

# In complex products: what a task usually does, and the most that one vector of rows may need.
_TERMS_PER_TASK, _MOST_TERMS = 2**16, 2**23


class Rows(NamedTuple):
    """The input is `[total // inner, length, inner]`, with these strides."""

    total: int
    inner: int
    length: int
    outer_step: int
    step: int
    inner_step: int
    # An even row is transformed as half as many complex numbers.
    points: int
    per_task: int


@KERNELS.register(ops.real_fft)
@halves_in_float32
def real_fft(b: Builder, out: Tensor, input: Tensor, params: ops.Transform) -> None:
    outer, length, inner = around(input.shape, params.dim)
    points = length if length % 2 else length // 2
    radices = ops.radices_of(points)
    terms, room = points * sum(radices), points + max(length // 2 + 1, radices[-1])
    if terms > _MOST_TERMS or room * 2 * VECTOR_BYTES > SCRATCH_BYTES:
        transform_by_passes(b, out, input, params, _launch_pass)
        return
    layout = views.reshape(input.layout, (outer, length, inner))
    if layout is None:
        input = b.copied(input)
    outer_step, step, inner_step = (length * inner, inner, 1) if layout is None else layout.strides
    per_task = ceil_div(_TERMS_PER_TASK, terms) * lanes_of(out.dtype)
    rows = Rows(outer * inner, inner, length, outer_step, step, inner_step, points, per_task)
    pointers = out, input, *tables_for(points, length, out.dtype)
    b.launch(transform_rows[out.dtype], ceil_div(rows.total, per_task), pointers, *rows)


@task_function()
def transform_rows(
    task: int,
    work: Pointer,
    out: Pointer,
    input: Pointer,
    radices: Words,
    places: Words,
    roots: Pointer,
    rows: Rows,
) -> None:
    lanes, length, bins = lane_count(work), rows.length, rows.length // 2 + 1
    spectra, apart = work + 2 * lanes * rows.points, lanes * (1 + length % 2)
    end = min((task + 1) * rows.per_task, rows.total)
    for first in range(task * rows.per_task, end, lanes):
        used = min(lanes, end - first)
        if used < lanes or length % 2:
            for k in range(2 * rows.points):
                store_zeros(work + k * lanes)
        for lane in range(used):
            outer, inner = divmod(first + lane, rows.inner)
            row, to = input + (outer * rows.outer_step + inner * rows.inner_step), work + lane
            for k in range(length):
                to[k * apart] = row[k * rows.step]
        transform(work, rows.points, radices, roots, length // rows.points)
        _put_in_order(spectra, work, places, roots, rows)
        outer, inner = divmod(first, rows.inner)
        to = out + 2 * (outer * bins * rows.inner + inner)
        if inner + lanes <= rows.inner:
            for k in range(bins):
                store_pairs(to + 2 * k * rows.inner, *load_point(spectra + 2 * k * lanes))
            continue
        for lane in range(used):
            outer, inner = divmod(first + lane, rows.inner)
            to, parts = out + 2 * (outer * bins * rows.inner + inner), spectra + lane
            for k in range(bins):
                to[0], to[1] = parts[2 * k * lanes], parts[(2 * k + 1) * lanes]
                to = to + 2 * rows.inner


@inlined
def _put_in_order(
    spectra: Pointer, work: Pointer, places: Words, roots: Pointer, rows: Rows
) -> None:
    """For an even length, it also parts the even samples' spectrum from the odd ones'."""
    pitch, points, half = 2 * lane_count(work), rows.points, filled(work, 0.5)
    for k in range(rows.length // 2 + 1):
        real, imaginary = load_point(work + places[k if k < points else 0] * pitch)
        if points < rows.length:
            other_r, other_i = load_point(work + places[points - k if k else 0] * pitch)
            odd_r, odd_i = turned(imaginary + other_i, other_r - real, roots + 2 * k)
            real, imaginary = (real + other_r + odd_r) * half, (imaginary - other_i + odd_i) * half
        store_point(spectra + k * pitch, real, imaginary)


def _launch_pass(b: Builder, target: Tensor, source: Tensor, roots: Tensor, p: Pass) -> None:
    per_task = ceil_div(_TERMS_PER_TASK, p.radix)
    tasks = ceil_div(p.rows * p.outputs, per_task)
    b.launch(fourier_pass[target.dtype], tasks, (target, source, roots), per_task, *p)


@task_function()
def fourier_pass(
    task: int,
    scratch: Pointer,
    target: Pointer,
    source: Pointer,
    roots: Pointer,
    per_task: int,
    p: Pass,
) -> None:
    apart, fine, width = p.length // p.radix, 1 << p.bits, 2 - p.is_real
    for index in range(task * per_task, min((task + 1) * per_task, p.rows * p.outputs)):
        row, output = divmod(index, p.outputs)
        group, frequency = divmod(output, p.done * p.radix)
        term = source + (row * p.length + group * p.done + frequency % p.done) * width
        real, imaginary, root, turn = 0.0, 0.0, 0, frequency * (apart // p.done)
        for _ in range(p.radix):
            low, high = roots + 2 * (root & (fine - 1)), roots + 2 * (fine + (root >> p.bits))
            cosine, sine = low[0] * high[0] - low[1] * high[1], low[0] * high[1] + low[1] * high[0]
            x, y = term[0], 0.0 if p.is_real else term[1]
            real, imaginary = real + (x * cosine - y * sine), imaginary + (x * sine + y * cosine)
            root = root + turn if root + turn < p.length else root + turn - p.length
            term = term + apart * width
        target[2 * index], target[2 * index + 1] = real, imaginary
