"""Reserving a job's memory: its results, each until its last use, its arenas, and its reply."""

import contextlib
from collections.abc import Iterator

from teletensor.spec.buffers import POOLED_FROM_BYTES
from teletensor.spec.errors import OutOfMemoryError, TooLargeError
from teletensor.spec.graph import last_uses
from teletensor.spec.outline import CUT_FROM_BYTES

from .execution import read_back_bytes
from .job import Job
from .limits import above
from .memory.quotas import HOST, UNCOUNTED_BYTES
from .memory.reservation import Reservation
from .memory.storage import Resident, Storage, counted_bytes, stored_bytes, stored_operands
from .stores.graphs import GraphCall
from .stores.sessions import Session

# A job that allocates no more than this in all is not worth finding the peak of.
_ROUGH_BYTES = 64 * 2**20


def reserve_memory(job: Job, reservation: Reservation) -> None:
    """The last check: that there is room for the job's peak, and for what it leaves.

    What other requests hold for now, the reservation still wants afterwards.
    """
    if job.session is not None:
        _check_session(job, job.session, reservation)
    _reserve_results(job, reservation)
    _unfold_what_does_not_fit(job, reservation)
    _reserve_arenas(job, reservation)
    if job.outputs:
        _reserve_outputs(job, reservation)


def _check_session(job: Job, session: Session, reservation: Reservation) -> None:
    tensors = session.tensors.keys()
    if new := len(job.stores) - len(job.stores.keys() & tensors):
        reservation.check_tensors(f"after this {job.noun}", new - len(job.frees & tensors))
    if job.keeps_errors():
        # Only the errors that its other sessions keep can take an owner past its limit.
        reservation.check_stored("the errors that its sessions keep", session.error_bytes)


def _reserve_results(job: Job, reservation: Reservation) -> None:
    needs: dict[str, int] = {}
    for node in job.nodes:
        if not node.op.in_place:
            for result in node.results:
                device = result.storage.backend.device
                needs[device] = needs.get(device, 0) + stored_bytes(result)
    # An owner at its limit may still compute small things that it does not keep.
    if not job.stores and sum(needs.values()) <= UNCOUNTED_BYTES:
        return
    rooms = {device: reservation.room(device) for device in needs}
    if any(size > min(_ROUGH_BYTES, rooms[device]) for device, size in needs.items()):
        needs = {}
        for number, device, growth in _growth_by_node(job):
            if growth > max(rooms[device], 0):
                with _naming(job.origin(number)):
                    what = f"{job.nodes[number].op.name}'s result"
                    reservation.check_room(what, growth, device)
            needs[device] = max(needs.get(device, 0), growth)
    for device, size in needs.items():
        if size:
            pooled = max(size - len(job.nodes) * POOLED_FROM_BYTES, 0)
            reservation.request(f"the {job.noun}", size, device, pooled=pooled)


def _unfold_what_does_not_fit(job: Job, reservation: Reservation) -> None:
    """Folded constants and joined weights need room twice: in the cache, and to be made again."""
    for number, (node, plan) in enumerate([*zip(job.nodes, job.plans, strict=True)]):
        if plan.folded_bytes and type(node) is GraphCall:
            needed = plan.working_bytes + plan.folded_bytes
            if needed > reservation.room(plan.backend.device):
                job.plans[number] = job.plan_call(node, folds=False)


def _reserve_arenas(job: Job, reservation: Reservation) -> None:
    """One node runs at a time, so each device needs only its largest arena."""
    largest: dict[str, tuple[int, int]] = {}
    for number, plan in enumerate(job.plans):
        size = plan.working_bytes
        if size > UNCOUNTED_BYTES and size > largest.get(plan.backend.device, (0, 0))[0]:
            largest[plan.backend.device] = size, number
    for device, (size, number) in largest.items():
        with _naming(job.origin(number)):
            what = f"{job.nodes[number].op.name}'s working memory"
            reservation.request(what, size, device, pooled=size)


def _reserve_outputs(job: Job, reservation: Reservation) -> None:
    reservation.check_unread_replies("the reply")
    replied = allocated = 0
    for output in job.outputs:
        size = output.layout.numel() * output.dtype.itemsize
        # A small tensor is copied into the reply's text.
        allocated += size if size < CUT_FROM_BYTES else read_back_bytes(output)
        replied += size
    if replied > UNCOUNTED_BYTES:
        with _naming(job.output_origin(len(job.outputs) - 1)):
            if replied > (most := reservation.account.budgets[HOST].limit):
                raise TooLargeError(
                    f"the fetched tensors have {replied} bytes, {above('max_owner_bytes', most)}"
                )
            if allocated > UNCOUNTED_BYTES:
                reservation.request("the fetched tensors", allocated)


@contextlib.contextmanager
def _naming(fields: dict[str, int]) -> Iterator[None]:
    """A server that is merely busy is no fault of a step or a fetch."""
    try:
        yield
    except (TooLargeError, OutOfMemoryError) as error:
        error._fields = fields
        raise


def _growth_by_node(job: Job) -> Iterator[tuple[int, str, int]]:
    """For each new result: its node's number, its device, and that device's growth by then."""
    kept = {view.storage for view in job.stores.values()}
    kept |= {each.storage for each in job.outputs if type(each.storage) is Storage}
    last_use = last_uses(
        [*(each.storage for each in node.results), *stored_operands(node)] for node in job.nodes
    )
    growth: dict[str, int] = {}
    # By the node after which they go; -1 for those that no node uses.
    released: dict[int, list[Resident]] = {}

    def release_later(view: Resident) -> None:
        if view.storage not in kept:
            released.setdefault(last_use.get(view.storage, -1), []).append(view)

    for view in job.dropped():
        release_later(view)
    for number, node in enumerate(job.nodes):
        for view in released.pop(number - 1, ()):
            device = view.storage.backend.device
            growth[device] = growth.get(device, 0) - counted_bytes(view)
        for result in () if node.op.in_place else node.results:
            device = result.storage.backend.device
            growth[device] = growth.get(device, 0) + stored_bytes(result)
            release_later(result)
            yield number, device, growth[device]
