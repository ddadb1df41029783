"""Ops whose result is put together from pieces of their operands, or from one number."""

import functools
import itertools
from collections.abc import Iterator
from typing import Annotated, NamedTuple

from ..declare.kinds import Dim, Dims, DTypeName, Element, Operand, Operands, Scalar, choice
from ..declare.meta import Result
from ..declare.registry import OPS, op
from ..dtypes import Array, promote
from ..errors import ArgumentError, ShapeError
from ..gradients import filled, through_view
from ..layout import Layout, Shape, View, check_shape, dimension
from ..numbers import NumberList, natural_dtype
from ..value import Value

_EXAMPLE = {"tensors": [[[1, 2]], [[3, 4]]]}
# Each padded dimension triples the pieces.
_MOST_MIRRORED_DIMS = 3
# Each piece is a launch of its own, however small it is.
_WORK_PER_PIECE = 1024


class Piece(NamedTuple):
    target: Layout
    # The number of the operand that it comes from. It is None for the fill value.
    operand: int | None
    # Its offset counts from the operand's own.
    source: Layout


class Assembly(NamedTuple):
    """The pieces cover the result exactly, and are cast to its dtype."""

    pieces: list[Piece]
    fill: Array | None = None


def _part(whole: Layout, spans: list[tuple[int, int]], steps: list[int] | None = None) -> Layout:
    """A block of `whole`. `spans` has its start and its size in each dimension."""
    offset = sum(start * stride for (start, _), stride in zip(spans, whole.strides, strict=True))
    factors = zip(whole.strides, steps or [1] * len(spans), strict=True)
    strides = tuple(stride * step for stride, step in factors)
    return Layout(tuple(size for _, size in spans), strides, whole.offset + offset)


def _joined(tensors: Operands, layouts: dict[int, Layout], dim: int) -> Result:
    first = next(iter(layouts.values())).shape
    length = sum(each.shape[dim] for each in layouts.values())
    whole = Layout.row_major((*first[:dim], length, *first[dim + 1 :]))
    pieces, start = [], 0
    for number, layout in layouts.items():
        spans = [(start if d == dim else 0, size) for d, size in enumerate(layout.shape)]
        pieces.append(Piece(_part(whole, spans), number, Layout(*layout[:2])))
        start += layout.shape[dim]
    dtype = functools.reduce(promote, (each.dtype for each in tensors))
    return Result(dtype, whole.shape, Assembly(pieces), least_work=len(pieces) * _WORK_PER_PIECE)


@op(example=_EXAMPLE)
def cat(tensors: Operands, dim: Dim = 0) -> Result:
    """The tensors, end to end along `dim`. Other sizes match; dtypes promote."""
    # As in PyTorch, an empty vector goes with any shape.
    layouts = {n: each.layout for n, each in enumerate(tensors) if each.shape != (0,)}
    layouts = layouts or {0: tensors[0].layout}
    first = next(iter(layouts.values())).shape
    if not first:
        raise ShapeError("tensors of rank 0 have no dimension to join along; use stack")
    at = dimension(first, dim)
    for number, (shape, _, _) in layouts.items():
        if len(shape) != len(first) or shape[:at] + shape[at + 1 :] != first[:at] + first[at + 1 :]:
            raise ShapeError(
                f"tensors[{number}] is {list(shape)}, but must be as {list(first)} in all but "
                f"dimension {at}"
            )
    return _joined(tensors, layouts, at)


@cat.gradient()
def _cat_gradients(grad: Value, dim: int, shapes: dict[str, Shape]) -> dict[str, Value]:
    parts, start = {}, 0
    for name, shape in shapes.items():
        size = 0 if shape == (0,) else shape[dim]
        parts[name] = grad.narrow(dim, start, size).reshape(shape)
        start += size
    return parts


@op(example=_EXAMPLE)
def stack(tensors: Operands, dim: Dim = 0) -> Result:
    """Tensors of one shape, side by side along a new dimension `dim`. Dtypes promote."""
    first, layouts = tensors[0].shape, {}
    at = dimension(first, dim, extra=1)
    for number, (shape, strides, offset) in enumerate(each.layout for each in tensors):
        if shape != first:
            raise ShapeError(f"tensors[{number}] is {list(shape)}, but the first is {list(first)}")
        layouts[number] = Layout(
            (*shape[:at], 1, *shape[at:]), (*strides[:at], 0, *strides[at:]), offset
        )
    return _joined(tensors, layouts, at)


@stack.gradient()
def _stack_gradients(grad: Value, dim: int, shapes: dict[str, Shape]) -> dict[str, Value]:
    before = (slice(None),) * dimension(grad.shape, dim)
    return {name: grad[(*before, number)] for number, name in enumerate(shapes)}


@op(example={"size": [2, 3], "fill_value": 1.5})
def full(size: Dims, fill_value: Element, dtype: DTypeName | None = None) -> Result:
    """A tensor of shape `size`, with `fill_value` in every element.

    By default the dtype is the number's own: bool, int64 or float32. For an integer dtype a float
    is truncated toward zero. A number that does not fit is an error.
    """
    number = NumberList((), [fill_value], {type(fill_value)})
    dtype = natural_dtype([number]) if dtype is None else dtype
    return Result(dtype, size, numbers=number.cast(dtype))


