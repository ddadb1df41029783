"""Helpers for an operator's `on_host` function, which does shape arithmetic in NumPy.

Such a function gives exactly what the device would. Where it cannot be sure to, it gives None.
The tracer turns off NumPy's warnings about overflow and division.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from teletensor.spec.dtypes import Array

from .values import MOST_HOST_ELEMENTS

HostFunction = Callable[..., Array | None]


def if_small(result: Any) -> Array | None:
    """Small operands may broadcast to a large result, which the host must not keep."""
    array = np.asarray(result)
    return array if array.size <= MOST_HOST_ELEMENTS else None


def via_numpy(function: Callable[..., Any], kinds: str = "iuf") -> HostFunction:
    """For a function of one or two operands of one dtype, whose `kind` is among these."""

    def on_host(first: Array, *others: Array) -> Array | None:
        dtype = first.dtype
        if dtype.kind not in kinds or len(others) > 1 or (others and others[0].dtype != dtype):
            return None
        return if_small(function(first, *others))

    return on_host
