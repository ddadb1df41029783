"""Every op's declaration. Importing a family declares its ops."""

from . import assemble, clamp, conv, copy, elementwise, indexing, matmul, normalize, reduce
from .declare import OPS, Call, Op, find_op
from .meta import CallMeta

__all__ = [
    "OPS",
    "Call",
    "CallMeta",
    "Op",
    "assemble",
    "clamp",
    "conv",
    "copy",
    "elementwise",
    "find_op",
    "indexing",
    "matmul",
    "normalize",
    "reduce",
]
