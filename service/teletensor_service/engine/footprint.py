"""Reserving the memory of a batch, in which each storage goes after its last use."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

from teletensor.spec.errors import OutOfMemoryError, TooLargeError
from teletensor.spec.outline import CUT_FROM_BYTES

from .engine import Job
from .limits import above
from .quotas import HOST, UNCOUNTED_BYTES, Hold
from .storage import Resident, Storage, stored_bytes

# A batch that allocates no more than this in all is not worth finding the peak of.
_ROUGH_BYTES = 64 * 2**20


def reserve_steps(
    hold: Hold,
    steps: Sequence[Job],
    fetches: Sequence[Job],
    stored: Sequence[Resident],
    dropped: Iterable[Resident],
) -> None:
    """`stored` stay in the session. `dropped` are its tensors that the batch frees or replaces."""
    needs: dict[str, int] = {}
    scratch = 0
    for job in steps:
        device = job.out.storage.backend.device
        if not job.op.in_place:
            needs[device] = needs.get(device, 0) + stored_bytes(job.out)
        if job.meta.scratch_bytes > scratch:
            scratch = max(scratch, job.scratch_bytes())
    # An owner at its limit may still compute small things that it does not keep.
    is_uncounted = not stored and sum(needs.values()) <= UNCOUNTED_BYTES
    if is_uncounted:
        needs = {}
    elif any(size > min(_ROUGH_BYTES, hold.room(device)) for device, size in needs.items()):
        kept = {view.storage for view in stored}.union(*(job.storages() for job in fetches))
        rooms, needs = {device: hold.room(device) for device in needs}, {}
        for number, device, growth in _growth_by_step(steps, dropped, kept):
            if growth > max(rooms[device], 0):
                with _naming("step", number):
                    hold.add_kept(f"{steps[number].op.name}'s result", growth, device)
            needs[device] = max(needs.get(device, 0), growth)
    for device, size in needs.items():
        if size:
            hold.add_kept("the batch", size, device)
    if scratch > max(hold.room(HOST), UNCOUNTED_BYTES):
        number = next(n for n, job in enumerate(steps) if job.scratch_bytes() == scratch)
        with _naming("step", number):
            hold.add(f"{steps[number].op.name}'s working memory", scratch)
    hold.add("the batch's working memory", scratch)


def reserve_fetches(hold: Hold, fetches: Sequence[Job]) -> None:
    if fetches:
        hold.check_backlog("the reply")
    replied = allocated = 0
    for job in fetches:
        size = stored_bytes(job.out)
        is_copied = size < CUT_FROM_BYTES
        replied, allocated = replied + size, allocated + (size if is_copied else job.read_bytes())
    if replied > UNCOUNTED_BYTES:
        with _naming("fetch", len(fetches) - 1):
            if replied > (most := hold.account.pots[HOST].limit):
                raise TooLargeError(
                    f"the fetched tensors have {replied} bytes, {above('max_owner_bytes', most)}"
                )
            hold.add("the fetched tensors", allocated)


@contextlib.contextmanager
def _naming(part: str, number: int) -> Iterator[None]:
    """A server that is merely busy is no fault of a step or a fetch."""
    try:
        yield
    except (TooLargeError, OutOfMemoryError) as error:
        error._fields = {part: number}
        raise


def _growth_by_step(
    steps: Sequence[Job], dropped: Iterable[Resident], kept: set[Storage]
) -> Iterator[tuple[int, str, int]]:
    """For each step that allocates: its number, its device, and that device's growth by then."""
    last_use = {}
    for number, job in enumerate(steps):
        for storage in (job.out.storage, *job.storages()):
            last_use[storage] = number
    growth: dict[str, int] = {}
    # By the step after which they go; -1 for those that no step uses.
    released: dict[int, list[Resident]] = {}

    def release_later(view: Resident) -> None:
        if view.storage not in kept:
            released.setdefault(last_use.get(view.storage, -1), []).append(view)

    for view in dropped:
        release_later(view)
    for number, job in enumerate(steps):
        for view in released.pop(number - 1, ()):
            device = view.storage.backend.device
            growth[device] = growth.get(device, 0) - stored_bytes(view)
        if not job.op.in_place:
            device = job.out.storage.backend.device
            growth[device] = growth.get(device, 0) + stored_bytes(job.out)
            release_later(job.out)
            yield number, device, growth[device]
