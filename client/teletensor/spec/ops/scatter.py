"""Writing and accumulating single elements by index: the reverse of `gather`."""

import math
from typing import Annotated, Any, NamedTuple

from ..composite import composite
from ..declare.kinds import (
    ELEMENT_OR_TENSOR,
    INDICES,
    Dim,
    Flag,
    Indices,
    Operand,
    check_same_dtype,
    choice,
)
from ..declare.meta import Result
from ..declare.registry import op
from ..dtypes import bool_, float32
from ..errors import ArgumentError, DTypeError, ShapeError
from ..gradients import filled, repeated, unchanged
from ..layout import Shape, View, dimension
from ..numbers import Number, number_as
from ..value import Value
from .indexing import WORK_PER_INDEX, gather, in_place, index_select

ElementOrOperand = Annotated[Number | View[Any], ELEMENT_OR_TENSOR]
_AddOrMultiply = Annotated[str, choice("add", "multiply")]

_EXAMPLE = {"input": [[0, 0, 0], [0, 0, 0]], "dim": 1, "index": [[2], [0]], "src": [[5], [7]]}
_REPEATED = {"input": [1, 1], "dim": 0, "index": [1, 0, 1], "src": [1, 2, 4]}


class Scattering(NamedTuple):
    dim: int
    # One of scatter_reduce's, or None to assign.
    reduce: str | None
    include_self: bool = True


def _scattered(
    input: Operand,
    dim: int,
    index: Indices,
    src: ElementOrOperand,
    reduce: str | None,
    include_self: bool = True,
) -> Result:
    params = Scattering(dimension(input.shape, dim), reduce, include_self)
    count, numbers = index.layout.numel(), None
    gather.rule(input, dim, index)
    if isinstance(src, View):
        check_same_dtype(input=input, src=src)
        sizes, wanted = src.shape or (1,), index.shape or (1,)
        if count and (len(sizes) != len(wanted) or any(map(int.__gt__, wanted, sizes))):
            raise ShapeError(f"index {list(index.shape)} must fit src {list(src.shape)}")
    else:
        numbers = number_as(src, input.dtype)
    work = count * WORK_PER_INDEX
    return Result(input.dtype, input.shape, params, least_work=work, numbers=numbers)


@op(example=_EXAMPLE, aliases={"value": "src"})
def scatter(
    input: Operand,
    dim: Dim,
    index: Indices,
    src: ElementOrOperand,
    reduce: _AddOrMultiply | None = None,
) -> Result:
    """`input`, with each element of `src` written at its own place, but along `dim` at `index`.

    `src` may be a number. `index` is as for `gather`, and no larger than `src`. Where an index
    repeats, the last element wins on the CPU, and any on a GPU. With `reduce`, elements are added
    or multiplied in; for a product's gradient, use `scatter_reduce`.
    """
    return _scattered(input, dim, index, src, reduce and {"add": "sum", "multiply": "prod"}[reduce])


@op(example=_EXAMPLE, aliases={"value": "src"})
def scatter_(
    input: Operand,
    dim: Dim,
    index: Indices,
    src: ElementOrOperand,
    reduce: _AddOrMultiply | None = None,
) -> Result:
    """`scatter`, written through the layout of `input`."""
    return in_place(scatter.rule(input, dim, index, src, reduce), accumulates=reduce is not None)


@op(example=_REPEATED)
def scatter_add(input: Operand, dim: Dim, index: Indices, src: ElementOrOperand) -> Result:
    """As `scatter`, but the elements are added.

    Repeated indices add up: in their order on the CPU, and in any order on a GPU.
    """
    return _scattered(input, dim, index, src, "sum")


@op(example=_REPEATED)
def scatter_add_(input: Operand, dim: Dim, index: Indices, src: ElementOrOperand) -> Result:
    """`scatter_add`, written through the layout of `input`."""
    return in_place(scatter_add.rule(input, dim, index, src), accumulates=True)


def _refuse_product(params: Scattering) -> None:
    if params.reduce == "prod":
        raise ArgumentError('scatter has no gradient with "multiply"; use scatter_reduce')


@scatter.gradient("input")
def _scatter_input(grad: Value, dim: int, index: Value, params: Scattering) -> Value:
    _refuse_product(params)
    return grad if params.reduce else grad.scatter(dim, index, 0)


scatter_add.gradient("input")(unchanged)


