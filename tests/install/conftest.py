import shutil

import pytest

from install import ROOT


@pytest.fixture(autouse=True)
def _as_in_a_new_shell(monkeypatch):
    """Neither this checkout nor the `make` that runs the tests may reach what they start."""
    for name in ("PYTHONPATH", "PYTHON", "ARGS", "MAKEFLAGS", "MAKELEVEL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def source(tmp_path_factory):
    """A copy of the checkout, without its history, environments and caches."""
    left_out = shutil.ignore_patterns(
        ".git", ".venv*", ".*cache", ".gpu-kit", ".hypothesis", ".env", "__pycache__", "dist"
    )
    return shutil.copytree(ROOT, tmp_path_factory.mktemp("source") / "teletensor", ignore=left_out)
