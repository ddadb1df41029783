"""Methods that are no op, and that PyTorch also has as functions, such as `transpose`."""

from collections.abc import Callable
from typing import Any, TypeVar

Method = TypeVar("Method", bound=Callable[..., Any])

FUNCTION_FORMS: set[str] = set()


def also_function(method: Method) -> Method:
    """Export a method of `Tensor` as `tt.<name>` too. It may replace an op's own function."""
    FUNCTION_FORMS.add(method.__name__)
    return method
