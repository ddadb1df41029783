import contextlib

import pytest

import teletensor as tt
from support.clients import KINDS, connecting
from support.hub import serving_hub
from support.relay import Relay


@pytest.fixture(params=KINDS)
def connect(request):
    """Runs the test for the blocking client, and for the async one on each event loop."""
    with connecting(request.param) as connect:
        yield connect


@pytest.fixture
def connects():
    """Every kind of `connect` at once, for a test whose set-up or waiting is slow."""
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(connecting(kind)) for kind in KINDS]


@pytest.fixture
def relay(server):
    with Relay(server.port) as running:
        yield running


@pytest.fixture
def relayed(relay):
    with tt.connect(relay.url) as client:
        yield client


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with serving_hub(monkeypatch, tmp_path / "hub") as revisions:
        yield revisions
