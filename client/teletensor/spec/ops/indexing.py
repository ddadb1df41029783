"""Selecting by index."""

from collections.abc import Sequence

from ..dtypes import INTEGERS, NAMES
from ..errors import DTypeError, IndexOutOfRangeError, ShapeError
from .declare import Result, op
from .kinds import Indices, Operand


@op(
    example={"ids": [2, 0], "table": [[0.0, 0.5], [1.0, 1.5], [2.0, 2.5]]},
    aliases={"input": "ids", "weight": "table"},
)
def embedding(ids: Indices, table: Operand) -> Result:
    """Look up one row of `table` for each id, giving `ids.shape + [hidden]`.

    `table` is `[vocab, hidden]`. Ids have any integer dtype and any rank, and lie in `[0, vocab)`.
    """
    if ids.dtype not in INTEGERS:
        raise DTypeError(f"ids must be integers; got {NAMES[ids.dtype]}")
    if table.ndim != 2:
        raise ShapeError(f"table must be [vocab, hidden]; got {list(table.shape)}")
    return Result(table.dtype, (*ids.shape, table.shape[1]))


def bad_id(value: int, position: Sequence[int], vocab: int) -> IndexOutOfRangeError:
    """The error that every backend raises for the first id outside the table."""
    return IndexOutOfRangeError(
        f"id {value} at position {list(position)} is outside the table's rows, [0, {vocab})"
    )
