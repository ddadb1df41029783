"""What the server says of itself: `/info` and `/ops`."""

import dataclasses

from teletensor.spec import PROTOCOL_VERSION, VERSION
from teletensor.spec.codec import Message

from ..http.exchange import Exchange
from ..observe.record import Role
from . import openapi


async def list_ops(exchange: Exchange) -> Message:
    return {"ops": openapi.describe_ops(exchange.service.engine.devices.backends)}


async def describe_server(exchange: Exchange) -> Message:
    devices, quotas = exchange.service.engine.devices, exchange.service.quotas
    account = exchange.context.account
    cached = quotas.cached_bytes(account)
    return {
        "version": VERSION,
        "protocol_version": PROTOCOL_VERSION,
        "default_device": devices.default.device,
        "default_precision": exchange.service.engine.default_precision,
        "devices": [
            {
                "max_bytes": quotas.capacities[name],
                "used_bytes": quotas.used_bytes(name),
                **backend.describe(),
                "max_owner_bytes": account.budgets[name].limit,
                "owner_bytes": account.budgets[name].stored,
                "cached_bytes": cached[name],
            }
            for name, backend in devices.backends.items()
        ],
        "limits": dataclasses.asdict(quotas.limits),
        "admin": exchange.record.role is Role.ADMIN,
        "use": {
            "owner": account.owner,
            "sessions": account.sessions,
            "tensors": account.tensors,
            "queued": account.queued,
        },
    }
