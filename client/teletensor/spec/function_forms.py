"""Methods that are no op, and that PyTorch also has as functions, such as `transpose`."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .errors import ArgumentError

Method = TypeVar("Method", bound=Callable[..., Any])

FUNCTION_FORMS: set[str] = set()


def other_keywords(**names: str) -> Callable[[Method], Method]:
    """Let a method take further keywords, each for the parameter named, or with "*", its sizes."""

    def decorate(method: Method) -> Method:
        @functools.wraps(method)
        def renaming(*args: Any, **kwargs: Any) -> Any:
            if not kwargs:
                return method(*args)
            renamed = {names.get(name, name): value for name, value in kwargs.items()}
            if len(renamed) < len(kwargs):
                raise ArgumentError(f"{method.__name__}: two of {[*kwargs]} name one argument")
            sizes = [renamed.pop("*")] if "*" in renamed else []
            return method(*args, *sizes, **renamed)

        return cast(Method, renaming)

    return decorate


def also_function(method: Method) -> Method:
    """Export a method of `Tensor` as `tt.<name>` too. It may replace an op's own function."""
    FUNCTION_FORMS.add(method.__name__)
    return method
