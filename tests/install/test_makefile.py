"""`make` in a fresh clone, on a machine whose `python3` is too old."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import venv

import pytest

import teletensor as tt
from install import commit_all, run
from support.servers import Server

pytestmark = pytest.mark.install

# The real interpreter, which reports another version to the program that it is given.
OLD_PYTHON = f"""#!/bin/sh
exec "{sys.executable}" -c "import sys; sys.version_info = (3, 10, 13); exec(sys.argv[2])" "$@"
"""


def write_old_python(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(OLD_PYTHON)
    path.chmod(0o755)


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """The only folder on PATH."""
    folder = tmp_path / "bin"
    write_old_python(folder / "python3")
    for name in ("awk", "cat", "echo", "make", "rm", "sh", "touch"):
        (folder / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path / "pyenv"))
    return folder


@pytest.mark.parametrize(
    ("arguments", "cause"), [([], "none was found"), (["PYTHON=python3"], "python3 is not one")]
)
def test_without_a_suitable_python_it_says_which_is_needed(source, programs, arguments, cause):
    result = subprocess.run(
        ["make", "serve", *arguments], cwd=source, capture_output=True, text=True
    )
    assert result.returncode != 0
    assert "needs Python 3.11 or later" in result.stderr
    assert cause in result.stderr
    assert not (source / ".venv").exists()


@pytest.mark.usefixtures("server")
def test_make_serve_finds_a_newer_python_and_replaces_a_stale_environment(source, programs):
    (programs / "python3.13").symlink_to(os.path.realpath(sys.executable))
    write_old_python(source / ".venv/bin/python")
    (source / ".venv/server-installed").touch()
    with Server(command=["make"], cwd=source, start_new_session=True) as server:
        try:
            with tt.connect(server.url) as client:
                assert client.ops.conv1d([[1.0, 2, 3]], [[[1.0, 10]]]).tolist() == [[21, 32]]
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.process.pid, signal.SIGKILL)
    assert "pip" not in run("make", ".venv/server-installed", cwd=source)


def test_a_usable_environment_is_kept_until_the_checkout_moves(source, programs, tmp_path):
    venv.create(source / ".venv", symlinks=True)
    (source / ".venv/mine").touch()
    run("make", ".venv/created", cwd=source)
    run("make", ".venv/created", f"PYTHON={sys.executable}", cwd=source)
    assert (source / ".venv/mine").exists()

    moved = source.rename(tmp_path / "moved with spaces")
    run("make", ".venv/created", cwd=moved)
    assert not (moved / ".venv/mine").exists()
    assert str(moved) in run(moved / ".venv/bin/pip", "--version")


def test_help_needs_no_python(source, programs):
    listed = [line.split()[0] for line in run("make", "help", cwd=source).splitlines() if line]
    assert {"serve", "gpu-kit", "test", "test-all", "lint"} <= set(listed)


def test_a_checkout_on_windows_keeps_the_line_ends_of_scripts(source, tmp_path):
    commit_all(source)
    run("git", "clone", "--config", "core.autocrlf=true", source, tmp_path / "clone")
    for name in ("Makefile", ".ci/run", "tools/create_venv.sh"):
        assert b"\r" not in (tmp_path / "clone" / name).read_bytes()
