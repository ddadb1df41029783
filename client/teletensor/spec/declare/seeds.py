"""A random op's `seed`. The op's result follows from its arguments alone, and this is one of them.

A number becomes a tensor as it is parsed. Rules and plans see no elements, so one of each serves
every seed.
"""

import os
from typing import Annotated, Any

import numpy as np

from ..dtypes import NAMES, int64
from ..errors import ArgumentError, DTypeError, ShapeError, shown
from ..layout import HostView, Layout, View
from ..numbers import parse_integer
from ..value import Value
from .kinds import Kind

_NUMBER = Layout((), ())


def seed_bits(value: object) -> int:
    """An int64 or a uint64, as a uint64."""
    number = parse_integer(value)
    if not -(2**63) <= number < 2**64:
        raise ArgumentError(f"a seed must fit 64 bits; got {shown(number)}")
    return number % 2**64


def seed_tensor(value: object) -> HostView:
    return View(int64, _NUMBER, np.array([seed_bits(value)], np.uint64).view(int64))


def fresh_seed() -> int:
    """One from the operating system, which a forked process does not repeat."""
    return int.from_bytes(os.urandom(8), "little", signed=True)


def check_seed(seed: View[Any]) -> None:
    if seed.dtype != int64:
        raise DTypeError(f"seed must be a number or an int64 tensor; got {NAMES[seed.dtype]}")
    if seed.layout.numel() != 1:
        raise ShapeError(f"seed must have one element; got shape {list(seed.shape)}")


SEED = Kind(
    "seed", seed_tensor, {"type": ["integer", "string"]}, takes_tensor=True, list_dtype=int64
)
Seed = Annotated[View[Any], SEED]
SeedValue = Annotated[Value, SEED]
