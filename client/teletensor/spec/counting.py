"""Ops whose result's shape depends on the data, such as `nonzero`.

Each takes the size as an optional argument. With it the op is like any other, and can be a step of
a batch or of a graph. Without it the rule raises `SizeNeededError`. Whoever can wait for a value,
as a blocking client and the routes for one op can, then runs the op's counter and calls again.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from .composite import rule_of_composite
from .declare.kinds import Kind, count_schema, parse_count
from .declare.op import Op
from .errors import ArgumentError
from .value import Value

Count = TypeVar("Count", bound=Callable[..., Value])

Size = Annotated[int, Kind("integer", lambda value: parse_count(value, 0), count_schema(0))]

# For each such op, a composite of the same arguments that gives the size. No request can name it.
COUNTERS: dict[Op, Op] = {}


class SizeNeededError(ArgumentError):
    """`argument` is the name under which the op takes its size."""

    argument = "size"


def needed(size: int | None, argument: str = "size") -> int:
    """The size, if it was given. A rule asks for it after its other checks."""
    if size is not None:
        return size
    error = SizeNeededError(
        f"the result's shape depends on the data, so give {argument}. It cannot be counted for you "
        "in a compiled function, in a batch, or on an async client outside client.ops"
    )
    error.argument = argument
    raise error


def counts_for(*ops: Op) -> Callable[[Count], Count]:
    """Declare how to count these ops' size: a function of some of their arguments, by name.

    It is written as a composite is, and gives one integer.
    """

    def declare(function: Count) -> Count:
        COUNTERS.update({op: _counter(op, function) for op in ops})
        return function

    return declare


def _counter(op: Op, function: Callable[..., Value]) -> Op:
    needs = [op.parameters[name] for name in inspect.signature(function).parameters]

    @functools.wraps(op.rule)
    def count(**arguments: Any) -> Value:
        return function(*(arguments.get(each.name, each.default) for each in needs))

    count.__name__ = f"{op.name}'s count"
    counter: Op = Op(rule_of_composite(count, lambda: counter), op.example, op.dtypes, op.aliases)
    counter.decomposition = count
    return counter
