"""Complex FFTs in scratch memory, with a transform of its own in each lane of the vectors.

A *point* is a vector of real parts and then one of imaginary parts. The stages decimate in
frequency and work in place, so they leave the frequencies in another order, which a table gives.
"""

from typing import Any, NamedTuple

import numpy as np

from teletensor.spec.dtypes import Array, DType, int64
from teletensor.spec.ops.fourier import radices_of

from ....ops.fourier import roots_of_unity
from ...native.arithmetic import filled
from ...native.compiler import inlined, native
from ...native.pointers import Pointer, Words, lane_count
from ...native.vectors import load, splat, store


class Tables(NamedTuple):
    # The stages' radices, and then a 1.
    radices: Array
    # The point that holds each frequency.
    places: Array
    roots: Array


def tables_for(points: int, roots: int, dtype: DType) -> Tables:
    """`roots` is the number of roots of unity, and a multiple of `points`."""
    radices = radices_of(points)
    places = np.arange(points, dtype=int64).reshape(radices).T.flatten()
    return Tables(
        np.array([*radices, 1], int64), places, roots_of_unity(np.arange(roots), roots, dtype)
    )


@native
def transform(work: Pointer, points: int, radices: Words, roots: Pointer, root_step: int) -> None:
    """There are `root_step` roots for each point. An odd radix r needs r spare points behind."""
    pitch, size = 2 * lane_count(work), points
    while radices[0] > 1:
        radix = radices[0]
        apart = size // radix
        for start in range(0, points, size):
            first = work + start * pitch
            if radix == 4:
                for j in range(apart):
                    _join_four(first + j * pitch, apart * pitch, roots, j * root_step)
            elif radix == 2:
                for j in range(apart):
                    _join_two(first + j * pitch, apart * pitch, roots, j * root_step)
            else:
                _join_odd(first, apart, radix, roots, root_step, work + points * pitch)
        radices, size, root_step = radices + 1, apart, root_step * radix


@inlined
def load_point(point: Pointer) -> tuple[Any, Any]:
    return load(point), load(point + lane_count(point))


@inlined
def store_point(point: Pointer, real: Any, imaginary: Any) -> None:
    store(point, real)
    store(point + lane_count(point), imaginary)


@inlined
def twiddled(real: Any, imaginary: Any, factor: Pointer) -> tuple[Any, Any]:
    """Each lane times the one complex number at `factor`."""
    cosine, sine = splat(factor), splat(factor + 1)
    return real * cosine - imaginary * sine, real * sine + imaginary * cosine


@inlined
def _join_two(a: Pointer, apart: int, roots: Pointer, root: int) -> None:
    (ar, ai), (br, bi) = load_point(a), load_point(a + apart)
    store_point(a, ar + br, ai + bi)
    store_point(a + apart, *twiddled(ar - br, ai - bi, roots + 2 * root))


@inlined
def _join_four(a: Pointer, apart: int, roots: Pointer, root: int) -> None:
    b, c, d = a + apart, a + 2 * apart, a + 3 * apart
    (ar, ai), (br, bi), (cr, ci), (dr, di) = (
        load_point(a),
        load_point(b),
        load_point(c),
        load_point(d),
    )
    ar, ai, cr, ci = ar + cr, ai + ci, ar - cr, ai - ci
    br, bi, dr, di = br + dr, bi + di, br - dr, bi - di
    store_point(a, ar + br, ai + bi)
    store_point(b, *twiddled(cr + di, ci - dr, roots + 2 * root))
    store_point(c, *twiddled(ar - br, ai - bi, roots + 4 * root))
    store_point(d, *twiddled(cr - di, ci + dr, roots + 6 * root))


@inlined
def _join_odd(
    first: Pointer, apart: int, radix: int, roots: Pointer, root_step: int, spare: Pointer
) -> None:
    """Terms t and `radix - t` have conjugate roots, so their sum and difference halve the work."""
    pitch, zero = 2 * lane_count(first), filled(first, 0)
    step, half, unit = apart * pitch, radix >> 1, 2 * apart * root_step
    for j in range(apart):
        a, root = first + j * pitch, 2 * j * root_step
        total_r, total_i = ar, ai = load_point(a)
        for t in range(1, half + 1):
            (br, bi), (cr, ci) = load_point(a + t * step), load_point(a + (radix - t) * step)
            store_point(spare + (2 * t - 2) * pitch, br + cr, bi + ci)
            store_point(spare + (2 * t - 1) * pitch, br - cr, bi - ci)
            total_r, total_i = total_r + (br + cr), total_i + (bi + ci)
        store_point(a, total_r, total_i)
        for q in range(1, half + 1):
            er, ei, odd_r, odd_i, k = ar, ai, zero, zero, q
            for t in range(half):
                cosine, sine = splat(roots + k * unit), splat(roots + (k * unit + 1))
                sr, si = load_point(spare + 2 * t * pitch)
                dr, di = load_point(spare + (2 * t + 1) * pitch)
                er, ei = er + sr * cosine, ei + si * cosine
                odd_r, odd_i = odd_r + dr * sine, odd_i + di * sine
                k = k + q if k + q < radix else k + q - radix
            back = radix - q
            store_point(a + q * step, *twiddled(er - odd_i, ei + odd_r, roots + q * root))
            store_point(a + back * step, *twiddled(er + odd_i, ei - odd_r, roots + back * root))
