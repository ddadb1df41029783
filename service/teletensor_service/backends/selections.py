"""What an indexing op asks of a device: which element of a table each place of a tensor names."""

import enum
import functools
from collections.abc import Callable
from typing import NamedTuple

from teletensor.spec.dtypes import DType
from teletensor.spec.errors import Error
from teletensor.spec.layout import Layout, Shape
from teletensor.spec.numbers import position
from teletensor.spec.ops.indexing import bad_index

from .launches import ErrorSlot, Tensor

# Called with the index that is out of range, and its position.
Refusal = Callable[[int, list[int]], Error]


class Reduction(enum.IntEnum):
    """How a scatter joins an element to its target. scatter_reduce.cu has the same numbers."""

    ASSIGN = 0
    SUM = 1
    PROD = 2
    AMAX = 3
    AMIN = 4


class Selection(NamedTuple):
    """Place p of `shape` names the table's element `p . table_strides + indices[p] * step`."""

    shape: Shape
    # They are 0 in the dimensions along which only the index moves through the table.
    table_strides: Shape
    # They are not empty. Their dimensions are those of `shape` from `index_dim` on, and they are
    # broadcast along the others.
    indices: Tensor
    index_dim: int
    # An index must lie in [0, size).
    size: int
    step: int
    # It is None if an earlier launch has checked the indices, and they are int64.
    errors: ErrorSlot | None

    @property
    def has_elements(self) -> bool:
        """If not, there are only indices to check."""
        return self.size > 0 and 0 not in self.shape

    def broadcast(self, index_strides: Shape) -> Shape:
        """Strides for the index's dimensions, as strides for all those of `shape`."""
        after = len(self.shape) - self.index_dim - len(index_strides)
        return (0,) * self.index_dim + index_strides + (0,) * after


def select_slices(
    table: Tensor, dim: int, index: Tensor, refuse: Refusal | None = None
) -> Selection:
    """Each index names a whole slice along `dim`, as in index_select."""
    sizes, steps = table.shape or (1,), table.layout.strides or (0,)
    shape = *sizes[:dim], *index.shape, *sizes[dim + 1 :]
    strides = *steps[:dim], *[0] * index.ndim, *steps[dim + 1 :]
    errors = error_slot(index, refuse or functools.partial(bad_index, dim=dim, size=sizes[dim]))
    return Selection(shape, strides, index, dim, sizes[dim], steps[dim], errors)


def select_elements(table: Tensor, dim: int, index: Tensor) -> Selection:
    """Each index names one element, at its own place but along `dim`, as in gather."""
    sizes, steps = table.shape or (1,), table.layout.strides or (0,)
    strides = (*steps[:dim], 0, *steps[dim + 1 :])[: index.ndim]
    errors = error_slot(index, functools.partial(bad_index, dim=dim, size=sizes[dim]))
    return Selection(index.shape, strides, index, 0, sizes[dim], steps[dim], errors)


def without_repeats(layout: Layout) -> Layout:
    """The layout with size 1 in each dimension along which it is broadcast."""
    shape, strides, offset = layout
    sizes = tuple(size if step else min(size, 1) for size, step in zip(shape, strides, strict=True))
    return Layout(sizes, strides, offset)


def error_slot(index: Tensor, refuse: Refusal) -> ErrorSlot:
    return ErrorSlot(functools.partial(_describe, refuse, index.dtype, index.shape))


def _describe(refuse: Refusal, dtype: DType, shape: Shape, place: int, bits: int) -> Error:
    is_negative = dtype.kind == "i" and bits >> 63
    return refuse(bits - 2**64 if is_negative else bits, position(place, shape))
