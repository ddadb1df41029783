"""Walks over tensors, and launches with a thread for each element of one."""

import math
from collections.abc import Mapping
from typing import Any

from teletensor.spec.layout import Layout, Shape

from ..builder import Builder
from ..dims import ceil_div, merged_dims
from .shaders import Walk, launch, wgsl

_THREADS = 256


def walk_over(shape: Shape, **strides: Shape) -> Walk:
    """It takes the elements in the order in which the first view holds them."""
    return Walk(tuple(strides), merged_dims(shape, *strides.values()))


def dense(shape: Shape) -> Shape:
    return Layout.row_major(shape).strides


def element_count(walk: Walk) -> int:
    return math.prod(dim[0] for dim in walk.dims)


def launch_each(
    b: Builder, body: str, walk: Walk, values: Mapping[str, float], **pointers: Any
) -> None:
    """`body` defines `fn each(at: Offsets)`. `pointers` are the other keywords of `launch`."""
    count, source = element_count(walk), wgsl("each", threads=_THREADS) + body
    launch(
        b, source, ceil_div(count, _THREADS), walk, values={**values, "count": count}, **pointers
    )
