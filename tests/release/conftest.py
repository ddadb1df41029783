import contextlib
import functools
import shutil

import pytest

from release import ADMINS, FROZEN, KEYS
from support.servers import Server


@pytest.fixture(scope="session")
def upgraded_from(tmp_path_factory):
    """Gives today's server on a copy of the data folder that a release wrote."""
    with contextlib.ExitStack() as servers:

        @functools.cache
        def serve(release):
            data = tmp_path_factory.mktemp("upgraded") / "data"
            shutil.copytree(FROZEN / release / "data", data)
            return servers.enter_context(Server("--data-dir", data, *KEYS, *ADMINS))

        yield serve
