"""Matrix products, and attention."""

import itertools
import math
from typing import NamedTuple

from ..dtypes import FLOATS, NAMES, NUMBERS, bool_, float32
from ..errors import ArgumentError, DTypeError, ShapeError
from ..layout import Layout, Shape, broadcast_shapes
from .declare import op
from .kinds import Condition, Flag, Operand, Scalar, check_same_dtype
from .meta import Result

_SQUARE = [[1.0, 2.0], [3.0, 4.0]]


def as_matrices(left: Layout, right: Layout) -> tuple[Layout, Layout]:
    """matmul's operands as `[*batch, m, k]` and `[*batch, k, n]`. The result is `[*batch, m, n]`.

    Where all samples share `right`, and the rows of `left` lie evenly, they form one tall matrix.
    """
    if len(left.shape) == 1:
        left = Layout((1, *left.shape), (0, *left.strides), left.offset)
    if len(right.shape) == 1:
        right = Layout((*right.shape, 1), (*right.strides, 0), right.offset)
    batch = broadcast_shapes(input=left.shape[:-2], other=right.shape[:-2])
    left, right = (each.broadcast_to((*batch, *each.shape[-2:])) for each in (left, right))
    rows = [dim for dim in zip(left.shape[:-1], left.strides, strict=False) if dim[0] != 1]
    lie_evenly = all(a[1] == b[0] * b[1] for a, b in itertools.pairwise(rows))
    if lie_evenly and all(
        n == 1 or step == 0 for n, step in zip(batch, right.strides, strict=False)
    ):
        tall = math.prod(left.shape[:-1]), left.shape[-1]
        left = Layout(tall, (rows[-1][1] if rows else 0, left.strides[-1]), left.offset)
        right = Layout(right.shape[-2:], right.strides[-2:], right.offset)
    return left, right


@op(example={"input": _SQUARE, "other": [1, 10]}, dtypes=NUMBERS)
def matmul(input: Operand, other: Operand) -> Result:
    """The matrix product over the last two dimensions. The others broadcast.

    A vector counts as one row on the left and one column on the right, and that dimension is left
    out of the result. Both share one dtype; integers wrap.
    """
    check_same_dtype(input=input, other=other)
    got = f"got input {list(input.shape)}, other {list(other.shape)}"
    if not input.ndim or not other.ndim:
        raise ShapeError(f"both need at least one dimension; {got}")
    depth, other_depth = input.shape[-1], other.shape[-min(other.ndim, 2)]
    if depth != other_depth:
        raise ShapeError(f"rows of {depth} cannot meet columns of {other_depth}; {got}")
    batch = broadcast_shapes(input=input.shape[:-2], other=other.shape[:-2])
    columns = other.shape[-1:] if other.ndim > 1 else ()
    shape = (*batch, *input.shape[-2:-1], *columns)
    return Result(input.dtype, shape, depth=max(depth, 1), is_summed=True)


@op(example={"input": [1, 10], "weight": _SQUARE, "bias": [0.5, 0.5]}, dtypes=NUMBERS)
def linear(input: Operand, weight: Operand, bias: Operand | None = None) -> Result:
    """`input @ weight.T + bias`.

    `input` is `[..., in]`, `weight` is `[out, in]` or `[in]`, and `bias` is `[out]` or one element.
    """
    check_same_dtype(input=input, weight=weight, bias=bias)
    if not input.ndim or weight.ndim not in (1, 2) or input.shape[-1] != weight.shape[-1]:
        raise ShapeError(
            "input must be [..., in] and weight [out, in]; "
            f"got input {list(input.shape)}, weight {list(weight.shape)}"
        )
    columns = weight.shape[:-1]
    if bias is not None and bias.shape not in ((), columns, (1,) * len(columns)):
        raise ShapeError(f"bias must be {list(columns)}; got {list(bias.shape)}")
    shape = (*input.shape[:-1], *columns)
    return Result(input.dtype, shape, depth=max(input.shape[-1], 1), is_summed=True)


