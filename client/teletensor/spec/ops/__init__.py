"""Every op's declaration. Importing a family declares its ops."""

from . import clamp, conv, copy, indexing
from .declare import OPS, Call, Op, find_op

__all__ = ["OPS", "Call", "Op", "clamp", "conv", "copy", "find_op", "indexing"]
