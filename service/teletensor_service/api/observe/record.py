"""What is noted of each request, for its reply's headers, the metrics and the log."""

import enum
import itertools
import re
import secrets
from time import perf_counter

from starlette.types import Message, Scope, Send

# Where a scope holds its record.
RECORD = "teletensor.record"
# For a request whose client left before the reply, as proxies log it.
CLIENT_LEFT = 499

_is_plain_id = re.compile(rb"[A-Za-z0-9_.:/+=@-]{1,128}").fullmatch
_ID_PREFIX = secrets.token_hex(4).encode()
_numbers = itertools.count(1)


class Role(enum.Enum):
    ADMIN = enum.auto()
    OWNER = enum.auto()
    # Strangers share one owner on a server with `--allow-anonymous` and no keys.
    ANONYMOUS = enum.auto()


class RequestRecord:
    # The route's template and the op's name. Neither may be a user's own text.
    route, op = "other", ""
    owner, status, code = "", CLIENT_LEFT, ""
    role = Role.ANONYMOUS
    receive_seconds = queue_seconds = compute_seconds = 0.0

    def __init__(self, scope: Scope, send: Send) -> None:
        self.started_at, self._send = perf_counter(), send
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        id = self.headers.get(b"x-request-id")
        self.id = id if id and _is_plain_id(id) else b"%s-%d" % (_ID_PREFIX, next(_numbers))
        scope[RECORD] = self

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            timing = b"receive;dur=%.3f, queue;dur=%.3f, compute;dur=%.3f, total;dur=%.3f" % (
                self.receive_seconds * 1e3,
                self.queue_seconds * 1e3,
                self.compute_seconds * 1e3,
                (perf_counter() - self.started_at) * 1e3,
            )
            noted = (b"server-timing", timing), (b"x-request-id", self.id)
            message["headers"] = [*message["headers"], *noted]
        await self._send(message)
