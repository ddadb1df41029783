import shutil

import pytest

from release import FROZEN
from support.servers import Server


@pytest.fixture(scope="session")
def upgraded(tmp_path_factory):
    """Today's server on a copy of the data folder that the release wrote, with the same owners."""
    data = shutil.copytree(FROZEN / "data", tmp_path_factory.mktemp("upgraded") / "data")
    keys = "--api-key", "secret-of-default", "--api-key", "alice:secret-of-alice"
    with Server("--data-dir", data, *keys, "--admin=alice") as server:
        yield server
