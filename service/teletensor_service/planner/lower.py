"""Lowering: each node's kernel describes its launches, over buffers that have no address yet."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from teletensor.spec.errors import Error
from teletensor.spec.graph import Node, Placeholder
from teletensor.spec.layout import Layout, View

from ..backends.builder import Builder, Target, constant
from ..backends.launches import ARENA, PACKED, Buffer, ErrorSlot, Launch, Origin, Packing, Tensor
from .passes.fuse import FusedNode

# A constant up to this size is told from others by its bytes, and a larger one by its identity.
_MOST_COMPARED_BYTES = 64


def lower_node(
    b: Builder, node: Node, results: Sequence[Tensor], operands: list[Tensor | None]
) -> None:
    """The operands end with the node's numbers, if it has any."""
    if node.op.in_place:
        for number in overlapping_operands(node):
            operand = operands[number]
            operands[number] = operand and b.copied(operand)
    b.run_kernel(node.op, results, operands, node.meta.result.params)


def overlapping_operands(node: Node) -> tuple[int, ...]:
    """The operands of an in-place op that it might overwrite before it has read them."""
    written, *others = node.operands
    assert written is not None
    return tuple(
        number
        for number, other in enumerate(others, 1)
        if other is not None and other.storage is written.storage and _spans_meet(written, other)
    )


def _spans_meet(first: View[Any], second: View[Any]) -> bool:
    (low, high), (other_low, other_high) = first.layout.span(), second.layout.span()
    return low < other_high and other_low < high


class GraphLowering:
    """Collects the launches of a graph's nodes.

    A model's layers repeat, so a kernel is asked once for all the nodes that differ only in their
    storages. It describes their launches over numbered slots, which each node fills with its own.
    """

    def __init__(
        self, target: Target, buffers: dict[Placeholder, Buffer], packable: set[Buffer]
    ) -> None:
        """Any storage that is not among `buffers` becomes a temporary."""
        self._target, self._buffers, self._packable = target, buffers, packable
        self._described: dict[tuple[Any, ...], Builder] = {}
        self.launches: list[Launch] = []
        self.packings: dict[tuple[Any, ...], Packing] = {}

    def add(self, node: Node | FusedNode) -> None:
        key: list[Any]
        members: tuple[Node, ...]
        if isinstance(node, Node):
            key, views, members = [node.meta], (*node.operands, *node.results), (node,)
        else:
            anchor, members = node.product or node.reduction, (*node.members,)
            key = [anchor and anchor.meta, node.fusion.steps, node.fusion.shape]
            views = *node.fusion.operands, *node.results
            views += (*node.product.operands,) if node.product else ()
        slots: dict[Placeholder, int] = {}
        buffers = []
        for view in views:
            if view is None:
                continue
            storage = view.storage
            if (elements := storage.elements) is not None:
                is_small = elements.nbytes <= _MOST_COMPARED_BYTES
                key += view.dtype, view.layout, elements.tobytes() if is_small else storage
                continue
            if storage not in slots:
                if storage not in self._buffers:
                    self._buffers[storage] = Buffer(ARENA, storage.size * view.dtype.itemsize)
                slots[storage] = len(slots)
                buffers.append(self._buffers[storage])
            key += view.dtype, view.layout, slots[storage]
        if (described := self._described.get(frozen := tuple(key))) is None:
            described = self._described[frozen] = _describe(self._target, node, slots)
        ops = tuple([each.op.name for each in members])
        origin = Origin(ops, members[0].label, node.results[0].shape)
        self._add_launches(described, buffers, origin)

    def _add_launches(self, described: Builder, slots: list[Buffer], origin: Origin) -> None:
        # The node's own temporaries and packings, by those in the description.
        own: dict[Buffer, Buffer | None] = {}
        for packing in described.packings:
            source, own[packing.buffer] = slots[packing.sources[0].slot], None
            if source in self._packable:
                new = packing._replace(sources=(source,), buffer=Buffer(PACKED))
                own[packing.buffer] = self.packings.setdefault((packing.key, source), new).buffer
        for function, grid, described_pointers, values, _ in described.launches:
            pointers = []
            for each in described_pointers:
                if type(each) is View and type(buffer := each.storage) is Buffer:
                    if buffer.slot >= 0:
                        each = View(each.dtype, each.layout, slots[buffer.slot])
                    else:
                        if buffer not in own:
                            own[buffer] = Buffer(ARENA, buffer.bytes)
                        each = own[buffer] and View(each.dtype, each.layout, own[buffer])
                elif type(each) is ErrorSlot and origin.label:
                    each = ErrorSlot(functools.partial(_with_origin, each.describe, origin))
                pointers.append(each)
            self.launches.append(Launch(function, grid, pointers, values, origin))


def _describe(target: Target, node: Node | FusedNode, slots: dict[Placeholder, int]) -> Builder:
    b, buffers = Builder(target), {storage: Buffer(slot) for storage, slot in slots.items()}

    def bound(view: Tensor) -> Tensor:
        return View(view.dtype, view.layout, buffers.get(view.storage, view.storage.elements))

    results = [*map(bound, node.results)]
    if isinstance(node, Node):
        operands = [each and bound(each) for each in node.operands]
        if node.meta.result.numbers is not None:
            operands.append(constant(node.meta.result.numbers))
        lower_node(b, node, results, operands)
        return b
    (out,), fusion = results, node.fusion._replace(operands=[*map(bound, node.fusion.operands)])
    if product := node.product:
        out = View(product.results[0].dtype, product.results[0].layout, out.storage)
        operands = [each and bound(each) for each in product.operands]
        describe = target.kernels[product.op.name].describe
        describe(b, out, *operands, product.meta.result.params, epilogue=fusion)
    elif reduction := node.reduction:
        input = View(fusion.steps[-1].dtype, Layout.row_major(fusion.shape), fusion)
        b.run_kernel(reduction.op, results, [input], reduction.meta.result.params)
    else:
        target.kernels.fused(b, out, fusion)
    return b


def _with_origin(describe: Callable[[int, int], Error], origin: Origin, *found: int) -> Error:
    error = describe(*found)
    error.args = (f"{origin.ops[0]}: {error} (traced at {origin.label})",)
    return error
