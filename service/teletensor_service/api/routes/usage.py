"""`GET /usage` and `DELETE /sessions/{owner}/{id}`. Neither takes a place in the queue."""

import time

from teletensor.spec import VERSION
from teletensor.spec.codec import Message
from teletensor.spec.errors import NotFoundError, shown, unknown

from ...engine.stores.sessions import Session
from ..access.refusals import not_an_admin, not_own_session
from ..http.exchange import Exchange
from ..observe.record import Role
from ..service import Service


async def report_usage(exchange: Exchange) -> Message:
    """Devices and ops are the whole server's, as in `/metrics`."""
    service, is_admin = exchange.service, exchange.record.role is Role.ADMIN
    owners = sorted(service.quotas.accounts) if is_admin else [exchange.owner]
    ops = sorted(service.executor.usage.ops.copy().items(), key=lambda each: -each[1].seconds)
    return {
        "version": VERSION,
        "owner": exchange.owner,
        "admin": is_admin,
        "stopping": service.is_stopping,
        "devices": _devices(service),
        "owners": [_owner(service, name) for name in owners],
        "models": _models(service, set(owners)),
        "ops": [{"name": op, "calls": e.count, "device_seconds": e.seconds} for op, e in ops],
    }


async def kill_session(exchange: Exchange) -> Message:
    service, role = exchange.service, exchange.record.role
    owner, handle = exchange.path["owner"], exchange.path["id"]
    # The refusal comes first, so that it does not tell which owners or sessions there are.
    if role is not Role.ADMIN and owner != exchange.owner:
        raise not_an_admin(exchange.owner, "stop another owner's session")
    named = exchange.context.billed_session
    if role is Role.ANONYMOUS and (named.id is None or named.handle != handle):
        raise not_own_session()
    if owner not in service.quotas.accounts:
        raise NotFoundError(unknown("owner", owner, service.quotas.accounts))
    if not await service.sessions.kill(owner, handle):
        raise NotFoundError(
            f"{owner} has no session {shown(handle)} on this server; "
            "GET /usage and `teletensor top` give each one's id"
        )
    return {}


def _devices(service: Service) -> list[Message]:
    quotas, queues = service.quotas, service.executor.queues()
    return [
        {
            "device": name,
            "name": backend.describe()["name"],
            "used_bytes": quotas.used_bytes(name),
            "cached_bytes": quotas.all_cached_bytes(name),
            "max_bytes": quotas.capacities[name],
            "running": name in queues and queues[name].running is not None,
            "waiting": sum(queues[name].waiting.values()) if name in queues else 0,
        }
        for name, backend in service.engine.devices.backends.items()
    ]


def _owner(service: Service, name: str) -> Message:
    account, now = service.quotas.accounts[name], time.monotonic()
    sessions = [_session(each, now) for each in service.sessions.of(name)]
    return {
        "name": name,
        # The account learns of a running batch's results only when that ends.
        "bytes": sum(each["bytes"] for each in sessions),
        "device_seconds": service.executor.usage.owners.get(name, 0.0),
        "queued": account.queued,
        "sessions": sessions,
    }


def _session(session: Session, now: float) -> Message:
    op = session.running
    return {
        "id": session.handle,
        "bytes": session.bytes,
        "tensors": session.booked_tensors,
        "device_seconds": session.device_seconds,
        "running": op is not None,
        "op": op,
        "queued": session.queued,
        "age_seconds": now - session.opened_at,
    }


def _models(service: Service, owners: set[str]) -> list[Message]:
    """Those that have been called, by the calling owner."""
    return [
        {
            "owner": owner,
            "name": name,
            "calls": calls.successes + calls.failures,
            "failures": calls.failures,
            **calls.recent()._asdict(),
        }
        for (owner, name), calls in sorted(service.stores.models.all_statistics().items())
        if owner in owners and calls.last_call_at
    ]
