"""One line for each request, on standard output. It has no header, query or body in it."""

import contextlib
import datetime
import json
import queue
import re
import sys
import threading

from starlette.types import Scope

from .record import RequestRecord

_LONGEST_PATH = 256
_MOST_UNWRITTEN = 10_000
_FLUSH_SECONDS = 2
_needs_no_quotes = re.compile(r"[A-Za-z0-9_.:/+@-]+").fullmatch


class RequestLog:
    """A thread writes the lines. If nobody reads them, they are dropped and the server goes on."""

    def __init__(self, *, as_json: bool) -> None:
        self._as_json = as_json
        self._entries: queue.Queue[dict[str, object] | None] = queue.Queue(_MOST_UNWRITTEN)
        self._writer = threading.Thread(target=self._write, name="teletensor-log", daemon=True)
        self._writer.start()

    def observe(self, scope: Scope, record: RequestRecord, seconds: float) -> None:
        entry = {
            "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds"),
            "request_id": record.id.decode(),
            "client": scope["client"] and scope["client"][0],
            "owner": record.owner or None,
            "method": scope["method"],
            "path": scope["path"][:_LONGEST_PATH],
            "status": record.status,
            "code": record.code or None,
            "ms": round(seconds * 1e3, 3),
        }
        with contextlib.suppress(queue.Full):
            self._entries.put_nowait(entry)

    def close(self) -> None:
        with contextlib.suppress(queue.Full):
            self._entries.put(None, timeout=_FLUSH_SECONDS)
            self._writer.join(_FLUSH_SECONDS)

    def _write(self) -> None:
        # Not sys.stdout: if its lock is held by a blocked write, the interpreter cannot exit.
        with open(sys.stdout.fileno(), "wb", buffering=0, closefd=False) as output:
            while (entry := self._entries.get()) is not None:
                line = json.dumps(entry) if self._as_json else _as_text(entry)
                with contextlib.suppress(OSError):
                    output.write(f"{line}\n".encode())


def _as_text(entry: dict[str, object]) -> str:
    """JSON's quoting escapes every line break and control character."""
    return " ".join(
        f"{name}={value if _needs_no_quotes(str(value)) else json.dumps(value)}"
        for name, value in entry.items()
        if value is not None
    )
