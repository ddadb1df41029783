"""The client's logic is written once, as generators that yield what to wait for.

Such a generator is a task, and what it yields is an effect. A driver performs each effect, blocking
or awaiting, and sends the result back in or throws the `Error` in.
On Ctrl-C or a cancellation it drops the generator, so no task may rely on cleaning up.
"""

from collections.abc import Callable, Generator
from typing import Any, NamedTuple, TypeAlias, TypeVar

from .._http.connection import Request

Value = TypeVar("Value")


class BlockingCall(NamedTuple):
    """A call that would stall an event loop, so the async driver runs it on a thread."""

    function: Callable[[], Any]


class Exclusive(NamedTuple):
    """A task to run under the session's lock, so that batches go one at a time."""

    task: "Task[Any]"


class StartRenewals:
    """Start renewing the session's lease in the background, unless that has begun."""


Effect = Request | BlockingCall | Exclusive | StartRenewals
Task: TypeAlias = Generator[Effect, Any, Value]
