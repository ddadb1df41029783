"""The ops that sort, select and search, on top of two functions that each device writes."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from teletensor.spec.dtypes import DType, int64, is_float
from teletensor.spec.ops import order as ops
from teletensor.spec.ops.order import Ranks
from teletensor.spec.ops.search import Search, searchsorted

from ..builder import Builder, Kernels, constant, reshaped
from ..dims import BITS, around
from ..launches import Tensor

# Called as find_ranks(b, indices, input, ranks), for row-major tensors [outer, wanted, inner] and
# [outer, length, inner] that are not empty. It writes the index of the element of each rank.
FindRanks = Callable[[Builder, Tensor, Tensor, Ranks], None]
# Called as search(b, out, sequences, values, is_right), for row-major matrices with as many rows.
# The sequences may be empty, and have the values' dtype. `out` is int64.
SearchRows = Callable[[Builder, Tensor, Tensor, Tensor, bool], None]


class KeyCode(NamedTuple):
    """How an element's bits become its *key*: a signed integer of its size, which sorts as it must.

    A float's key is its magnitude's bits with its sign, and the greatest key if it is NaN. An
    integer is its own key. Either is then XORed with `flip`.
    """

    # The bits of infinity. It is 0 for integers.
    infinity: int
    # All bits reverse the order, and the sign bit puts unsigned integers in the signed order.
    flip: int


def key_code(dtype: DType, is_descending: bool) -> KeyCode:
    infinity = np.array(np.inf, dtype).view(BITS[dtype.itemsize]) if is_float(dtype) else 0
    sign = -(2 ** (8 * dtype.itemsize - 1)) if dtype.kind == "u" else 0
    return KeyCode(int(infinity), sign ^ -int(is_descending))


def register_order(kernels: Kernels, find_ranks: FindRanks, search: SearchRows) -> None:
    @kernels.register(ops.topk, ops.kthvalue)
    def select(b: Builder, values: Tensor, indices: Tensor, input: Tensor, ranks: Ranks) -> None:
        outer, length, inner = around(input.shape, ranks.dim)
        rows = reshaped(b.row_major(input), outer, length, inner)
        find_ranks(b, indices := reshaped(indices, outer, ranks.wanted, inner), rows, ranks)
        b.call("gather", values, input=rows, dim=1, index=indices)

    @kernels.register(ops.argsort)
    def argsort(b: Builder, out: Tensor, input: Tensor, ranks: Ranks) -> None:
        outer, length, inner = around(input.shape, ranks.dim)
        rows = reshaped(b.row_major(input), outer, length, inner)
        find_ranks(b, reshaped(out, outer, ranks.wanted, inner), rows, ranks)

    @kernels.register(searchsorted)
    def _searchsorted(
        b: Builder,
        out: Tensor,
        sequence: Tensor,
        input: Tensor | None,
        sorter: Tensor | None,
        how: Search,
    ) -> None:
        if sorter is not None:
            sequence = b.call("gather", input=sequence, dim=-1, index=sorter)
        values = input if how.number is None else constant(how.number)
        assert values is not None
        rows, length = math.prod(sequence.shape[:-1]), sequence.shape[-1]
        sequence, values = (b.row_major(b.cast(each, how.dtype)) for each in (sequence, values))
        shape = rows, out.layout.numel() // rows
        found = out if out.dtype == int64 else b.temporary(int64, out.shape)
        operands = reshaped(sequence, rows, length), reshaped(values, *shape)
        search(b, reshaped(found, *shape), *operands, how.is_right)
        if found is not out:
            b.copy(out, found)
