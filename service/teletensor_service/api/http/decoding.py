"""From a request's body to its message."""

from teletensor.spec.codec import Buffer, Codec, Message
from teletensor.spec.outline import CUT_FROM_BYTES

from ...engine.garbage import collection_paused
from ...engine.memory.quotas import UNCOUNTED_BYTES
from ...engine.scheduling.flow import Flow
from ...engine.waiting import memory_granted
from .exchange import Exchange

_WORK_PER_BODY_BYTE = 4
# A Python number in a list, and then in an array.
_BYTES_PER_ITEM = 56


def decoding_work(body: Buffer) -> int | None:
    """It is None for a body that is small enough to decode on the event loop."""
    return len(body) * _WORK_PER_BODY_BYTE if len(body) > CUT_FROM_BYTES else None


def decode(exchange: Exchange, codec: Codec, body: Buffer) -> Flow[Message]:
    """The message, if its objects and its decoded data are within the limits."""
    limits = exchange.limits
    if len(body) < CUT_FROM_BYTES and len(body) <= limits.max_body_items:
        return codec.parse(body, {})
    text, data, items = codec.outline(body, limits.max_body_items)
    what = "binary and base64 data aside, the request body, as far as it was read,"
    limits.check("max_body_items", items, what)
    reservation = exchange.context.reservation
    what, size = "the decoded body", items * _BYTES_PER_ITEM + codec.decoded_bytes(data)
    if len(body) <= UNCOUNTED_BYTES:
        reservation.add_small(what, size)
    elif size > UNCOUNTED_BYTES:
        reservation.request(what, size, pooled=codec.decoded_bytes(data))
        yield from memory_granted(exchange.context)
    with collection_paused():
        return codec.parse(text, data)
