"""Carrying a gradient back through broadcasting, and through any view."""

from typing import TYPE_CHECKING

import numpy as np

from .._tensor.storing import store
from ..spec.dtypes import Array
from ..spec.errors import LayoutError
from ..spec.layout import Layout, Shape, View

if TYPE_CHECKING:
    from .._tensor.tensor import Tensor


def beside(like: "Tensor", elements: Array, layout: Layout) -> "Tensor":
    """A new tensor on the same device."""
    storage = like._view.storage
    return type(like)(
        store(storage.client_state, View(elements.dtype, layout, elements), storage.device)
    )


def filled(like: "Tensor", shape: Shape, value: float) -> "Tensor":
    return beside(like, np.full(1, value, like.dtype), Layout((), ()).broadcast_to(shape))


def offsets(like: "Tensor", shape: Shape, strides: Shape, start: int = 0) -> "Tensor":
    """Where each element of such a layout lies."""
    total = beside(like, np.full(1, start), Layout((), ()))
    for size, stride in zip(shape, strides, strict=True):
        total = total.unsqueeze(-1) + beside(like, np.arange(size) * stride, Layout((size,), (1,)))
    return total


def summed_to(grad: "Tensor", shape: Shape) -> "Tensor":
    if grad.shape == shape:
        return grad
    added = grad.ndim - len(shape)
    dims = [dim for dim, size in enumerate(grad.shape) if dim < added or shape[dim - added] != size]
    return grad.sum(dims).reshape(shape)


def check_separate(root: Layout) -> None:
    if root.overlaps_itself():
        raise LayoutError(
            f"a gradient cannot pass through a view of a tensor whose elements overlap ({root}); "
            "call contiguous() before requires_grad_()"
        )


def through_view(grad: "Tensor", view: Layout, root: Layout) -> "Tensor":
    """From a gradient for `view` to one for `root`, a layout in the same storage."""
    if not view.numel() or not root.numel():
        return filled(grad, root.shape, 0)
    check_separate(root)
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
