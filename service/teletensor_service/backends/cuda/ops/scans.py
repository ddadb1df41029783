"""Scans in slices: find each slice's total, scan those, and start each slice from them."""

import functools
from typing import NamedTuple

from teletensor.spec.dtypes import ALL, Array, int64
from teletensor.spec.layout import Shape
from teletensor.spec.ops import scans as ops

from ...builder import Builder
from ...dims import around, ceil_div
from ...launches import Tensor
from ..dtypes import cast_if_needed
from ..functions import Function, programs
from ..structs import struct
from .reduce import dtype_number, element_dtype, extreme_flip
from .registry import KERNELS

_PROGRAMS = programs("scan.cu", ALL, element_dtype)
_THREADS, _WARP = 256, 32
# With this many columns, a warp's loads coalesce across them.
_LEAST_COALESCED_COLUMNS = 8
_ROUNDS_PER_SLICE = 32
# The values of the enum `Operation` in scan.cu.
_SUM, _PRODUCT, _LOG_SUM_EXP = range(3)


class _Slicing(NamedTuple):
    grid: tuple[int]
    struct: Array
    # The shape of the slices' totals. It is None if each column is one slice.
    carries: Shape | None


def _slicing(out: Tensor, input: Tensor, dim: int) -> _Slicing:
    outer, length, inner = around(out.shape, dim)
    width = 1 if inner >= _LEAST_COALESCED_COLUMNS else min(_WARP, 1 << (length - 1).bit_length())
    terms = min(ceil_div(length, width), _ROUNDS_PER_SLICE) * width
    slices = ceil_div(length, terms)
    groups, dtypes = outer * slices * inner, (dtype_number(out), dtype_number(input))
    plan = struct(groups, length, inner, width, slices, terms, dtypes)
    carries = (outer, slices, inner) if slices > 1 else None
    return _Slicing((ceil_div(groups * width, _THREADS),), plan, carries)


def _scan(b: Builder, out: Tensor, input: Tensor, dim: int, *, operation: int) -> None:
    program, input = _PROGRAMS[out.dtype], b.row_major(cast_if_needed(b, input, out.dtype))
    function, (grid, plan, shape) = Function(program, "scan", _THREADS), _slicing(out, input, dim)
    carries = None
    if shape is not None:
        carries = b.temporary(program.dtype, shape)
        b.launch(function, grid, (None, carries, input), plan, operation)
        _scan(b, carries, carries, 1, operation=operation)
    b.launch(function, grid, (out, carries, input), plan, operation)


def _scan_extremes(
    b: Builder, out: tuple[Tensor, Tensor], input: tuple[Tensor, Tensor | None], dim: int, flip: int
) -> None:
    """`out` and `input` are each values and their indices."""
    program, (grid, plan, shape) = _PROGRAMS[out[0].dtype], _slicing(out[0], input[0], dim)
    function, carries = Function(program, "scan_extremes", _THREADS), None
    if shape is not None:
        carries = b.temporary(program.dtype, shape), b.temporary(int64, shape)
        b.launch(function, grid, (None, None, *carries, *input), plan, flip)
        _scan_extremes(b, carries, carries, 1, flip)
    b.launch(function, grid, (*out, *(carries or (None, None)), *input), plan, flip)


def _extremes(
    b: Builder, values: Tensor, indices: Tensor, input: Tensor, dim: int, *, is_least: bool
) -> None:
    flip = extreme_flip(input.dtype, is_least=is_least)
    _scan_extremes(b, (values, indices), (b.row_major(input), None), dim, flip)


KERNELS.register(ops.cumsum)(functools.partial(_scan, operation=_SUM))
KERNELS.register(ops.cumprod)(functools.partial(_scan, operation=_PRODUCT))
KERNELS.register(ops.logcumsumexp)(functools.partial(_scan, operation=_LOG_SUM_EXP))
KERNELS.register(ops.cummax)(functools.partial(_extremes, is_least=False))
KERNELS.register(ops.cummin)(functools.partial(_extremes, is_least=True))
