"""Ops that find or repeat elements, so that the data decides their shape. See `counting.py`."""

from typing import Annotated

from ..composite import composite
from ..counting import size_or_count
from ..declare.kinds import INDICES, Dim, Kind, Operand, Size, count_schema, parse_count
from ..declare.meta import Result
from ..declare.registry import op
from ..dtypes import INTEGERS, NAMES, bool_, float32, float64, int64
from ..errors import ArgumentError, DTypeError, ShapeError
from ..gradients import repeated
from ..layout import broadcast_shapes, dimension
from ..value import Value
from .masks import Mask, check_mask

Integers = Annotated[Value, INDICES]
Repeats = Annotated[
    Value | int,
    Kind("number or tensor", lambda value: parse_count(value, 0), count_schema(0), True, int64),
]

_EXAMPLE = {"input": [[0, 5], [7, 0]], "size": 2}


def _check_integers(name: str, tensor: Value) -> None:
    if tensor.dtype not in INTEGERS:
        raise DTypeError(f"{name} must be integers; got {NAMES[tensor.dtype]}")


@op(example=_EXAMPLE | {"size": 3})
def nonzero_static(input: Operand, size: Size, fill_value: Dim = -1) -> Result:
    """The first `size` rows of `nonzero`, with rows of `fill_value` for any that are missing."""
    return Result(int64, (size, input.ndim), fill_value)


def _nonzero(input: Value, size: int | None, fill_value: int = -1) -> Value:
    mask = input.to_dtype(bool_)
    return mask.nonzero_static(size_or_count(size, mask.sum), fill_value)


@composite(example=_EXAMPLE)
def nonzero(input: Value, size: Size | None = None) -> Value:
    """A row of coordinates for each element that is not zero, in row-major order.

    With `size` it is `nonzero_static`. The method also takes `as_tuple`, and gives the columns.
    """
    return _nonzero(input, size)


@composite(example=_EXAMPLE)
def argwhere(input: Value, size: Size | None = None) -> Value:
    """The same as `nonzero`."""
    return _nonzero(input, size)


@composite(example={"input": [1, 2, 3], "mask": [True, False, True], "size": 2})
def masked_select(input: Value, mask: Mask, size: Size | None = None) -> Value:
    """A vector of the elements of `input` where the bool `mask` is true. The two broadcast.

    With `size` it is cut to that length, or padded with the first element of `input`.
    """
    check_mask(mask)
    shape = broadcast_shapes(input=input.shape, mask=mask.shape)
    places = _nonzero(mask.expand(shape).flatten(), size, 0)
    return input.expand(shape).flatten().index_select(0, places[:, 0])


@composite(example={"input": [2, 0], "num_classes": 3}, dtypes=INTEGERS)
def one_hot(input: Integers, num_classes: Dim = -1) -> Value:
    """For each class in `input`, an int64 row of `num_classes` zeros with a 1 at that class.

    With -1, the greatest class is the last.
    """
    _check_integers("input", input)
    if num_classes < 1 and (num_classes != -1 or not input.numel()):
        raise ArgumentError(
            f"num_classes must be at least 1, or -1 if input is not empty; got {num_classes}"
        )
    given = None if num_classes == -1 else num_classes
    classes = size_or_count(given, lambda: _count_classes(input, 0), "num_classes")
    return repeated(input, 0, int64, (*input.shape, classes)).scatter(-1, input.unsqueeze(-1), 1)


def _count_classes(input: Value, least: int) -> Value:
    """Where there is a class it is at least 1, so that a negative one is refused as an index."""
    if not input.numel():
        return repeated(input, least, int64)
    return (input.amax().to_dtype(int64) + 1).clamp(max(least, 1))


@composite(example={"input": [1, 3, 1], "size": 4})
def bincount(
    input: Integers, weights: Value | None = None, minlength: Size = 0, size: Size | None = None
) -> Value:
    """How often each integer from 0 occurs in the vector `input`, or the sum of its `weights`.

    There are at least `minlength` bins. With `size` there are that many, and they must suffice.
    Weights give float64, unless they are float32.
    """
    _check_integers("input", input)
    if input.ndim != 1 or (weights is not None and weights.shape != input.shape):
        got = " and ".join(str(list(each.shape)) for each in (input, weights) if each is not None)
        raise ShapeError(f"input and any weights must be vectors of one length; got {got}")
    if weights is None or not input.numel():
        terms = repeated(input, 1, int64, input.shape)
    else:
        terms = weights if weights.dtype == float32 else weights.to_dtype(float64)
    bins = size_or_count(size, lambda: _count_classes(input, minlength))
    return repeated(input, 0, terms.dtype, (bins,)).index_add(0, input, terms)


@composite(example={"input": [7, 8], "repeats": [1, 2], "output_size": 3})
def repeat_interleave(
    input: Value,
    repeats: Repeats | None = None,
    dim: Dim | None = None,
    output_size: Dim | None = None,
) -> Value:
    """Each slice of `input` along `dim`, `repeats` times in a row. No `dim` flattens it first.

    `repeats` is a number, or a vector with one for each slice, and then `output_size` is their sum.
    With no `repeats`, `input` holds them, and what is repeated is 0, 1, 2 and so on.
    """
    if repeats is None:
        input, repeats = repeated(input, 1, int64, (input.numel(),)).cumsum(0) - 1, input
    input, at = _along(input, dim)
    before, size, after = input.shape[:at], input.shape[at], input.shape[at + 1 :]
    if isinstance(repeats, Value):
        return input.index_select(at, _repeated_indices(repeats, size, output_size))
    if output_size not in (None, size * repeats):
        raise ShapeError(f"output_size must be {size * repeats}; got {output_size}")
    spread = input.unsqueeze(at + 1).expand(*before, size, repeats, *after)
    return spread.clone().view(*before, size * repeats, *after)


def _along(input: Value, dim: int | None) -> tuple[Value, int]:
    if dim is None:
        return input.flatten(), 0
    return input if input.ndim else input[None], dimension(input.shape, dim)


def _repeated_indices(repeats: Value, size: int, output_size: int | None) -> Value:
    """A wrong `output_size` or a negative repeat gives an index that is out of range."""
    _check_integers("repeats", repeats)
    if repeats.shape not in ((), (1,), (size,)):
        raise ShapeError(f"repeats must hold 1 number or {size}; got {list(repeats.shape)}")
    counts = repeats.to_dtype(int64).expand(size)
    total = size_or_count(output_size, lambda: _count_repeats(counts), "output_size")
    if total < 0:
        raise ArgumentError(f"neither repeats nor output_size may be negative; got {total}")
    ends = (counts < 0).where_cond(counts, counts.cumsum(0))
    return repeated(repeats, 0, int64, (total + 1,)).scatter_add(0, ends, 1)[:total].cumsum(0)


def _count_repeats(counts: Value) -> Value:
    """A negative repeat stands in for the sum, so that the op refuses it by its value."""
    if not counts.numel():
        return counts.sum()
    least = counts.amin()
    return least.where(least < 0, counts.sum())
