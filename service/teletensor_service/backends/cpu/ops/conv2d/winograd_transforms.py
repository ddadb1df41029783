"""The transforms of Winograd's F(4 x 4, 3 x 3), each of one vector of channels.

A square is transformed along its rows and then down its columns. The polynomials are evaluated at
0, +-A, +-B and infinity. With these A and B, the error is half of that with the usual 1 and 2.
"""

from typing import Any

from ...native.arithmetic import filled
from ...native.compiler import inlined
from ...native.pointers import Pointer, lane_count
from ...native.vectors import load, store

# The sides of a tile of outputs, of the weights, and of the inputs and every transformed square.
TILE, TAPS, SIDE = 4, 3, 6
POINTS = SIDE * SIDE

_A, _B = 0.75, 1.5
_AA, _BB = _A * _A, _B * _B

# (its first vector, the step to the next row, the step along a row)
Square = tuple[Pointer, int, int]


@inlined
def _input_line(to: Pointer, to_step: int, source: Pointer, step: int) -> Any:
    """Returns the sum of the squares of what it reads."""
    d0, d1, d2 = load(source), load(source + step), load(source + 2 * step)
    d3, d4, d5 = load(source + 3 * step), load(source + 4 * step), load(source + 5 * step)
    aa, bb = filled(to, _AA), filled(to, _BB)
    product, both = filled(to, _AA * _BB), filled(to, _AA + _BB)
    even_a, odd_a = d4 - bb * d2, filled(to, _A) * (d3 - bb * d1)
    even_b, odd_b = d4 - aa * d2, filled(to, _B) * (d3 - aa * d1)
    store(to, d4 - both * d2 + product * d0)
    store(to + to_step, even_a + odd_a)
    store(to + 2 * to_step, even_a - odd_a)
    store(to + 3 * to_step, even_b + odd_b)
    store(to + 4 * to_step, even_b - odd_b)
    store(to + 5 * to_step, d5 - both * d3 + product * d1)
    return d0 * d0 + d1 * d1 + d2 * d2 + d3 * d3 + d4 * d4 + d5 * d5


@inlined
def _weight_line(to: Pointer, to_step: int, source: Pointer, step: int) -> Any:
    """Returns the sum of the squares of what it reads."""
    g0, g1, g2 = load(source), load(source + step), load(source + 2 * step)
    scale_a, scale_b = 1 / (2 * _AA * (_AA - _BB)), 1 / (2 * _BB * (_BB - _AA))
    even_a = filled(to, scale_a) * g0 + filled(to, scale_a * _AA) * g2
    even_b = filled(to, scale_b) * g0 + filled(to, scale_b * _BB) * g2
    odd_a, odd_b = filled(to, scale_a * _A) * g1, filled(to, scale_b * _B) * g1
    store(to, filled(to, 1 / (_AA * _BB)) * g0)
    store(to + to_step, even_a + odd_a)
    store(to + 2 * to_step, even_a - odd_a)
    store(to + 3 * to_step, even_b + odd_b)
    store(to + 4 * to_step, even_b - odd_b)
    store(to + 5 * to_step, g2)
    return g0 * g0 + g1 * g1 + g2 * g2


@inlined
def _output_line(to: Pointer, to_step: int, source: Pointer, step: int) -> None:
    m1, m2 = load(source + step), load(source + 2 * step)
    m3, m4 = load(source + 3 * step), load(source + 4 * step)
    even_a, odd_a, even_b, odd_b = m1 + m2, m1 - m2, m3 + m4, m3 - m4
    store(to, load(source) + even_a + even_b)
    store(to + to_step, filled(to, _A) * odd_a + filled(to, _B) * odd_b)
    store(to + 2 * to_step, filled(to, _AA) * even_a + filled(to, _BB) * even_b)
    last = load(source + 5 * step)
    store(to + 3 * to_step, last + filled(to, _A * _AA) * odd_a + filled(to, _B * _BB) * odd_b)


@inlined
def transform_input(to: Pointer, point_step: int, inputs: Square, spare: Pointer) -> Any:
    """Returns the sum of the inputs' squares. `spare` has room for a square of vectors."""
    (source, down, across), lanes, squares = inputs, lane_count(to), filled(to, 0)
    for i in range(SIDE):
        squares = squares + _input_line(spare + i * SIDE * lanes, lanes, source + i * down, across)
    for j in range(SIDE):
        _input_line(to + j * point_step, SIDE * point_step, spare + j * lanes, SIDE * lanes)
    return squares


@inlined
def transform_weights(to: Pointer, point_step: int, weights: Square, spare: Pointer) -> Any:
    """As `transform_input`."""
    (source, down, across), lanes, squares = weights, lane_count(to), filled(to, 0)
    for i in range(TAPS):
        squares = squares + _weight_line(spare + i * SIDE * lanes, lanes, source + i * down, across)
    for j in range(SIDE):
        _weight_line(to + j * point_step, SIDE * point_step, spare + j * lanes, SIDE * lanes)
    return squares


@inlined
def transform_output(to: Pointer, products: Pointer, point_step: int, spare: Pointer) -> None:
    """`to` gets a tile of vectors, row-major."""
    lanes = lane_count(to)
    for i in range(SIDE):
        _output_line(spare + i * TILE * lanes, lanes, products + i * SIDE * point_step, point_step)
    for j in range(TILE):
        _output_line(to + j * lanes, TILE * lanes, spare + j * lanes, TILE * lanes)
