"""Rewrites of the converted nodes that are done once, at the push."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from teletensor.spec.dtypes import Array, float64, is_float

from ..model import Branch, OnnxNode
from .values import Values


def all_nodes(nodes: Iterable[OnnxNode]) -> Iterator[OnnxNode]:
    """Also those in branches."""
    for node in nodes:
        yield node
        for branch in node.branches:
            yield from all_nodes(branch.nodes)


def count_reads(graph: Branch) -> Counter[str]:
    """How often each value is read, by a node or as an output."""
    reads = Counter(graph.outputs)
    for node in all_nodes(graph.nodes):
        reads.update(node.inputs)
        reads.update(name for branch in node.branches for name in branch.outputs)
    return reads


def without_unneeded(graph: Branch, needed: set[str]) -> Branch:
    """Drop the nodes that no output needs. `needed` gains the values that the rest read."""
    needed.update(graph.outputs)
    kept = []
    for node in reversed(graph.nodes):
        if any(name in needed for name in node.outputs if name):
            needed.update(node.inputs)
            branches = tuple(without_unneeded(branch, needed) for branch in node.branches)
            kept.append(node._replace(branches=branches))
    return Branch(kept[::-1], graph.outputs)


def renamed(graph: Branch, names: Mapping[str, str]) -> Branch:
    def rename(old: Sequence[str]) -> tuple[str, ...]:
        return tuple(names.get(name, name) for name in old)

    nodes = [
        node._replace(
            inputs=rename(node.inputs),
            outputs=rename(node.outputs),
            branches=tuple(renamed(branch, names) for branch in node.branches),
        )
        for node in graph.nodes
    ]
    return Branch(nodes, rename(graph.outputs))


def fold_batch_norms(graph: Branch, values: Values, reads: Counter[str]) -> Branch:
    """Fold each batch norm into the convolution before it, if nothing else reads that."""
    nodes: list[OnnxNode] = []
    # The place in `nodes` of each convolution, by its output.
    convolutions: dict[str, int] = {}
    for node in graph.nodes:
        if node.op_type == "BatchNormalization" and reads[node.inputs[0]] == 1:
            place = convolutions.get(node.inputs[0])
            if place is not None and (folded := _folded(nodes[place], node, values)):
                nodes[place] = folded
                continue
        if node.op_type in ("Conv", "ConvTranspose"):
            convolutions[node.outputs[0]] = len(nodes)
        branches = tuple(fold_batch_norms(branch, values, reads) for branch in node.branches)
        nodes.append(node._replace(branches=branches))
    return Branch(nodes, graph.outputs)


def _folded(conv: OnnxNode, norm: OnnxNode, values: Values) -> OnnxNode | None:
    names = (*conv.inputs[1:], *norm.inputs[1:])
    is_training = norm.attributes.get("training_mode") or len(norm.outputs) > 1
    if is_training or not all(name in values.constants for name in names):
        return None
    weight, *vectors = (values.constants[name] for name in names)
    groups = conv.attributes.get("group", 1)
    if not is_float(weight.dtype) or weight.ndim < 3 or weight.size == 0:
        return None
    if groups < 1 or len(weight) % groups:
        return None
    channels = len(weight) if conv.op_type == "Conv" else weight.shape[1] * groups
    if any(vector.shape != (channels,) for vector in vectors):
        return None
    *bias, scale, shift, mean, variance = (vector.astype(float64) for vector in vectors)
    with np.errstate(all="ignore"):
        factor = scale / np.sqrt(variance + norm.attributes.get("epsilon", 1e-5))
        new_bias = (((bias[0] if bias else 0) - mean) * factor + shift).astype(weight.dtype)
        new_weight = _scaled(weight, factor, groups, conv.op_type == "ConvTranspose")
    # In half precision a product may overflow, where the two nodes apart would not.
    if not (np.isfinite(new_weight).all() and np.isfinite(new_bias).all()):
        return None
    inputs = conv.inputs[0], values.new_name(names[0]), values.new_name(norm.inputs[2])
    values.constants.update({inputs[1]: new_weight, inputs[2]: new_bias})
    return conv._replace(inputs=inputs, outputs=norm.outputs)


def _scaled(weight: Array, factor: Array, groups: int, is_transposed: bool) -> Array:
    """The weight, with each output channel multiplied by its factor."""
    grouped = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)
    factor = factor.reshape((groups, 1, -1, 1) if is_transposed else (groups, -1, 1, 1))
    return (grouped * factor).astype(weight.dtype).reshape(weight.shape)
