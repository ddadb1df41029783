import pytest

import teletensor as tt
from support.hub import serving_hub
from support.relay import Relay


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
