"""Reloading the keys while the server runs.

The key file's content is compared, not its times, and it is opened by its path each time. That sees
an edit in place, an editor's rename and Kubernetes' swap of a symbolic link alike.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable
from pathlib import Path

from teletensor.spec.errors import ArgumentError

from ..observe.notices import log
from ..service import Service
from .keys import read_key_file
from .policy import Access

# A file that is being written may lack lines, or end in half a secret. So a change counts only
# once the content has stayed the same for this long.
_CHECK_SECONDS = 0.5


async def watch_keys(
    access: Access, service: Service, hangup: asyncio.Event, on_reload: Callable[[], None]
) -> None:
    """Reload when the key file changes or `hangup` is set, then call `on_reload`. It never ends."""
    file = access.keys.file
    applied: bytes | str = access.keys.file_content
    previous = applied
    # When each owner that still may have sessions lost its last key.
    revoked_at: dict[str, float] = {}
    # A pipe, as from `--api-key-file <(...)`, can be read only once.
    if file is not None and not file.is_file() and file.exists():
        file = None
    while True:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(hangup.wait(), None if file is None else _CHECK_SECONDS)
        is_asked = hangup.is_set()
        hangup.clear()
        found = applied if file is None else await asyncio.to_thread(_content_or_fault, file)
        if is_asked or applied != found == previous:
            if file is not None:
                revoked_at |= dict.fromkeys(_apply(access, service, found), time.monotonic())
            applied = found
            on_reload()
        previous = found
        await _close_sessions_of_revoked(access, service, revoked_at)


def _content_or_fault(file: Path) -> bytes | str:
    try:
        return read_key_file(file)
    except ArgumentError as error:
        return str(error)


def _apply(access: Access, service: Service, found: bytes | str) -> list[str]:
    """Use the keys in the file, if it is sound, and give the owners that have none any more."""
    old = access.keys
    try:
        if isinstance(found, str):
            raise ArgumentError(found)
        keys = old.with_file_content(found)
    except ArgumentError as error:
        log(f"Warning: the keys were not reloaded, and the old ones stay: {error}")
        return []
    # An owner has its account before its key lets a request in.
    service.quotas.set_owners(keys.owners)
    access.keys = keys
    added, removed = sorted({*keys.owners} - {*old.owners}), sorted({*old.owners} - {*keys.owners})
    log(
        f"Reloaded the keys from {keys.file}. Owners: {len(keys.owners)}; "
        f"new: {', '.join(added) or 'none'}; removed: {', '.join(removed) or 'none'}."
    )
    for owner in access.admins.intersection(removed):
        log(f"Warning: the admin {owner} has no key now; with --admin, the next start would fail.")
    return removed


async def _close_sessions_of_revoked(
    access: Access, service: Service, revoked_at: dict[str, float]
) -> None:
    """Only after a lease, so that a line removed by mistake can be put back with nothing lost."""
    for owner, since in list(revoked_at.items()):
        if owner in access.keys.owners:
            del revoked_at[owner]
        elif time.monotonic() - since > service.sessions.lease_seconds:
            del revoked_at[owner]
            for session in service.sessions.of(owner):
                await service.sessions.kill(owner, session.handle)