class _Run(NamedTuple):
    """A stretch of the result along one dimension. `source` is None for the fill value."""

    target: int
    size: int
    source: int | None
    step: int


def _runs(size: int, before: int, after: int, mode: str) -> Iterator[_Run]:
    """What lies before the input, the input and what lies after it, each cut to the result."""
    first, last, step = {
        "constant": (None, None, 0),
        "reflect": (before, size - 2, -1),
        "replicate": (0, size - 1, 0),
        # A negative amount cuts the input first, and what is left of it wraps round.
        "circular": (size + min(after, 0) - before, max(-before, 0), 1),
    }[mode]
    uncut = (0, before, first, step), (before, size, 0, 1), (before + size, after, last, step)
    for target, count, source, step in uncut:
        start, end = max(target, 0), min(target + count, before + size + after)
        if start < end:
            origin = None if source is None else source + (start - target) * step
            yield _Run(start, end - start, origin, step)


@op(example={"input": [[1, 2, 3]], "pad": [2, 1], "mode": "reflect"})
def pad(
    input: Operand,
    pad: Dims,
    mode: Annotated[str, choice("constant", "reflect", "replicate", "circular")] = "constant",
    value: Scalar | None = None,
) -> Result:
    """Add elements before and after some dimensions, or remove them (negative amounts).

    `pad` holds a pair of amounts for the last dimension, then for the one before it, and so on.
    `"constant"` adds `value`, 0 by default. `"reflect"` mirrors the input about its ends,
    `"replicate"` repeats them, and `"circular"` wraps round.
    """
    most = input.ndim if mode == "constant" else min(input.ndim, _MOST_MIRRORED_DIMS)
    if len(pad) % 2 or len(pad) > 2 * most:
        raise ShapeError(
            f"pad must hold up to {most} pairs; got {list(pad)} for {list(input.shape)}"
        )
    if value and mode != "constant":
        raise ArgumentError(f"the mode {mode!r} takes no value")
    pairs = [*zip(pad[::2], pad[1::2], strict=True), *[(0, 0)] * (input.ndim - len(pad) // 2)][::-1]
    dims = [(size, *pair) for size, pair in zip(input.shape, pairs, strict=True)]
    for size, *amounts in dims:
        kept = size + sum(min(n, 0) for n in amounts)
        reach = {"reflect": max(size - 1, 0), "circular": kept, "replicate": size and max(amounts)}
        if kept < 0 or max(amounts) > reach.get(mode, 2**63):
            raise ShapeError(f"a dimension of {size} is too short to {mode}-pad by {amounts}")
    whole = Layout.row_major(tuple(map(sum, dims)))
    check_shape(whole.shape)
    runs = [list(_runs(*each, mode)) for each in dims]
    if mode == "constant":
        fill = NumberList((), [value or 0], {type(value or 0)}).to_array(input.dtype)
        return Result(input.dtype, whole.shape, Assembly(_framed(input.layout, whole, runs), fill))
    pieces = [_copied(input.layout, whole, each) for each in itertools.product(*runs)]
    return Result(input.dtype, whole.shape, Assembly(pieces))


@pad.gradient("input")
def _pad_gradient(grad: Value, pad: Shape, mode: str, shapes: dict[str, Shape]) -> Value:
    # The call's own pieces address the input's storage. These address a row-major gradient.
    layout, grad = Layout.row_major(shapes["input"]), grad.clone()
    assembly: Assembly = OPS["pad"].rule(View(grad.dtype, layout, None), pad, mode).params
    total = filled(grad, layout.shape, 0)
    for target, operand, source in assembly.pieces:
        if operand is not None:
            total = total + through_view(grad.as_strided(*target), source, layout)
    return total


def _copied(input: Layout, whole: Layout, runs: tuple[_Run, ...]) -> Piece:
    spans, steps = [(run.source or 0, run.size) for run in runs], [run.step for run in runs]
    source = _part(Layout(*input[:2]), spans, steps)
    return Piece(_part(whole, [(run.target, run.size) for run in runs]), 0, source)


def _framed(input: Layout, whole: Layout, runs: list[list[_Run]]) -> list[Piece]:
    """The borders of each dimension in turn, and then what is left, which is the input."""
    pieces, inside = [], list[_Run]()
    for dim, along in enumerate(runs):
        before = [(run.target, run.size) for run in inside]
        after = [(0, size) for size in whole.shape[dim + 1 :]]
        for run in along:
            if run.source is None:
                border = _part(whole, [*before, (run.target, run.size), *after])
                pieces.append(Piece(border, None, Layout((), ()).broadcast_to(border.shape)))
            else:
                inside.append(run)
        if len(inside) == dim:
            return pieces
    return [*pieces, _copied(input, whole, tuple(inside))]