class Attention(NamedTuple):
    """The result is `[*batch, queries, value_width]`."""

    # With shared heads, the last two are the key's heads, and the query's heads for each of those.
    batch: Shape
    shares_heads: bool
    queries: int
    keys: int
    width: int
    value_width: int
    scale: float
    is_causal: bool

    def per_query(self, layout: Layout, columns: int) -> Layout:
        """The query's or the mask's layout, as `[*batch, queries, columns]`."""
        if not self.shares_heads:
            return layout.broadcast_to((*self.batch, self.queries, columns))
        *outer, key_heads, group = self.batch
        _, (*steps, head, row, column), offset = layout.broadcast_to(
            (*outer, key_heads * group, self.queries, columns)
        )
        strides = (*steps, head * group, head, row, column)
        return Layout((*self.batch, self.queries, columns), strides, offset)

    def per_key(self, layout: Layout) -> Layout:
        """The key's or the value's layout, as `[*batch, keys, width]`."""
        shape, strides, offset = layout
        if self.shares_heads:
            layout = Layout(
                (*shape[:-2], 1, *shape[-2:]), (*strides[:-2], 0, *strides[-2:]), offset
            )
        return layout.broadcast_to((*self.batch, *shape[-2:]))


@op(example={"query": _SQUARE, "key": _SQUARE, "value": _SQUARE, "is_causal": True}, dtypes=FLOATS)
def scaled_dot_product_attention(
    query: Operand,
    key: Operand,
    value: Operand,
    attn_mask: Condition | None = None,
    dropout_p: Scalar = 0.0,
    is_causal: Flag = False,
    scale: Scalar | None = None,
    enable_gqa: Flag = False,
) -> Result:
    """`softmax(query @ key.mT * scale + attn_mask) @ value`, without holding all the scores.

    `query` is `[..., L, E]`, `key` is `[..., S, E]` and `value` is `[..., S, Ev]`. `scale` is
    `1 / sqrt(E)` by default. `attn_mask` broadcasts to `[..., L, S]`: a bool one is true where a
    query may attend, and a float one is added. With `is_causal`, query i sees keys 0 to i. A query
    that sees no key gives zeros. With `enable_gqa`, neighbouring heads of `query`, which are its
    dimension -3, share a head of `key` and `value`. `dropout_p` must be 0.
    """
    check_same_dtype(query=query, key=key, value=value)
    if dropout_p != 0:
        raise ArgumentError(f"dropout_p must be 0, as nothing here is random; got {dropout_p}")
    got = f"got query {list(query.shape)}, key {list(key.shape)}, value {list(value.shape)}"
    if min(query.ndim, key.ndim, value.ndim) < 2 + enable_gqa:
        raise ShapeError(f"each needs at least {2 + enable_gqa} dimensions; {got}")
    (queries, width), (keys, value_width) = query.shape[-2:], value.shape[-2:]
    if key.shape[-2:] != (keys, width):
        raise ShapeError(f"key must be [..., {keys}, {width}], to suit query and value; {got}")
    lead = 2 + enable_gqa
    shapes = {"query": query.shape, "key": key.shape, "value": value.shape}
    outer = batch = broadcast_shapes(**{name: each[:-lead] for name, each in shapes.items()})
    if enable_gqa:
        heads, key_heads = query.shape[-3], key.shape[-3]
        if not key_heads or heads % key_heads or value.shape[-3] != key_heads:
            raise ShapeError(f"key and value need equal heads, which divide the query's; {got}")
        outer, batch = (*outer, heads), (*outer, key_heads, heads // key_heads)
    if attn_mask is not None:
        _check_mask(attn_mask, query, (*outer, queries, keys), is_causal)
    if scale is not None and not abs(scale) < 1e38:
        raise ArgumentError(f"scale must be finite in float32; got {scale}")
    factor = max(width, 1) ** -0.5 if scale is None else float(scale)
    attention = Attention(batch, enable_gqa, queries, keys, width, value_width, factor, is_causal)
    depth = keys * (width + value_width + 16) // max(value_width, 1) + 1
    return Result(query.dtype, (*outer, queries, value_width), attention, depth, is_summed=True)


def _check_mask(mask: Operand, query: Operand, scores: Shape, is_causal: bool) -> None:
    if is_causal:
        raise ArgumentError("give either attn_mask or is_causal")
    if mask.dtype not in (bool_, float32, query.dtype):
        raise DTypeError(
            f"attn_mask must be bool, float32 or the query's dtype; got {NAMES[mask.dtype]}"
        )
    if broadcast_shapes(attn_mask=mask.shape, scores=scores) != scores:
        raise ShapeError(f"attn_mask {list(mask.shape)} does not broadcast to {list(scores)}")
