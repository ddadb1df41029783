"""Composites whose result's shape depends on the data, such as `nonzero`.

Each takes the size as an optional argument. With it the op is like any other, and can be a step of
a batch or of a graph. Without it the op raises `SizeNeededError`, which says how to count the size.
A blocking client then runs the op's parts, and reads the count on the way. The routes for one op
run the parts up to the count as a job of their own, and call again.
"""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from .declare.op import Op
from .errors import ArgumentError
from .value import Value

_can_read = ContextVar("can_read", default=False)


class SizeNeededError(ArgumentError):
    # The name under which the op takes its size.
    argument: str
    count: Callable[[], Value]


def size_or_count(size: int | None, count: Callable[[], Any], argument: str = "size") -> int:
    """The size that was given, or else what `count()` holds. Call it after the op's checks."""
    if size is not None:
        return size
    if _can_read.get():
        return int(count())
    error = SizeNeededError(
        f"the result's shape depends on the data, so give {argument}. It cannot be counted for you "
        "in a compiled function, in a batch, or on an async client outside client.ops"
    )
    error.argument, error.count = argument, count
    raise error


@contextlib.contextmanager
def reading_counts() -> Iterator[None]:
    """For running a composite's function on tensors whose values can be read."""
    token = _can_read.set(True)
    try:
        yield
    finally:
        _can_read.reset(token)


def count_of(op: Op, arguments: dict[str, Any]) -> Value:
    """The size that a call has left out. Its tensor arguments are `Value`s."""
    try:
        op.decomposed(arguments)
    except SizeNeededError as error:
        return error.count()
    raise AssertionError(f"{op.name} needs no size")
