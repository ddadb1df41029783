"""Finding or making a plan's packings: packed weights, joined weights and folded constants.

A packing is kept with the storages that it is made from, so every plan that wants it finds it, and
a write to any of them drops it.
"""

import operator
import weakref
from collections.abc import Generator, Iterator, Mapping
from typing import Any, NamedTuple

from ..backends.protocol import Deadline
from ..planner.cache import CachedPacking, CachedPlan
from .memory.cache import Entry
from .memory.reservation import Reservation
from .memory.storage import Packable, Storage, Weight

# A storage keeps at most this many packings, such as one for each layer of stacked weights.
_MOST_EACH = 1024
# Its optional ones are at most this many times its own size.
_MOST_GROWTH = 4


class Packed(NamedTuple):
    storage: Storage
    # The entry is kept with the first source, so a hit must also match these.
    other_sources: list["weakref.ref[Packable]"]


def add_packings(
    plan: CachedPlan,
    slots: list[Any],
    slot_storages: list[Any],
    starts: Mapping[int, int],
    reservation: Reservation | None,
    deadline: Deadline,
) -> Iterator[None]:
    """Add each packing to `slots`, or None for an optional one that is not worth making.

    `slot_storages` has the storage that each slot is from, and `starts` how far into it, if not 0.
    """
    for packing in plan.packings:
        key: Any = packing.key
        if starts:
            key = key, *[starts.get(slot, 0) for slot in packing.sources]
        sources = [*map(slot_storages.__getitem__, packing.sources)]
        storage = _find(key, sources)
        if storage is None and _should_pack(packing, key, sources[0], reservation):
            storage = yield from _make(packing, slots, deadline)
            if storage is not None and reservation is not None:
                _keep(packing, key, sources, storage, reservation)
        slots.append(storage and storage.data)
        slot_storages.append(storage)


def _find(key: Any, sources: list[Any]) -> Storage | None:
    """An inline tensor has no packings."""
    kept = getattr(sources[0], "packed", None)
    packed: Packed | None = kept and (entry := kept.get(key)) and entry.get()
    if not packed or [*map(operator.call, packed.other_sources)] != sources[1:]:
        return None
    return packed.storage


def _should_pack(
    packing: CachedPacking, key: Any, source: Any, reservation: Reservation | None
) -> bool:
    """An optional one is made when it is asked for again, with no write to its source between."""
    if not packing.is_optional:
        return True
    if reservation is None or not isinstance(source, Packable):
        return False
    if source.packed is None or key not in source.packed:
        _store_entry(source, key, None)
        return False
    # Views that overlap, such as ever longer prefixes, would otherwise fill the whole cache.
    kept = [each.storage.size for e in source.packed.values() if (each := e and e.value)]
    size = sum(kept) + packing.size
    if kept and size > _MOST_GROWTH * source.size:
        return False
    if type(source) is Weight and not source.claim_packed_size(size):
        return False
    return reservation.can_cache(packing.bytes, packing.plan.backend.device)


def _make(
    packing: CachedPacking, slots: list[Any], deadline: Deadline
) -> Generator[None, None, Storage | None]:
    plan, backend = packing.plan, packing.plan.backend
    try:
        data = backend.allocate(packing.dtype, packing.size)
    except MemoryError:
        if packing.is_optional:
            return None
        raise
    executable = plan.executable or plan.link()
    yield from executable.run([*(slots[slot] for slot in packing.sources), data], deadline)
    return Storage(backend, packing.size, data)


def _keep(
    packing: CachedPacking, key: Any, sources: list[Any], storage: Storage, reservation: Reservation
) -> None:
    packed = Packed(storage, [*map(weakref.ref, sources[1:])])
    if entry := reservation.cache(packed, packing.bytes, storage.backend.device):
        _store_entry(sources[0], key, entry)
        for source in sources[1:]:
            # Under this key it is never looked for, but a write still drops it.
            _store_entry(source, (key, id(sources[0])), entry)
        for source in sources:
            if type(source) is Weight:
                source.release_pages()


def _store_entry(source: Packable, key: Any, entry: Entry[Packed] | None) -> None:
    """With no entry, it notes that the packing has been asked for."""
    if source.packed is None or len(source.packed) >= _MOST_EACH:
        source.drop_packed()
        source.packed = {}
    if replaced := source.packed.get(key):
        replaced.drop()
    source.packed[key] = entry
