"""What gradient rules and the tape share: constants, and undoing a broadcast or a view."""

import numpy as np

from .dtypes import HALVES, Array, DType
from .errors import LayoutError
from .layout import Layout, Shape, View
from .value import AnyValue


def _constant(like: AnyValue, elements: Array, layout: Layout) -> AnyValue:
    return like._new(View(elements.dtype, layout, elements))


def filled(like: AnyValue, shape: Shape, value: float) -> AnyValue:
    """A new tensor with the dtype and the device of `like`."""
    return _constant(like, np.full(1, value, like.dtype), Layout((), ()).broadcast_to(shape))


def repeated(like: AnyValue, value: float, dtype: DType, shape: Shape = ()) -> AnyValue:
    """One element on the device of `like`, broadcast to a shape."""
    return _constant(like, np.full(1, value, dtype), Layout((), ())).expand(shape)


def unchanged(grad: AnyValue) -> AnyValue:
    """The rule for an operand that reaches the result as it is, or broadcast, or cast."""
    return grad


def zeros_like(like: AnyValue) -> AnyValue:
    return filled(like, like.shape, 0)


def offsets(like: AnyValue, shape: Shape, strides: Shape, start: int = 0) -> AnyValue:
    """The position in its storage of each element of such a layout, on the device of `like`."""
    total = _constant(like, np.full(1, start), Layout((), ()))
    for size, stride in zip(shape, strides, strict=True):
        steps = _constant(like, np.arange(size) * stride, Layout((size,), (1,)))
        total = total.unsqueeze(-1) + steps
    return total


def widened(x: AnyValue) -> AnyValue:
    """A 16-bit float as float32, so that a formula of several steps is rounded only once."""
    return x.float() if x.dtype in HALVES else x


def summed_to(grad: AnyValue, shape: Shape) -> AnyValue:
    """The gradient for an operand of this shape, which was broadcast to the shape of `grad`."""
    if grad.shape == shape:
        return grad
    added = grad.ndim - len(shape)
    dims = [dim for dim, size in enumerate(grad.shape) if dim < added or shape[dim - added] != size]
    return grad.sum(dims).reshape(shape)


def check_no_overlap(root: Layout) -> None:
    if root.overlaps_itself():
        raise LayoutError(
            f"a gradient cannot pass through a view of a tensor whose elements overlap ({root}); "
            "call contiguous() before requires_grad_()"
        )


def through_view(grad: AnyValue, view: Layout, root: Layout) -> AnyValue:
    """The gradient for `root`, given that for `view`, which is a layout in the same storage."""
    if not view.numel() or not root.numel():
        return filled(grad, root.shape, 0)
    check_no_overlap(root)
    shape = tuple(size if step else 1 for size, step in zip(view.shape, view.strides, strict=True))
    grad, view = summed_to(grad, shape), Layout(shape, view.strides, view.offset)
    order = sorted(range(len(shape)), key=lambda dim: -view.strides[dim])
    ordered = Layout(tuple(shape[d] for d in order), tuple(view.strides[d] for d in order))
    if view.span() == root.span() and root.is_row_major() and ordered.is_row_major():
        return grad.permute(order).reshape(root.shape)
    lows, highs = zip(view.span(), root.span(), strict=True)
    flat, start = filled(grad, (max(highs) - min(lows),), 0), view.offset - min(lows)
    if view.overlaps_itself():
        flat = flat.index_add(
            0, offsets(grad, shape, view.strides, start).flatten(), grad.flatten()
        )
    else:
        flat.as_strided(shape, view.strides, start).copy_(grad)
    return flat.as_strided(root.shape, root.strides, root.offset - min(lows))
