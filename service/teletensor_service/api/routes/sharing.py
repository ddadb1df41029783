"""`?shared=true` on the routes of weight sets and models."""

from teletensor.spec.codec import Message
from teletensor.spec.errors import ArgumentError, AuthError, shown

from ...engine.stores.files import SHARED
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
        raise AuthError(
            f"only an admin may change what is shared, and {exchange.owner} is not one; "
            "the server's flag --admin names them",
            "forbidden",
        )
    return holder


def marked(description: Message, holder: str) -> Message:
    return {**description, "shared": True} if holder == SHARED else description
