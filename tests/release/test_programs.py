"""Today's server with what users already have: a released client, and their programs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import teletensor as tt
from release import FROZEN, RELEASES

ROOT = Path(__file__).parents[2]
TINY = FROZEN / "0.1.0/data/weights/default/tiny.safetensors"
# Each release's client, in git's history.
COMMITS = {"0.1.0": "9f4c628", "0.2.0": "9380a83"}


def released_client(release, folder):
    """The folder that holds the release's `teletensor` package."""
    git, commit = ["git", "-C", ROOT], COMMITS[release]
    look_up = [*git, "cat-file", "-e", f"{commit}^{{commit}}"]
    if not shutil.which("git") or subprocess.run(look_up, capture_output=True).returncode:
        pytest.skip(f"needs git and the history back to {commit}; try `git fetch --unshallow`")
    archive = subprocess.check_output([*git, "archive", commit, "client/teletensor"])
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


def run_program(release, client_folder, server):
    imported_from = run_python(client_folder, server, FROZEN / release / "program.py")
    assert Path(imported_from.strip()).is_relative_to(client_folder)


@pytest.mark.parametrize("release", RELEASES)
def test_a_program_written_for_a_release_runs_on_todays_client(release, upgraded_from):
    run_program(release, ROOT / "client", upgraded_from(release))


@pytest.mark.parametrize("release", RELEASES)
def test_a_released_client_and_its_commands_work(release, upgraded_from, tmp_path):
    folder, server = released_client(release, tmp_path), upgraded_from(release)
    run_program(release, folder, server)
    teletensor = folder, server, "-m", "teletensor"
    assert "cpu" in run_python(*teletensor, "info")
    assert "copy: stored" in run_python(*teletensor, "push", "copy", TINY)
    assert "copy: already on the server" in run_python(*teletensor, "push", "copy", TINY)


def test_the_first_client_reads_a_shared_set_and_pushes_its_own_copy(upgraded_from, tmp_path):
    folder, server = released_client("0.1.0", tmp_path), upgraded_from("0.1.0")
    program = f"""
import teletensor as tt
client = tt.connect()
print(client.weights.open("common")["table"].tolist())
client.weights.push("common", {str(TINY)!r})
"""
    with tt.connect(server.url, api_key="secret-of-alice") as admin:
        admin.weights.push("common", TINY, shared=True)
        assert run_python(folder, server, "-c", program) == "[[1.0, 2.0], [3.0, 4.0]]\n"
        admin.weights.delete("common", shared=True)
    with tt.connect(server.url, api_key="secret-of-default") as client:
        client.weights.delete("common")


def test_importing_everything_hides_no_more_builtins_than_it_first_did():
    imported = {}
    exec("from teletensor import *", imported)
    assert imported.keys() & imported["__builtins__"].keys() == {"abs", "bool", "pow", "sum"}
