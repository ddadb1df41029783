"""A server's devices, and the size of batch that suits its limits."""

from typing import NamedTuple

from ..spec.codec import Message
from ..spec.errors import TransportError
from ..spec.graph import ITEMS_PER_OPERAND
from ..spec.outline import BYTES_PER_ITEM

# The queue is sent at a load of 1. Threads can overshoot that a little, and still fit one batch.
MAX_BATCH_LOAD = 1.25
# Work is in multiply-adds; this much takes some tens of seconds on a few CPU cores.
_MAX_BATCH_STEPS, _MAX_BATCH_WORK = 4096, 1e12
_MAX_BATCH_DATA_BYTES = 8 * 2**20


class ServerInfo(NamedTuple):
    """The parts of `GET /info` that queueing an op needs, fetched once for each session."""

    default_device: str
    devices: tuple[str, ...]
    # A batch is full at this many bytes of inline data, steps, multiply-adds, or graphs' operands.
    batch_bytes: int
    batch_steps: float
    batch_work: float
    batch_operands: float
    # The server's own limits, which a graph must keep to as a whole.
    max_steps: int
    max_batch_work: int


def parse_server_info(info: Message) -> ServerInfo:
    try:
        limits = info["limits"]
        inline_bytes = min(limits["max_body_bytes"], limits["max_body_items"] * BYTES_PER_ITEM)
        return ServerInfo(
            info["default_device"],
            tuple(each["device"] for each in info["devices"]),
            min(_MAX_BATCH_DATA_BYTES, inline_bytes // 2 + 1),
            min(_MAX_BATCH_STEPS, limits["max_steps"] / MAX_BATCH_LOAD),
            min(_MAX_BATCH_WORK, limits["max_batch_work"] / 2),
            limits["max_body_items"] / ITEMS_PER_OPERAND / 2,
            limits["max_steps"],
            limits["max_batch_work"],
        )
    except (KeyError, TypeError):
        raise TransportError("/info lists no devices; is that a teletensor server?") from None
