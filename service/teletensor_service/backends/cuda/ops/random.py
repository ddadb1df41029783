"""The launches of the random ops."""

from typing import Any

from teletensor.spec.dtypes import NAMES, float64, uint64
from teletensor.spec.ops.random import Sampling

from ...builder import Builder
from ...dims import ceil_div
from ...launches import ErrorSlot, Tensor
from ...ops.random import RandomFunctions, Shuffle, register_random
from ..functions import Function, programs
from ..structs import struct
from .registry import KERNELS

(_PROGRAM,) = programs("random.cu", (uint64,), for_float32=(uint64,)).values()
_THREADS = 256
# What the generator makes of one counter.
_DRAWN_BYTES = 16


def _launch(b: Builder, name: str, threads: int, pointers: tuple[Any, ...], *values: Any) -> None:
    b.launch(Function(_PROGRAM, name, _THREADS), (ceil_div(threads, _THREADS),), pointers, *values)


def _counters(out: Tensor) -> int:
    return ceil_div(out.layout.numel() * out.dtype.itemsize, _DRAWN_BYTES)


def uniform(b: Builder, out: Tensor, seed: Tensor, bits: int) -> None:
    name = f"uniform_{NAMES[out.dtype]}"
    _launch(b, name, _counters(out), (out, seed), out.layout.numel(), bits)


def integers(b: Builder, out: Tensor, seed: Tensor, numbers: Tensor) -> None:
    _launch(b, "integers", _counters(out), (out, seed, numbers), out.layout.numel())


def permutation(b: Builder, out: Tensor, seed: Tensor, shuffle: Shuffle) -> None:
    _launch(b, "permutation", shuffle.length, (out, seed), struct(shuffle))


def checked_totals(b: Builder, weights: Tensor, sampling: Sampling, errors: ErrorSlot) -> Tensor:
    totals, positives = b.call("cumsum", input=weights, dim=-1, dtype="float64"), None
    least = b.cast(b.call("amin", input=weights, dim=-1), float64)
    if sampling.is_distinct:
        positives = b.call("sum", input=b.call("gt", input=weights, other=0), dim=-1)
    _launch(b, "check_rows", sampling.rows, (totals, least, positives, errors), struct(sampling))
    return totals


def search_totals(
    b: Builder, out: Tensor, totals: Tensor, shares: Tensor, sampling: Sampling
) -> None:
    _launch(b, "search_rows", out.layout.numel(), (out, totals, shares), struct(sampling))


register_random(
    KERNELS, RandomFunctions(uniform, integers, permutation, checked_totals, search_totals)
)
