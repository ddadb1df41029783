"""`?shared=true` on the routes of weight sets and models."""

from teletensor.spec.codec import Message
from teletensor.spec.errors import ArgumentError, shown

from ...engine.stores.data_folder import SHARED
from ..access.refusals import not_an_admin
from ..http.exchange import Exchange
from ..observe.record import Role

# By method, as `route` takes them.
QUERY_NAMES = dict.fromkeys(("GET", "HEAD", "PUT", "DELETE"), ("shared",))


def holder_to_read(exchange: Exchange) -> str:
    """The caller, or `SHARED` if the request asks for the shared files."""
    given = exchange.query.get("shared", "false")
    if given.lower() not in ("true", "false"):
        raise ArgumentError(f"shared must be true or false; got {shown(given)}")
    return SHARED if given.lower() == "true" else exchange.owner


def holder_to_change(exchange: Exchange) -> str:
    holder = holder_to_read(exchange)
    if holder == SHARED and exchange.record.role is not Role.ADMIN:
        raise not_an_admin(exchange.owner, "change what is shared")
    return holder


def marked(description: Message, holder: str) -> Message:
    return {**description, "shared": True} if holder == SHARED else description
