"""Checking a request for one op, which may leave out a size that depends on the data."""

import functools
from typing import Any

from teletensor.spec.composite import rule_of_composite
from teletensor.spec.counting import SizeNeededError, count_of
from teletensor.spec.graph import Graph, Node
from teletensor.spec.ops import Op
from teletensor.spec.value import Value

from .engine import Engine
from .job import Job
from .references import References
from .scheduling.context import RequestContext
from .scheduling.flow import Flow
from .stores.sessions import Session


def check_counted(
    engine: Engine,
    context: RequestContext,
    references: References,
    session: Session | None,
    op: Op,
    arguments: dict[str, Any],
    device: object,
) -> Flow[Node]:
    """`Engine.check`. If the op needs a size that was not given, a job counts it first."""

    # Without the quotes, each request would evaluate the annotations.
    def checked(called: Op, given: "dict[str, Any]") -> "Flow[Node]":
        check = functools.partial(engine.check, called, given, device, references.convert)
        return references.checked(context, check)

    try:
        return (yield from checked(op, arguments))
    except SizeNeededError as error:
        name = error.argument
    node = yield from checked(counter_for(op), arguments)
    (size,) = yield from engine.run(Job(Graph((), [node], node.results), session), context)
    assert size is not None
    return (yield from checked(op, arguments | {name: size.storage.item()}))


@functools.cache
def counter_for(op: Op) -> Op:
    """A composite of the op's arguments that gives its size. No request can name it."""

    @functools.wraps(op.rule)
    def count(**arguments: Any) -> Value:
        return count_of(op, arguments)

    count.__name__ = f"{op.name}'s count"
    counter: Op = Op(rule_of_composite(count, lambda: counter), op.example, op.dtypes, op.aliases)
    counter.decomposition = count
    return counter
