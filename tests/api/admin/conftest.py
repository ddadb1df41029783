"""One server for a team. Each push of a model starts a process, so there is only one."""

import shutil

import pytest

from support.servers import Server
from support.stored_models import DOUBLE, push
from support.team import FLAGS, caller


@pytest.fixture(scope="session")
def team(tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("team")
    limits = "--max-weights-bytes=40kB", "--max-shared-bytes=100kB"
    with Server(*FLAGS, *limits, "--data-dir", data_dir) as server:
        server.data_dir = data_dir
        yield server


@pytest.fixture(scope="session")
def stored_double(team):
    """The file that the server makes of a shared push of `DOUBLE`."""
    with caller(team, "root") as http:
        assert push(http, "net", DOUBLE, params={"shared": "true"})["shared"] is True
    return (team.data_dir / "models/@shared/net.safetensors").read_bytes()


@pytest.fixture(autouse=True)
def _empty_folder(team):
    yield
    for each in team.data_dir.iterdir():
        shutil.rmtree(each)
    assert "Traceback" not in team.output()


@pytest.fixture
def root(team):
    with caller(team, "root") as http:
        yield http


@pytest.fixture
def ann(team):
    with caller(team, "ann") as http:
        yield http


@pytest.fixture
def bob(team):
    with caller(team, "bob") as http:
        yield http
