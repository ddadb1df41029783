"""Whether ops record gradients, in this thread or task."""

import contextvars
import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from ..spec.errors import ArgumentError

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")

is_enabled = contextvars.ContextVar("teletensor_gradients", default=True)
# What each enclosing `no_grad` will restore, as nested pairs.
_outer = contextvars.ContextVar[Any]("teletensor_outer_gradients", default=None)


def is_deferred(function: object) -> bool:
    """Whether a call returns before the function's body has run."""
    checks = inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction
    return any(check(function) for check in checks)


class no_grad:
    """Record no gradients in this thread or task: `with tt.no_grad():`, or `@tt.no_grad()`."""

    def __enter__(self) -> None:
        _outer.set((is_enabled.get(), _outer.get()))
        is_enabled.set(False)

    def __exit__(self, *exception: object) -> None:
        was_enabled, further_out = _outer.get()
        is_enabled.set(was_enabled)
        _outer.set(further_out)

    def __call__(self, function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
        if is_deferred(function):
            raise ArgumentError(
                "@no_grad() would end before a generator or a coroutine starts; "
                "use `with tt.no_grad():` inside it"
            )

        @functools.wraps(function)
        def unrecorded(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Returned:
            with self:
                return function(*args, **kwargs)

        return unrecorded
