"""real_fft as Stockham's passes over whole tensors, which suits any length on any device."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from teletensor.spec import views
from teletensor.spec.dtypes import Array, DType
from teletensor.spec.layout import View
from teletensor.spec.ops.fourier import Transform, radices_of

from ..builder import Builder, constant
from ..launches import Tensor


class FftPass(NamedTuple):
    """Joins each `radix` transforms of length `done` into one. fourier.cu mirrors it."""

    rows: int
    length: int
    radix: int
    done: int
    # The complex numbers that it writes for each row. The last pass stops at the middle.
    outputs: int
    # Only the first pass reads real numbers.
    is_real: int
    # Root number k is the product of entries `k % 2 ** bits` and `2 ** bits + k // 2 ** bits`.
    bits: int


def roots_of_unity(steps: Array, length: int, dtype: DType) -> Array:
    """`exp(-2j * pi * steps / length)`, flat, with each real part before its imaginary one."""
    quarters = np.rint(4 * steps / length).astype(int)
    # Quarter turns are exact, so the roots on the axes have true zeros.
    turns = np.array([1, -1j, -1, 1j])[quarters % 4]
    roots = turns * np.exp(-0.5j * np.pi * (4 * steps - quarters * length) / length)
    return np.asarray(roots.view(np.float64), dtype)


def root_factors(length: int, dtype: DType) -> tuple[Tensor, int]:
    """A short table that gives each root of unity as a product, and its `bits`. See `FftPass`."""
    bits = length.bit_length() // 2
    steps = np.concatenate([np.arange(2**bits), np.arange(0, length, 2**bits)])
    return constant(roots_of_unity(steps, length, dtype)), bits


def rows_last(b: Builder, input: Tensor, out: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """The input, row-major with `dim` last, and the view of the result that matches it."""
    source = View(input.dtype, views.transpose(input.layout, dim, -1), input.storage)
    return b.row_major(source), View(out.dtype, views.transpose(out.layout, dim, -2), out.storage)


def transform_by_passes(
    b: Builder,
    out: Tensor,
    input: Tensor,
    transform: Transform,
    launch: Callable[[Builder, Tensor, Tensor, Tensor, FftPass], None],
) -> None:
    """`launch(b, target, source, roots, pass)` gets row-major tensors of float32 or float64."""
    dim, length = transform
    (source, result), (roots, bits) = rows_last(b, input, out, dim), root_factors(length, out.dtype)
    rows, done = source.layout.numel() // length, 1
    for radix in radices_of(length):
        is_last = done * radix == length
        outputs = out.shape[dim] if is_last else length
        target = result
        if not (is_last and result.layout.is_row_major()):
            target = b.temporary(out.dtype, (*source.shape[: input.ndim - 1], outputs, 2))
        launch(
            b, target, source, roots, FftPass(rows, length, radix, done, outputs, done == 1, bits)
        )
        source, done = target, done * radix
    if source is not result:
        b.copy(result, source)