@scatter.gradient("src")
@scatter_add.gradient("src")
def _scatter_src(grad: Value, index: Value, shapes: dict[str, Shape], params: Scattering) -> Value:
    _refuse_product(params)
    if not index.numel():
        return filled(grad, shapes["src"], 0)
    return _padded(grad.gather(params.dim, index), shapes["src"])


def _padded(used: Value, shape: Shape) -> Value:
    """The gradient for all of `src`, given that for the corner of it which the index covers."""
    if used.numel() == math.prod(shape):
        return used.reshape(shape)
    pairs = zip(reversed(used.shape or (1,)), reversed(shape), strict=True)
    amounts = [amount for size, whole in pairs for amount in (0, whole - size)]
    return used.reshape(used.shape or (1,)).pad(amounts)


@op(example=_REPEATED | {"reduce": "amax"})
def scatter_reduce(
    input: Operand,
    dim: Dim,
    index: Indices,
    src: Operand,
    reduce: Annotated[str, choice("sum", "prod", "mean", "amax", "amin")],
    include_self: Flag = True,
) -> Result:
    """As `scatter`, but all the elements that reach one place are reduced.

    Without `include_self`, the element of `input` counts only where nothing reaches. A mean of
    integers rounds down.
    """
    if reduce == "mean" and input.dtype == bool_:
        raise DTypeError("bools have no mean; cast with to_dtype")
    return _scattered(input, dim, index, src, reduce, include_self)


@scatter_reduce.gradient()
def _scatter_reduce_gradients(
    grad: Value, input: Value, index: Value, src: Value, out: Value, params: Scattering
) -> dict[str, Value]:
    dim, reduce, include_self = params
    if not index.numel():
        return {"input": grad, "src": filled(grad, src.shape, 0)}
    used = src.as_strided(index.shape, src.strides[: index.ndim] or (0,) * index.ndim)
    ones = repeated(grad, 1, float32, input.shape)
    # It is 1 where the element of `input` is among those that were reduced, else 0.
    counted = ones if include_self else ones.scatter(dim, index, 0)
    if reduce == "sum":
        for_input, for_src = grad, grad.gather(dim, index)
    elif reduce == "mean":
        for_input = grad / counted.scatter_add(dim, index, 1)
        for_src = for_input.gather(dim, index)
    elif reduce == "prod":
        factors = input.where(counted > 0, 1)
        zeros = (factors == 0).float().scatter_add(dim, index, (used == 0).float())
        nonzero = factors.where(factors != 0, 1), used.where(used != 0, 1)
        scaled = grad * nonzero[0].scatter_reduce(dim, index, nonzero[1], "prod")
        for_input = _factor_gradient(factors, scaled, zeros)
        for_src = _factor_gradient(used, scaled.gather(dim, index), zeros.gather(dim, index))
    else:
        is_input, is_src = (input == out) * counted, (used == out.gather(dim, index)).float()
        share = grad / is_input.scatter_add(dim, index, is_src)
        for_input, for_src = share * is_input, share.gather(dim, index) * is_src
    return {"input": for_input.where(counted > 0, 0), "src": _padded(for_src, src.shape)}


def _factor_gradient(factor: Value, scaled: Value, zeros: Value) -> Value:
    """`scaled` is the gradient times the factors that are not zero. `zeros` counts the others."""
    is_zero = factor == 0
    return (zeros > is_zero).where_cond(0, is_zero.where_cond(scaled, scaled / factor))


@composite(
    example={"input": [1, 1], "dim": 0, "index": [1, 0, 1], "source": [1, 2, 4], "reduce": "amax"},
)
def index_reduce(
    input: Value,
    dim: Dim,
    index: Annotated[Value, INDICES],
    source: Value,
    reduce: Annotated[str, choice("prod", "mean", "amax", "amin")],
    include_self: Flag = True,
) -> Value:
    """As `index_add`, but the slices that reach one place are reduced, as by `scatter_reduce`."""
    _, shape, at, *_ = index_select.rule(input._view, dim, index._view)
    if (source.shape or (1,)) != (shape or (1,)):
        raise ShapeError(f"source must be {list(shape)}; got {list(source.shape)}")
    places = index.reshape(index.numel(), *[1] * (len(shape) - at - 1)).expand(shape or (1,))
    return input.scatter_reduce(dim, places, source, reduce, include_self)


PRIMITIVES = scatter, scatter_, scatter_add, scatter_add_, scatter_reduce
