import pytest

from support import stored_models as models
from support.deployment import KEY
from support.team import FLAGS, LONG_NAME, caller


@pytest.fixture(scope="session")
def keyed_server(server_with):
    return server_with("--api-key", KEY)


@pytest.fixture(scope="session")
def team(server_with):
    """A server with an admin, on which ann has called a model."""
    server = server_with(*FLAGS)
    with caller(server, "ann") as http:
        models.push(http, LONG_NAME, models.DOUBLE)
        models.result(http, LONG_NAME)
    return server
