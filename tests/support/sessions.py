"""Looking at a client's session from the server's side."""

import time

import httpx

from .patience import PATIENCE_SECONDS
from .servers import HTTPX_OPTIONS


def session_id(client):
    return dict(client._state.session.lease.headers)[b"x-session-id"].decode()


def report(server, id):
    """The reply to GET /session, which also renews the lease."""
    return httpx.get(f"{server.url}/session", headers={"x-session-id": id}, **HTTPX_OPTIONS).json()


def held(server, client):
    """How many tensors the server has for the client, once the queue has run."""
    client.sync()
    return report(server, session_id(client))["tensors"]


def eventually(condition, seconds=PATIENCE_SECONDS):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
