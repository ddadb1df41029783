"""What operators do to the folders of a live server: back up, restore, damage, and lock them."""

import os
import random
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

import teletensor as tt
from support.caches import copy_kernels
from support.models import parse_model
from support.servers import Server, obey_permissions
from support.wire import assert_error, physical
from teletensor_service.engine.stores import snapshots

COUNT = 2**18
IDS = np.arange(0, COUNT, 16)
MODEL, WEIGHTS = "models/default/net.safetensors", "weights/default/set.safetensors"


def push_all(client, value):
    table = np.full(COUNT, value, np.float32)
    text = "lookup (int64[n] ids) => (float[n] found) { found = Gather(table, ids) }"
    client.models.push("net", parse_model(text, table=table))
    client.weights.push("set", {"w": table})


def values(client):
    """The distinct numbers that the model gives, and those that the weight set gives."""
    weight = client.weights.open("set")["w"]
    results = client.models.open("net")(IDS)["found"], client.ops.copy(weight)
    return [np.unique(each).tolist() for each in results]


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """A server, its data folder, and two backups of that: all ones, and all twos."""
    home = tmp_path_factory.mktemp("home")
    with Server("--data-dir", home / "data") as server, tt.connect(server.url) as client:
        for value in (1, 2):
            push_all(client, value)
            subprocess.run(["cp", "-a", "data/.", f"backup{value}/"], cwd=home, check=True)
        yield server, home
        assert "Traceback" not in server.output()


def restore(home, value, flag="-r"):
    subprocess.run(["cp", flag, f"backup{value}/.", "data/"], cwd=home, check=True)


def test_a_restored_backup_is_used_from_the_next_request_on(live):
    server, home = live
    with tt.connect(server.url) as client:
        for value, flag in ((1, "-r"), (2, "-a"), (1, "-a")):
            restore(home, value, flag)
            assert values(client) == [[value]] * 2
        pinned = client.weights.open("set")["w"]
        restore(home, 2)
        with pytest.raises(tt.ConflictError, match="replaced"):
            client.ops.copy(pinned)


def test_files_that_change_under_running_calls_give_one_version_or_an_error(live):
    server, home = live
    is_over, rng, answers = threading.Event(), random.Random(0), []

    def keep_calling(route, request):
        with server.http() as http:
            while not is_over.is_set():
                reply = http.post(route, json=request)
                assert reply.status_code in (200, 429, 500), reply.text
                if reply.status_code == 200:
                    tensor = reply.json().get("output") or reply.json()["outputs"]["found"]
                    answers.append(np.unique(physical(tensor)).tolist())

    # Both read their file for as long as they run.
    ids = {"dtype": "int64", "shape": [COUNT], "strides": [0], "data": [COUNT - 1]}
    weight = {"weight": "set/w", "shape": [256, COUNT], "strides": [0, 1]}
    calls = {"/models/net": {"inputs": {"ids": ids}}, "/ops/amin": {"input": weight}}
    with ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(keep_calling, *each) for each in calls.items()]
        try:
            while len(answers) < 30 and not any(each.done() for each in callers):
                restore(home, rng.choice([1, 2]))
                is_over.wait(rng.uniform(0, 0.03))
                os.truncate(home / "data" / rng.choice([MODEL, WEIGHTS]), rng.randrange(4 * COUNT))
        finally:
            is_over.set()
    assert not any(each.result() for each in callers)
    assert all(each in ([1], [2]) for each in answers)


@pytest.mark.parametrize(
    ("name", "method", "route"),
    [
        (WEIGHTS, "GET", "/weights/set"),
        (MODEL, "GET", "/models/net"),
        (MODEL, "POST", "/models/net"),
    ],
)
def test_a_half_written_file_is_worth_another_try_and_not_damaged(live, name, method, route):
    server, home = live
    content, body = (home / "backup2" / name).read_bytes(), {"inputs": {"ids": [0]}}
    with server.http() as http, ThreadPoolExecutor(1) as pool:
        with (home / "data" / name).open("wb", buffering=0) as file:
            reply = pool.submit(http.request, method, route, json=body)
            while not wait([reply], timeout=0.05).done:
                file.write(content[file.tell() :][:1])
            file.write(content[file.tell() :])
        assert_error(reply.result(), 429, "overloaded", "being written")
        assert http.request(method, route, json=body).status_code == 200


def test_a_model_whose_weights_have_changed_on_disk_is_refused(live):
    server, home = live
    restore(home, 1)
    with server.http() as http:
        call = {"url": "/models/net", "json": {"inputs": {"ids": [COUNT - 1]}}}
        assert http.post(**call).status_code == 200
        with (home / "data" / MODEL).open("r+b") as file:
            file.seek(-4, os.SEEK_END)
            file.write(np.float32(7).tobytes())
        assert_error(http.post(**call), 500, "internal", "damaged", "checksum")


@pytest.mark.parametrize("lacks", ["copy_file_range", None])
def test_a_snapshot_keeps_its_bytes_and_has_no_name(tmp_path, monkeypatch, lacks):
    content, file = random.Random(0).randbytes(2**18 + 3), tmp_path / "file"
    file.write_bytes(content)
    monkeypatch.delattr(os, lacks or "nothing", raising=False)
    with file.open("rb") as opened, snapshots.snapshot(opened) as copy:
        file.write_bytes(b"cut")
        assert (copy.read(), list(tmp_path.iterdir())) == (content, [file])


def test_with_read_only_folders_it_warns_compiles_nothing_and_serves_what_is_stored(live, tmp_path):
    _, home = live
    data, cache, temporary = (tmp_path / name for name in ("data", "cache", "tmp"))
    shutil.copytree(home / "backup2", data)
    copy_kernels(cache, without="sum_tiles_float16")
    temporary.mkdir()
    subprocess.run(["chmod", "-R", "a-w", data, cache], check=True)
    flags, env = ("--data-dir", data, "--cache-dir", cache), {"TMPDIR": str(temporary)}
    try:
        with (
            Server(*flags, env=env, preexec_fn=obey_permissions) as server,
            tt.connect(server.url) as client,
        ):
            assert "(--data-dir) cannot be written" in server.output()
            assert values(client) == [[2]] * 2
    finally:
        subprocess.run(["chmod", "-R", "u+w", data, cache], check=True)
    assert not list(temporary.rglob("*.code"))
