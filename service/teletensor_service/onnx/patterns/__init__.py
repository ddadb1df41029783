"""Finding layers that an exporter has spelled out, and calling our kernel for each.

A pattern is matched once, when shapes are not known yet. So it gives an instruction whose function
checks the shapes as it is traced, and computes the spelled-out form if they do not suit the kernel.
"""

from collections import Counter
from collections.abc import Mapping

from ..instructions import Block, If, TraceValue, read_names
from .attention import match_attention
from .gelu import match_gelu
from .layer_norm import match_layer_norm, match_norm_affine
from .linear import match_linear
from .log_softmax import match_log_softmax
from .producers import Producers

# By the operator of a pattern's last instruction.
_MATCHERS = {
    "Add": (match_linear, match_norm_affine),
    "Div": (match_layer_norm, match_gelu),
    "MatMul": (match_attention,),
    "Mul": (match_gelu, match_norm_affine),
    "Sub": (match_log_softmax,),
}


def fuse_patterns(block: Block, constants: Mapping[str, TraceValue]) -> Block:
    """It replaces each pattern's last instruction, and leaves the others as dead code."""
    return _fused(block, Producers(constants, Counter(read_names(block))))


def _fused(block: Block, producers: Producers) -> Block:
    fused: Block = []
    for each in block:
        if isinstance(each, If):
            then, otherwise = (_fused(branch, producers.for_branch()) for branch in each.branches)
            fused.append(each._replace(branches=(then, otherwise)))
            continue
        producers.add(each)
        matches = (match(producers, each) for match in _MATCHERS.get(each.operator.name, ()))
        fused.append(instruction := next(filter(None, matches), each))
        producers.add(instruction)
    return fused
