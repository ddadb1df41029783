"""Running one node on real storages, and reading a tensor back to the host."""

from collections.abc import Generator, Mapping, Sequence
from typing import Any

import numpy as np

from teletensor.spec.errors import Error
from teletensor.spec.graph import Node
from teletensor.spec.layout import HostView, Layout, View

from ..backends.protocol import NEVER, Deadline, DeferredError
from ..planner.cache import CachedPlan
from .binding import BoundPlan
from .memory.reservation import Reservation
from .memory.storage import Operand, Storage, Weight
from .packing import add_packings
from .stores.graphs import GraphCall

_NO_STARTS: Mapping[int, int] = {}


def run_node(
    node: Node, plan: CachedPlan, deadline: Deadline, reservation: Reservation | None = None
) -> Generator[None, None, Sequence[DeferredError]]:
    """Fill the node's results, as `Executable.run` does. A spoiled operand raises its failure.

    What it packs is kept only if there is a reservation to count that against.
    """
    backend, slots, starts = plan.backend, [], _NO_STARTS
    if node.op.in_place:
        node.results[0].storage.prepare_write()
    elif type(node) is GraphCall:
        starts = node.starts
        for each in node.written:
            each.storage.prepare_write()
    for operand in node.operands:
        if operand is not None:
            storage = operand.storage
            if type(storage) is Storage and storage.failure is None:
                slots.append(storage.data)
            else:
                is_inline = isinstance(storage, np.ndarray)
                slots.append(backend.upload(storage) if is_inline else storage.on(backend))
    for slot, start in starts.items():
        slots[slot] = backend.tail(slots[slot], start)
    first_result = 0 if node.op.in_place else len(slots)
    try:
        if not node.op.in_place:
            _allocate_results(node, plan, slots)
        if type(plan) is BoundPlan:
            if not plan.add_known(slots):
                yield from plan.look_up(slots, _storages(node, slots), reservation, deadline)
        elif plan.packings:
            storages = _storages(node, slots)
            yield from add_packings(plan, slots, storages, starts, reservation, deadline)
        executable = plan.executable or plan.link()
        errors = yield from executable.run(slots, deadline, node.meta.result.numbers)
    except Error as error:
        error.prefix(node.op.name)
        raise
    for slot, result in enumerate(node.results, first_result):
        data, home = slots[slot], result.storage.backend
        if home is not backend:
            data = home.upload(backend.download(data, 0, result.storage.size))
        result.storage.data = data
    return errors


def _storages(node: Node, slots: list[Any]) -> list[Any]:
    """The storage that each slot is from, or None for a result's."""
    storages = [each.storage for each in node.operands if each is not None]
    return storages + [None] * (len(slots) - len(storages))


def _allocate_results(node: Node, plan: CachedPlan, slots: list[Any]) -> None:
    """Add the results' storages to the operands'."""
    operands = len(slots)
    try:
        for each in node.results:
            slots.append(plan.backend.allocate(each.dtype, each.storage.size))
    except MemoryError:
        # A bad index is the better cause to name, as no retry cures it. Only a host raises it here.
        del slots[operands:]
        is_op = type(node) is not GraphCall
        if is_op and plan.backend.is_host and (checks := plan.plan.leading_checks(operands)):
            list(plan.backend.link(checks).run(slots, NEVER))
        raise


def read_back(view: Operand, *, is_shared: bool = False) -> HostView:
    """The elements of a row-major view. If `is_shared`, later writes to it will not change them."""
    storage, layout = view.storage, view.layout
    low, high = layout.span()
    if isinstance(storage, Storage):
        elements = storage.download(low, high)
        if is_shared and storage.backend.is_host:
            elements = elements.copy() if _is_sliver(view) else storage.lend(elements)
    elif isinstance(storage, Weight):
        elements = storage.elements[low:high]
    else:
        elements = storage[low:high].copy() if _is_sliver(view) else storage[low:high]
    return View(view.dtype, Layout.row_major(layout.shape), elements)


def read_back_bytes(view: Operand) -> int:
    """The host memory that `read_back` allocates."""
    is_on_host = type(view.storage) is not Storage or view.storage.backend.is_host
    is_lent = is_on_host and not _is_sliver(view)
    return 0 if is_lent else view.layout.numel() * view.dtype.itemsize


def _is_sliver(view: View[Any]) -> bool:
    """A reply that borrowed it would keep its whole storage alive, and count only its own size."""
    return type(view.storage) is not Weight and 2 * view.layout.numel() < view.storage.size
