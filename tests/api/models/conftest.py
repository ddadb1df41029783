"""A server with two owners. Each push starts a process, so the tests share them where they can."""

import shutil

import pytest

from support.servers import Server
from support.stored_models import DOUBLE, TRIPLE, place, push


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="session")
def keeper(data_dir):
    keys = "--api-key=ann:ann", "--api-key=bob:bob"
    # With a short lease, it tidies its folder often.
    with Server(
        "--data-dir", data_dir, *keys, "--log-requests=text", "--lease-seconds=2"
    ) as server:
        yield server


@pytest.fixture(scope="session")
def stored(keeper, data_dir):
    """For each pushed file, the file that the server has made of it."""
    made = {}
    with keeper.http(headers={"authorization": "Bearer ann"}) as http:
        for file in (DOUBLE, TRIPLE):
            push(http, "net", file)
            made[file] = (data_dir / "models/ann/net.safetensors").read_bytes()
        http.delete("/models/net")
    return made


@pytest.fixture
def ann(keeper, data_dir, stored):
    """Her only model is `net`, which doubles."""
    place(data_dir, "ann", "net", stored[DOUBLE])
    with keeper.http(headers={"authorization": "Bearer ann"}) as http:
        yield http
        http.delete("/models/net")
    shutil.rmtree(data_dir / "models")
    assert "Traceback" not in keeper.output()


@pytest.fixture
def bob(keeper):
    with keeper.http(headers={"authorization": "Bearer bob"}) as http:
        yield http
