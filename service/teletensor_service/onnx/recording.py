"""Recording the ops that a model's operators call, and making a graph of them."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from teletensor.spec.composite import Traced, recording
from teletensor.spec.errors import TooLargeError
from teletensor.spec.graph import Graph, Node, Placeholder
from teletensor.spec.layout import Layout, View
from teletensor.spec.value import Value


@dataclass(eq=False, slots=True)
class Argument(Placeholder):
    """The storage of a value that exists before the graph runs."""

    name: str = ""


def argument(name: str, like: View[Any]) -> Value:
    return Traced(View(like.dtype, like.layout, Argument(like.layout.span()[1], name=name)))


class _BoundedNodes(list[Node]):
    """One operator, such as an LSTM over a long input, can record any number of nodes."""

    most: int

    def append(self, node: Node) -> None:
        if len(self) >= self.most:
            raise TooLargeError(
                "the call has more ops than the limit allows (max_model_nodes); "
                "the server's flag --max-model-nodes sets it"
            )
        super().append(node)


@contextlib.contextmanager
def recording_at_most(most: int) -> Iterator[list[Node]]:
    nodes = _BoundedNodes()
    nodes.most = most
    # Arithmetic on the host overflows as silently as a kernel's does.
    with recording(nodes), np.errstate(all="ignore"):
        yield nodes


def graph_of(nodes: Sequence[Node], outputs: Sequence[View[Any]]) -> Graph:
    """The nodes that the outputs need. The storages that they read and do not make are inputs."""
    needed: dict[Placeholder, View[Any]] = {each.storage: each for each in outputs}
    kept = []
    for node in reversed(nodes):
        if [each for each in node.results if needed.pop(each.storage, None)]:
            needed.update([(each.storage, each) for each in node.operands if each is not None])
            kept.append(node)
    inputs = [whole_storage(each) for each in needed.values() if each.storage.elements is None]
    return Graph(inputs, kept[::-1], outputs)


def whole_storage(view: View[Any]) -> View[Any]:
    return View(view.dtype, Layout((view.storage.size,), (1,)), view.storage)
