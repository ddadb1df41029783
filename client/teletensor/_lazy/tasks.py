"""The client's logic is written once, as generators that yield what to wait for.

A driver carries each effect out, blocking or awaiting, and sends the result back in or throws the
`Error`. On Ctrl-C or a cancellation it drops the generator, so no task may rely on cleaning up.
"""

from collections.abc import Callable, Generator
from typing import Any, NamedTuple, TypeAlias, TypeVar

from .._http.connection import Request

Value = TypeVar("Value")


class BlockingCall(NamedTuple):
    """A call that would hold an event loop up."""

    function: Callable[[], Any]


class Exclusive(NamedTuple):
    """A task that runs while no other exclusive one does."""

    task: "Task[Any]"


class StartRenewals:
    """From now on, renew the session's lease in the background."""


Effect = Request | BlockingCall | Exclusive | StartRenewals
Task: TypeAlias = Generator[Effect, Any, Value]
