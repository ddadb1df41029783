"""A graph's structure, before any operator is looked at: its names, its size and its order."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Sequence

import onnx

from teletensor.spec.errors import TooLargeError, shown

from .refusals import describe, invalid, quoted

# How deep subgraphs and function calls may lie within each other. Protobuf itself stops at 100
# levels of messages, of which each subgraph takes three.
MOST_NESTING = 24

# A function's domain, name and overload.
FunctionKey = tuple[str, str, str]


def function_key(node: onnx.NodeProto) -> FunctionKey:
    return node.domain, node.op_type, node.overload


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    return (attribute.g for attribute in node.attribute if attribute.HasField("g"))


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """Also those in subgraphs."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def initializer_names(graph: onnx.GraphProto) -> list[str]:
    dense = [tensor.name for tensor in graph.initializer]
    return dense + [tensor.values.name for tensor in graph.sparse_initializer]


def too_deep() -> TooLargeError:
    return TooLargeError(
        f"the model nests subgraphs or functions more than {MOST_NESTING} deep, which is the limit"
    )


def too_many_nodes(most_nodes: int) -> TooLargeError:
    return TooLargeError(
        f"with its functions inlined, the model has more than {most_nodes} nodes, "
        "which is the limit"
    )


def check_text(*names: object) -> None:
    """Protobuf gives bytes in place of a string that is not UTF-8."""
    for name in names:
        if not isinstance(name, str):
            raise invalid(f"the name {shown(name)} is not valid UTF-8")


class Survey:
    """Checks names, nesting and the number of nodes. It visits each function only once, so a
    model that would blow up when inlined is refused at no cost."""

    def __init__(self, functions: dict[FunctionKey, onnx.FunctionProto], most_nodes: int) -> None:
        self._functions, self._most_nodes = functions, most_nodes
        # A function's nodes after inlining. None marks one that is being visited.
        self._sizes: dict[FunctionKey, int | None] = {}

    def count_graph(self, graph: onnx.GraphProto, depth: int = 0) -> int:
        check_text(*(value.name for value in (*graph.input, *graph.output)))
        check_text(*initializer_names(graph))
        return self._count_nodes(graph.node, depth)

    def _count_nodes(self, nodes: Iterable[onnx.NodeProto], depth: int) -> int:
        if depth > MOST_NESTING:
            raise too_deep()
        count = 0
        for node in nodes:
            key = function_key(node)
            check_text(*key, node.name, *node.input, *node.output)
            for attribute in node.attribute:
                check_text(attribute.name, attribute.ref_attr_name)
            count += 1 + sum(self.count_graph(graph, depth + 1) for graph in subgraphs(node))
            if key in self._functions:
                count += self._count_function(key, depth + 1)
            if count > self._most_nodes:
                raise too_many_nodes(self._most_nodes)
        return count

    def _count_function(self, key: FunctionKey, depth: int) -> int:
        function = self._functions[key]
        if key not in self._sizes:
            check_text(*function.input, *function.output)
            self._sizes[key] = None
            self._sizes[key] = self._count_nodes(function.node, depth)
        size = self._sizes[key]
        if size is None:
            raise invalid(f"the function {quoted(function.name)} is recursive")
        return size


def needed_in_order(
    nodes: Sequence[onnx.NodeProto],
    given: Collection[str],
    outer: Container[str],
    outputs: Iterable[str],
) -> tuple[list[onnx.NodeProto], set[str]]:
    """The nodes that `outputs` need, each after those that it reads, and all the names read.

    `given` are the graph's inputs and initializers, and `outer` the names of enclosing graphs.
    """
    nodes = list(nodes)
    producers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in producers or name in given:
                raise invalid(f"{quoted(name)} is defined twice")
            producers[name] = index
    reads = [_reads(node) for node in nodes]
    for node, names in zip(nodes, reads, strict=True):
        for name in names:
            if name not in producers and name not in given and name not in outer:
                raise invalid(f"{describe(node)} reads {quoted(name)}, which is not defined")
    needed = set(outputs)
    for name in sorted(needed):
        if name not in producers and name not in given and name not in outer:
            raise invalid(f"the output {quoted(name)} is not defined")
    sources = [{producers[name] for name in names if name in producers} for names in reads]
    kept = []
    for index in reversed(_topological_order(nodes, sources)):
        if not needed.isdisjoint(nodes[index].output):
            needed.update(reads[index])
            kept.append(nodes[index])
    return kept[::-1], needed


def _reads(node: onnx.NodeProto) -> list[str]:
    """The node's inputs, and the names that its subgraphs take from outside."""
    names = [name for name in node.input if name]
    for graph in subgraphs(node):
        own = {value.name for value in graph.input}.union(initializer_names(graph))
        own.update(name for inner in graph.node for name in inner.output)
        read = [name for inner in graph.node for name in _reads(inner)]
        read += [value.name for value in graph.output]
        names += [name for name in read if name not in own]
    return list(dict.fromkeys(names))


def _topological_order(nodes: list[onnx.NodeProto], sources: list[set[int]]) -> list[int]:
    """It keeps the file's order where it can, since the peak of memory depends on the order."""
    readers = defaultdict(list)
    for index, each in enumerate(sources):
        for source in each:
            readers[source].append(index)
    waits = [len(each) for each in sources]
    ready = [index for index, count in enumerate(waits) if count == 0]
    order = []
    while ready:
        order.append(heapq.heappop(ready))
        for reader in readers[order[-1]]:
            waits[reader] -= 1
            if waits[reader] == 0:
                heapq.heappush(ready, reader)
    if len(order) == len(nodes):
        return order
    # Each node that is left waits for another such node, so following them leads into a cycle.
    index, seen = waits.index(max(waits)), set()
    while index not in seen:
        seen.add(index)
        index = next(source for source in sources[index] if waits[source])
    raise invalid(f"its graph has a cycle, through {describe(nodes[index])}")
