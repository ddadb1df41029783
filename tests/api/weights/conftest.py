"""A server with a data folder of its own, and a weight set on it."""

import uuid

import pytest

from support.servers import Server
from support.weight_sets import GOOD, TABLE, files, push, read, sha256


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Holds the data folder and nothing else."""
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def keeper(home):
    with Server("--data-dir", home / "data", "--max-body-bytes", "1MiB") as running:
        yield running


@pytest.fixture
def http(keeper):
    with keeper.http() as client:
        yield client


@pytest.fixture
def model(http):
    """The name of a set that holds GOOD."""
    name = uuid.uuid4().hex
    push(http, name, GOOD)
    yield name
    http.delete(f"/weights/{name}")


@pytest.fixture
def unharmed(http, home, model):
    """Checks that `model` is still GOOD, and that no file has come or gone."""
    before = files(home)

    def check():
        assert files(home) == before
        assert (home / f"data/weights/default/{model}.safetensors").read_bytes() == GOOD
        assert read(http, f"{model}/w", version=sha256(GOOD)) == TABLE.tolist()

    return check
