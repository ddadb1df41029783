"""real_fft of rows that fit the scratch memory. Each lane of a vector has a row of its own."""

from typing import NamedTuple

from teletensor.spec import views
from teletensor.spec.layout import Layout
from teletensor.spec.ops.fourier import radices_of

from ....builder import Builder
from ....dims import around, ceil_div
from ....launches import Tensor
from ...native.arithmetic import filled
from ...native.compiler import inlined, native
from ...native.pointers import Pointer, Words, lane_count, lanes_of
from ...native.target import VECTOR_BYTES
from ...native.tasks import task_function
from ...native.threads import SCRATCH_BYTES
from ...native.vectors import (
    TRANSPOSE_SIDE,
    load,
    store,
    store_pairs,
    store_zeros,
    transpose_square,
)
from .butterflies import load_point, store_point, tables_for, transform, twiddled

# In complex products: what a task usually does, and the most that one vector of rows may need.
TERMS_PER_TASK, _MOST_TERMS = 2**16, 2**23


class Strides(NamedTuple):
    group: int
    row: int
    element: int


class FourierRows(NamedTuple):
    """The rows that share a vector are neighbours in one group."""

    groups: int
    per_group: int
    length: int
    # An even row is transformed as half as many complex numbers.
    points: int
    vectors_per_task: int


def _points_for(length: int) -> int:
    return length if length % 2 else length // 2


def fits(points: int) -> bool:
    """Whether a task has the time and the memory for this many points, and as many results."""
    is_brief = points * sum(radices_of(points)) <= _MOST_TERMS
    return is_brief and (2 * points + 1) * 2 * VECTOR_BYTES <= SCRATCH_BYTES


def suits(length: int) -> bool:
    return fits(_points_for(length))


def transform_short_rows(b: Builder, out: Tensor, input: Tensor, dim: int) -> None:
    outer, length, inner = shape = around(input.shape, dim)
    if (layout := views.reshape(input.layout, shape)) is None:
        input, layout = b.copied(input), Layout.row_major(shape)
    lanes, points = lanes_of(out.dtype), _points_for(length)
    group, row = (0, 2) if inner >= min(outer, lanes) else (2, 0)
    in_out = Layout.row_major((outer, length // 2 + 1, inner, 2))
    strides = [each.strides[at] for each in (layout, in_out) for at in (group, row, 1)]
    per_task = ceil_div(TERMS_PER_TASK, points * sum(radices_of(points)))
    rows = FourierRows(shape[group], shape[row], length, points, per_task)
    tasks = ceil_div(rows.groups * ceil_div(rows.per_group, lanes), per_task)
    pointers = out, input, *tables_for(points, length, out.dtype)
    b.launch(transform_rows[out.dtype], tasks, pointers, *rows, *strides)


@task_function()
def transform_rows(
    task: int,
    work: Pointer,
    out: Pointer,
    input: Pointer,
    radices: Words,
    places: Words,
    roots: Pointer,
    rows: FourierRows,
    read: Strides,
    written: Strides,
) -> None:
    lanes, length, bins = lane_count(work), rows.length, rows.length // 2 + 1
    spectra, apart = work + 2 * lanes * rows.points, lanes * (1 + length % 2)
    first, per_group = task * rows.vectors_per_task, (rows.per_group - 1) // lanes + 1
    for number in range(first, min(first + rows.vectors_per_task, rows.groups * per_group)):
        group, row = number // per_group, number % per_group * lanes
        used, source = (
            min(lanes, rows.per_group - row),
            input + (group * read.group + row * read.row),
        )
        if used < lanes or length % 2:
            for k in range(2 * rows.points):
                store_zeros(work + k * lanes)
        if used == lanes and read.row == 1:
            for k in range(length):
                store(work + k * apart, load(source + k * read.element))
        else:
            _transpose(work, apart, source, read.row, read.element, length, used)
        transform(work, rows.points, radices, roots, length // rows.points)
        _put_in_order(spectra, work, places, roots, rows)
        target = out + (group * written.group + row * written.row)
        if used == lanes and written.row == 2:
            for k in range(bins):
                store_pairs(target + k * written.element, *load_point(spectra + 2 * k * lanes))
            continue
        # A row that lies in one piece moves at once, and any other a frequency at a time.
        piece = 2 * bins if written.element == 2 else 2
        for k in range(0, 2 * bins, piece):
            to = target + k // 2 * written.element
            _transpose(to, written.row, spectra + k * lanes, lanes, 1, used, piece)


@native
def _transpose(
    target: Pointer, pitch: int, source: Pointer, apart: int, step: int, rows: int, columns: int
) -> None:
    """target[r * pitch + c] = source[c * apart + r * step]."""
    side = TRANSPOSE_SIDE
    tiled_rows, tiled_columns = rows - rows % side, (columns - columns % side) * (step == 1)
    for c in range(0, tiled_columns, side):
        for r in range(0, tiled_rows, side):
            transpose_square(target + (r * pitch + c), pitch, source + (c * apart + r), apart)
    for r in range(tiled_rows if tiled_columns == columns else 0, rows):
        for c in range(tiled_columns if r < tiled_rows else 0, columns):
            target[r * pitch + c] = source[c * apart + r * step]


@inlined
def _put_in_order(
    spectra: Pointer, work: Pointer, places: Words, roots: Pointer, rows: FourierRows
) -> None:
    """For an even length, it also parts the even samples' spectrum from the odd ones'."""
    pitch, points, half = 2 * lane_count(work), rows.points, filled(work, 0.5)
    for k in range(rows.length // 2 + 1):
        real, imaginary = load_point(work + places[k if k < points else 0] * pitch)
        if points < rows.length:
            other_r, other_i = load_point(work + places[points - k if k else 0] * pitch)
            odd_r, odd_i = twiddled(imaginary + other_i, other_r - real, roots + 2 * k)
            real, imaginary = (real + other_r + odd_r) * half, (imaginary - other_i + odd_i) * half
        store_point(spectra + k * pitch, real, imaginary)
