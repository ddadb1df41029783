"""Every op's declaration, in a file for each family. Importing a family declares its ops."""

from ..declare.formulas import Elementwise
from ..declare.meta import CallMeta, Result
from ..declare.op import OPS, Call, Op, find_op
from . import (
    assemble,
    attention,
    clamp,
    conv,
    copy,
    dropout,
    einsum,
    elementwise,
    extremes,
    indexing,
    losses,
    masks,
    matmul,
    normalize,
    norms,
    order,
    products,
    random,
    rearrange,
    reduce,
    scatter,
    sequences,
)

ELEMENTWISE = tuple(each for each in OPS.values() if isinstance(each, Elementwise))

__all__ = [
    "ELEMENTWISE",
    "OPS",
    "Call",
    "CallMeta",
    "Op",
    "Result",
    "assemble",
    "attention",
    "clamp",
    "conv",
    "copy",
    "dropout",
    "einsum",
    "elementwise",
    "extremes",
    "find_op",
    "indexing",
    "losses",
    "masks",
    "matmul",
    "normalize",
    "norms",
    "order",
    "products",
    "random",
    "rearrange",
    "reduce",
    "scatter",
    "sequences",
]
