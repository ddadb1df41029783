"""Each way to install, in a new environment outside the checkout. Needs the package index."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pytest

import teletensor as tt
from install import ROOT, commit_all, run
from support import speech
from support.caches import copy_kernels
from support.servers import Server, obey_permissions

pytestmark = pytest.mark.install

CONV1D_ON_A_PRIVATE_SERVER = """
import teletensor as tt
with tt.local() as client:
    print(client.ops.conv1d([[1.0, 2, 3, 4]], [[[1.0, 10, 100]]]).tolist())
"""


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Shared by the tests of the server, so that its dependencies are installed once."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder)
    return folder


@pytest.fixture
def empty_environment(tmp_path):
    venv.create(tmp_path / "environment")
    return tmp_path / "environment"


def pip(environment, *arguments):
    return run(sys.executable, "-m", "pip", "--python", environment / "bin/python", *arguments)


def install(environment, what):
    pip(environment, "uninstall", "-y", "teletensor", "teletensor-client")
    pip(environment, "install", "--no-compile", "-c", ROOT / "constraints.txt", what)


def test_the_client_alone(source, empty_environment, server, tmp_path):
    environment = empty_environment
    install(environment, source / "client")
    installed = pip(environment, "freeze").lower()
    assert not any(name in installed for name in ("numba", "fastapi", "uvicorn", "torch"))
    program = f"import teletensor as tt; print(tt.connect('{server.url}').ops.clamp([1, 9], max=5))"
    assert run(environment / "bin/python", "-c", program, cwd=tmp_path) == "[1 5]\n"
    refusal = subprocess.run(
        [environment / "bin/teletensor", "serve", "--port", "0"], capture_output=True, text=True
    )
    assert refusal.returncode == 1
    assert "pip install" in refusal.stderr


def newest_python():
    """Packages drop old Pythons, so only a new one gets their latest releases."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for minor in range(15, sys.version_info.minor, -1):
        name = f"python3.{minor}"
        for each in filter(None, [shutil.which(name), *pyenv.glob(f"versions/*/bin/{name}")]):
            if not subprocess.run([each, "-c", "import venv"], capture_output=True).returncode:
                return each
    return sys.executable


def test_the_newest_dependencies_transcribe_and_serve(source, server, tmp_path):
    """No constraints file, as in the README."""
    environment = tmp_path / "environment"
    run(newest_python(), "-m", "venv", "--without-pip", environment)
    programs, said = environment / "bin", speech.recordings()[4]
    pip(environment, "install", "--no-compile", f"{source / 'client'}[whisper]")
    options = "--url", server.url, "--model", speech.tiny_folder()
    heard = run(programs / "teletensor", "transcribe", *options, said.path)
    assert speech.word_errors(heard, said.words) <= 2
    # What the client advises when it lacks the server.
    pip(environment, "install", "--no-compile", source)
    printed = run(programs / "python", "-c", CONV1D_ON_A_PRIVATE_SERVER, cwd=tmp_path)
    assert printed == "[[321.0, 432.0]]\n"


def from_folder(source):
    return source


def from_wheel(source):
    # By way of the source distribution, as `build` does by default.
    run(sys.executable, "-m", "build", source)
    return next((source / "dist").glob("*.whl"))


def from_git(source):
    if not shutil.which("git"):
        pytest.skip("needs git")
    commit_all(source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("origin", [from_folder, from_wheel, from_git])
@pytest.mark.usefixtures("server")
def test_the_server_runs_from_a_read_only_installation(source, environment, origin, tmp_path):
    install(environment, origin(source))
    assert any(environment.rglob("backends/cuda/kernels/conv.cuh"))
    assert "torch" not in pip(environment, "freeze")
    # With a read-only home too, only the temporary folder is left for compiled kernels.
    private = tmp_path / f"teletensor-{os.getuid()}"
    private.mkdir(mode=0o700)
    missing = copy_kernels(private, without="clamp_range_float32")
    env = {"HOME": str(environment), "TMPDIR": str(tmp_path)}
    env |= dict.fromkeys(("TELETENSOR_CACHE_DIR", "XDG_CACHE_HOME"), "")
    run("chmod", "-R", "a-w", environment)
    try:
        command = [environment / "bin/teletensor"]
        with (
            Server(
                command=command,
                env=env,
                cwd=environment,
                preexec_fn=obey_permissions,
                wait_for="Preparing",
            ) as server,
            tt.connect(server.url) as client,
        ):
            assert client.ops.clamp(np.float32([1, 2, 3, 4]), 2, 3).tolist() == [2, 2, 3, 3]
            assert "Cannot write to" in server.output()
        assert missing.exists()
    finally:
        run("chmod", "-R", "u+w", environment)
