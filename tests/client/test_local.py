"""`tt.local()`."""

import os
import re
import socket
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

import teletensor as tt
from support.sessions import eventually, session_id


def is_listening(client_repr):
    port = int(re.search(r"127\.0\.0\.1:(\d+)", client_repr)[1])
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_the_server_and_its_temporary_weights_end_with_the_client(tmp_path, monkeypatch):
    save_file({"w": np.float32([1, 2])}, tmp_path / "w.safetensors")
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    with tt.local() as client:
        assert client.weights.push("w", tmp_path / "w.safetensors")["w"].clamp(2).tolist() == [2, 2]
        assert list(temporary.glob("*/weights/default/w.safetensors"))
        assert is_listening(repr(client))
    assert not is_listening(repr(client))
    assert not list(temporary.iterdir())


def test_a_data_folder_outlasts_it(tmp_path):
    save_file({"w": np.float32([1, 2])}, tmp_path / "w.safetensors")
    with tt.local(data_dir=tmp_path) as client:
        client.weights.push("w", tmp_path / "w.safetensors")
    assert (tmp_path / "weights/default/w.safetensors").is_file()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_childs_tensors_end_with_it():
    reading, writing = os.pipe()
    with tt.local() as client:
        kept = client.ones(1)
        client.sync()
        if (child := os.fork()) == 0:
            try:
                client.ones(1).item()
                os.write(writing, session_id(client).encode())
            finally:
                os._exit(0)
        os.close(writing)
        with open(reading) as pipe:
            id = pipe.read()
        assert id != session_id(client)
        os.waitpid(child, 0)
        eventually(lambda: client.info()["use"]["sessions"] == 1)
        assert kept.item() == 1


def test_only_its_own_client_has_the_key(monkeypatch):
    monkeypatch.setenv("TELETENSOR_API_KEY", "alice:for-another-server")
    with tt.local() as client:
        assert client.info()["use"]["owner"] == "default"
        url = re.search(r"http://[\d.:]+", repr(client))[0]
        with pytest.raises(tt.AuthError):
            tt.connect(url, api_key="for-another-server").info()


OWNER = """
import os, sys, teletensor as tt
client = tt.local()
assert client.ones(1).item() == 1
if os.fork():
    print(repr(client), flush=True)
sys.stdin.read()
"""


def test_the_server_dies_with_a_killed_owner_whose_child_lives_on():
    command = [sys.executable, "-c", OWNER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        client_repr = owner.stdout.readline().decode()
        assert is_listening(client_repr)
        owner.kill()
        eventually(lambda: not is_listening(client_repr))


def test_a_server_that_cannot_start_says_why():
    with pytest.raises(tt.TransportError, match=r"did not start.*tpu"):
        tt.local(device="tpu")


WITHOUT_THE_SERVER = """
import importlib, platform, sys, teletensor._local
sys.modules["teletensor_service"] = None
sys.platform, platform.machine = sys.argv[1], lambda: sys.argv[2]
importlib.reload(teletensor._local).local()
"""


@pytest.mark.parametrize(
    ("system", "machine", "advice"),
    [
        ("linux", "x86_64", "`pip install .`"),
        ("darwin", "arm64", "`pip install .`"),
        ("darwin", "x86_64", "does not run on Intel Macs"),
        ("win32", "AMD64", "does not run on Windows"),
    ],
)
def test_the_client_alone_advises_only_what_works_on_its_platform(system, machine, advice):
    command = [sys.executable, "-c", WITHOUT_THE_SERVER, system, machine]
    message = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()[-1]
    assert "ServerError: tt.local() needs the server" in message
    assert advice in message
    assert ("pip" in message) == ("pip" in advice)
    assert "uninstall" not in message
