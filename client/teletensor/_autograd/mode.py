"""Whether ops record gradients, in this thread or task."""

import contextvars
import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, Self, TypeVar, cast

from ..spec.errors import ArgumentError

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")

is_enabled = contextvars.ContextVar("teletensor_gradients", default=True)
# What each enclosing block will restore, as nested pairs.
_outer = contextvars.ContextVar[Any]("teletensor_outer_gradients", default=None)


def is_deferred(function: object) -> bool:
    """Whether a call returns before the function's body has run."""
    checks = inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction
    return any(check(function) for check in checks)


def is_grad_enabled() -> bool:
    return is_enabled.get()


class _GradMode:
    """Sets whether gradients are recorded in this thread or task, as a block or a decorator."""

    # None leaves the mode as it is.
    _mode: bool | None

    def __new__(cls, function: Any = None, /, **options: Any) -> Self:
        """As a decorator it needs no parentheses."""
        return cast(Self, cls()(function)) if callable(function) else super().__new__(cls)

    def __enter__(self) -> None:
        _outer.set((is_enabled.get(), _outer.get()))
        is_enabled.set(is_enabled.get() if self._mode is None else self._mode)

    def __exit__(self, *exception: object) -> None:
        was_enabled, further_out = _outer.get()
        is_enabled.set(was_enabled)
        _outer.set(further_out)

    def __call__(self, function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
        if is_deferred(function):
            raise ArgumentError(
                f"@{type(self).__name__}() would end before a generator or a coroutine starts; "
                f"use `with tt.{type(self).__name__}():` inside it"
            )

        @functools.wraps(function)
        def in_mode(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Returned:
            with self:
                return function(*args, **kwargs)

        return in_mode


class no_grad(_GradMode):
    """Record no gradients in this thread or task: `with tt.no_grad():`, or `@tt.no_grad()`."""

    _mode = False


class enable_grad(_GradMode):
    """Record gradients again, inside `no_grad`."""

    _mode = True


class inference_mode(_GradMode):
    """As `no_grad`, unless `mode` is false."""

    def __init__(self, mode: bool = True) -> None:
        self._mode = False if mode else None


class set_grad_enabled:
    """Set the mode at once. As a `with` block, it restores the earlier one at its end."""

    def __init__(self, mode: bool) -> None:
        self._before = is_enabled.get()
        is_enabled.set(bool(mode))

    def __enter__(self) -> None:
        """The mode has been set already."""

    def __exit__(self, *exception: object) -> None:
        is_enabled.set(self._before)
