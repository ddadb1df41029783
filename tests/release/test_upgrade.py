"""Today's server with what users already have: the released client, and a data folder."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import teletensor as tt
from release import COMMIT, FROZEN

ROOT = Path(__file__).parents[2]
TINY = FROZEN / "data/weights/default/tiny.safetensors"


@pytest.fixture(scope="module")
def released_client(tmp_path_factory):
    """The folder that holds the release's `teletensor` package."""
    git = ["git", "-C", ROOT]
    look_up = [*git, "cat-file", "-e", f"{COMMIT}^{{commit}}"]
    if not shutil.which("git") or subprocess.run(look_up, capture_output=True).returncode:
        pytest.skip(f"needs git and the history back to {COMMIT}; try `git fetch --unshallow`")
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.check_output([*git, "archive", COMMIT, "client/teletensor"])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder / "client"


def run_python(client_folder, server, *arguments):
    env = os.environ | {
        "PYTHONPATH": str(client_folder),
        "TELETENSOR_URL": server.url,
        "TELETENSOR_API_KEY": "secret-of-default",
    }
    command = [sys.executable, "-P", *arguments]
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("is_released", [True, False], ids=["released client", "today's client"])
def test_a_program_written_for_the_release_runs(upgraded, is_released, request):
    folder = request.getfixturevalue("released_client") if is_released else ROOT / "client"
    imported_from = run_python(folder, upgraded, Path(__file__).with_name("program.py"))
    assert Path(imported_from.strip()).is_relative_to(folder)


def test_the_released_commands_work(upgraded, released_client):
    teletensor = released_client, upgraded, "-m", "teletensor"
    assert "cpu" in run_python(*teletensor, "info")
    assert "copy: stored" in run_python(*teletensor, "push", "copy", TINY)
    assert "copy: already on the server" in run_python(*teletensor, "push", "copy", TINY)


def test_the_released_client_reads_a_shared_set_and_pushes_its_own_copy(upgraded, released_client):
    program = f"""
import teletensor as tt
client = tt.connect()
print(client.weights.open("common")["table"].tolist())
client.weights.push("common", {str(TINY)!r})
"""
    with tt.connect(upgraded.url, api_key="secret-of-alice") as admin:
        admin.weights.push("common", TINY, shared=True)
        assert run_python(released_client, upgraded, "-c", program) == "[[1.0, 2.0], [3.0, 4.0]]\n"
        admin.weights.delete("common", shared=True)
    with tt.connect(upgraded.url, api_key="secret-of-default") as client:
        client.weights.delete("common")


def test_a_data_folder_that_the_release_wrote_opens_for_each_owner(upgraded):
    with tt.connect(upgraded.url, api_key="secret-of-default") as client:
        weights = client.weights.open("tiny")
        assert weights.version == hashlib.sha256(TINY.read_bytes()).hexdigest()
        assert tt.embedding(weights["layer/ids"], weights["table"]).tolist() == [[3, 4], [1, 2]]
    with tt.connect(upgraded.url, api_key="secret-of-alice") as client:
        weights = client.weights.open("tiny")
        assert {name: each.tolist() for name, each in weights.items()} == {
            "table": [[-1, -2], [-3, -4]]
        }
