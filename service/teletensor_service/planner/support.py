"""Refusing what a device lacks. Only one whose kernels name a `partial_device` lacks anything."""

import functools
from collections.abc import Iterable, Sequence

from teletensor.spec.declare.meta import Result
from teletensor.spec.dtypes import NAMES, DType, is_float
from teletensor.spec.errors import DeviceError
from teletensor.spec.graph import Graph, Node
from teletensor.spec.ops import ELEMENTWISE, Op

from ..backends.builder import Kernels
from .passes.expand import expand_composites


class UnsupportedError(DeviceError):
    def __init__(self, device: str, lacks: Iterable[str]) -> None:
        self.lacks = [*dict.fromkeys(lacks)]
        super().__init__(f"{device} lacks {', '.join(self.lacks)}; use another device, such as cpu")


def missing_kernels(nodes: Sequence[Node], kernels: Kernels) -> list[str]:
    """Each op that the nodes need and the device lacks, with its dtype."""
    if kernels.partial_device is None:
        return []
    lacks = []
    for node in expand_composites(Graph((), nodes, ()), kernels).nodes:
        dtypes = _needed_dtypes(node)
        lacking = [each for each in dtypes if each not in kernels.dtypes]
        if lacking or node.op.name not in kernels:
            lacks.append(f"{node.op.name} in {NAMES[(lacking or dtypes)[0]]}")
    return lacks


def _needed_dtypes(node: Node) -> list[DType]:
    """A float formula takes an operand of rank 0 as a number, which needs no dtype of its own.

    That is how a compiled optimizer step gets its learning rate, which is float64.
    """
    # A comparison's result does not show the dtype that it computes in.
    computed = node.meta.result.kernel_dtype or node.meta.result.dtype
    takes_numbers = node.op in ELEMENTWISE and is_float(computed)
    operands = [e for e in node.operands if e is not None and (e.ndim or not takes_numbers)]
    return [*(each.dtype for each in (*operands, *node.results) if each is not None), computed]


def has_op(op: Op, kernels: Kernels) -> bool:
    """A result's dtype and a composite's parts depend on the arguments, so it tries the example."""
    if kernels.partial_device is None:
        return True
    if op.name in kernels:
        return _example_result(op).dtype in kernels.dtypes
    return op.is_composite and not missing_kernels(_example_result(op).params.nodes, kernels)


@functools.cache
def _example_result(op: Op) -> Result:
    return op.bind(op.example).meta.result


def check_support(nodes: Sequence[Node], kernels: Kernels) -> None:
    if kernels.partial_device and (lacks := missing_kernels(nodes, kernels)):
        raise UnsupportedError(kernels.partial_device, lacks)
