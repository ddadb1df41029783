"""The table of ops by name, and the decorator that adds one to it."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from ..dtypes import ALL, DType
from ..errors import NotFoundError, unknown
from .kinds import kind_of
from .list_op import ListOp
from .meta import Result
from .op import Op

OPS: dict[str, Op] = {}


def op(
    *,
    example: dict[str, Any],
    dtypes: tuple[DType, ...] = ALL,
    aliases: Mapping[str, str] | None = None,
    results: tuple[str, ...] = (),
    several_if: tuple[str, ...] = (),
    internal: bool = False,
) -> Callable[[Callable[..., Result]], Op]:
    """Declare a primitive op, for which each backend has a kernel.

    `example` is a request body that runs as it stands. `dtypes` are those of the first data
    operand, or of a creation op's result. `aliases` maps further names to those of parameters.
    `results` names the results, if there are several. If a call has several only with certain
    arguments, `several_if` names those, for the reference and the type stubs. The rule decides, by
    the `others` that it gives.

    An `internal` op is only a part of composites. Its name gets a leading underscore, and it is
    neither listed nor exported. The server runs it all the same, since a client that needs a
    composite's gradient sends the parts.
    """

    def declare(rule: Callable[..., Result]) -> Op:
        parameters = inspect.signature(rule).parameters.values()
        make = ListOp if any(kind_of(each.annotation).is_many for each in parameters) else Op
        declared = make(rule, example, dtypes, aliases, results, several_if, internal)
        OPS[declared.name] = declared
        return declared

    return declare


def find_op(name: str) -> Op:
    try:
        return OPS[name]
    except KeyError:
        public = [each.name for each in OPS.values() if not each.is_internal]
        raise NotFoundError(unknown("op", name, public), "unknown_op") from None
