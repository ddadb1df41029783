"""The ops that sort, on top of one function that each device writes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from teletensor.spec.dtypes import DType, is_float
from teletensor.spec.ops import order as ops
from teletensor.spec.ops.order import Ranks

from ..builder import Builder, Kernels, reshaped
from ..dims import BITS, around
from ..launches import Tensor

# Called as find_ranks(b, indices, input, ranks), for row-major tensors [outer, wanted, inner] and
# [outer, length, inner] that are not empty. It writes the index of the element of each rank.
FindRanks = Callable[[Builder, Tensor, Tensor, Ranks], None]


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


def register_order(kernels: Kernels, find_ranks: FindRanks) -> None:
    @kernels.register(ops.argsort)
    def argsort(b: Builder, out: Tensor, input: Tensor, ranks: Ranks) -> None:
        outer, length, inner = around(input.shape, ranks.dim)
        rows = reshaped(b.row_major(input), outer, length, inner)
        find_ranks(b, reshaped(out, outer, ranks.wanted, inner), rows, ranks)
