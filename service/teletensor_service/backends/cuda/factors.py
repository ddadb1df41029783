"""The operands of a product, as tiles.cuh sees them."""

from typing import NamedTuple

from teletensor.spec.layout import Layout

from ..dims import merged_dims
from .walks import walk_fields

# A vectorised load takes this many terms.
_PACK = 4


class Factor(NamedTuple):
    """The struct of the same name in tiles.cuh.

    A line is a row of the left operand or a column of the right one. A sum runs along its terms.
    """

    lines: int
    line_step: int
    term_step: int
    is_along_terms: bool
    is_packed: bool


def zero_unused_strides(layout: Layout) -> Layout:
    """The layout with 0 for each stride that leads to no element, and so might overflow."""
    shape, strides, offset = layout
    used = (step * (size > 1 and 0 not in shape) for size, step in zip(shape, strides, strict=True))
    return Layout(shape, tuple(used), offset)


def transposed(layout: Layout) -> Layout:
    """The layout with its last two dimensions swapped."""
    shape, strides = ((*each[:-2], each[-1], each[-2]) for each in layout[:2])
    return Layout(shape, strides, layout.offset)


def factor(layout: Layout) -> Factor:
    """Describe an operand whose shape is `[*batch, lines, terms]`."""
    *others, term_step = zero_unused_strides(layout).strides
    is_aligned = not any(each % _PACK for each in (*others, layout.offset))
    is_along_terms = abs(term_step) <= abs(others[-1]) or not others[-1]
    return Factor(
        layout.shape[-2], others[-1], term_step, is_along_terms, term_step == 1 and is_aligned
    )


def batch_walk(*layouts: Layout) -> tuple[object, ...]:
    """A walk, in row-major order, over all but the last two dimensions, which the layouts share."""
    batch = layouts[0].shape[:-2]
    strides = (zero_unused_strides(each).strides[:-2] for each in layouts)
    dims = merged_dims(batch, Layout.row_major(batch).strides, *strides)
    return walk_fields([(size, *steps) for size, _, *steps in dims])
