"""`client.weights` and `teletensor push`."""

import contextlib
import hashlib
import os
import pty
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from safetensors.numpy import save_file

import teletensor as tt
from support.servers import Server

TABLE = np.arange(2**18, dtype=np.float32).reshape(-1, 4)


@pytest.fixture
def saved(tmp_path):
    def save(**tensors):
        save_file(tensors, tmp_path / "model.safetensors")
        return tmp_path / "model.safetensors"

    return save


@pytest.fixture
def name(tmp_path):
    return tmp_path.name


def test_a_set_is_a_read_only_mapping_of_tensors(server, client, saved, name):
    path = saved(**{"embed/table": TABLE, "step": np.array(3)})
    client.weights.push(name, path)
    with tt.connect(server.url) as other:
        weights = other.weights.open(name)
        assert (sorted(weights), "step" in weights) == (["embed/table", "step"], True)
        assert weights.version == hashlib.sha256(path.read_bytes()).hexdigest()
        table = weights["embed/table"]
        assert (table.shape, table.dtype, weights["step"].item()) == (TABLE.shape, tt.float32, 3)
        assert tt.embedding([1], table.T[:, 5:7]).tolist() == [[21, 25]]
        assert other.ops.embedding([1], table).tolist() == [[4, 5, 6, 7]]
        assert table[0].clone().clamp_(2).tolist() == [2, 2, 2, 3]
        for write in (lambda: table.clamp_(0), lambda: table[0].copy_(1)):
            with pytest.raises(tt.ArgumentError, match="read-only"):
                write()
        with pytest.raises(KeyError, match="did you mean 'step'"):
            weights["steps"]
        assert weights.get("steps") is None


def test_a_file_that_the_server_has_is_not_sent_again(relay, relayed, saved, name):
    path = saved(table=TABLE)
    relayed.weights.push(name, path)
    relayed.weights.push(name, path)
    assert TABLE.nbytes < relay.sent < TABLE.nbytes + 5000


def test_a_push_never_mixes_two_versions(server, client, saved, name):
    old = client.weights.push(name, saved(a=np.float32([1]), b=np.float32([1])))
    earlier = old["a"].clone()
    middle = client.weights.push(name, saved(a=np.float32([2]), b=np.float32([2])))
    assert earlier.item() == 1
    half_way = middle["a"].clone()
    client.sync()
    with tt.connect(server.url) as other:
        other.weights.push(name, saved(a=np.float32([3]), b=np.float32([3])))
    for stale in (half_way.clamp(middle["b"]), middle["b"], old["a"]):
        with pytest.raises(tt.ConflictError, match="open it again") as caught:
            stale.numpy()
        assert caught.value.code == "weights_changed"
    assert (half_way.item(), client.weights.open(name)["b"].item()) == (2, 3)


def test_a_replaced_set_is_refused_once_for_the_whole_queue(server, client, saved, name):
    old = client.weights.push(name, saved(a=np.float32([1])))
    with tt.connect(server.url) as other:
        other.weights.push(name, saved(a=np.float32([2])))
    copies, before = [old["a"].clone() for _ in range(500)], client.stats.requests
    assert client.ones(1).item() == 1
    assert client.stats.requests == before + 2
    with pytest.raises(tt.ConflictError):
        copies[-1].numpy()
    client.sync()


def test_a_replaced_set_among_indices_spoils_no_step_on_another_set(server, client, saved, name):
    kept = client.weights.push(f"{name}-kept", saved(a=np.float32([5, 6])))["a"]
    stale = client.weights.push(name, saved(ids=np.int64([1])))["ids"]
    with tt.connect(server.url) as other:
        other.weights.push(name, saved(ids=np.int64([0])))
    picked, copied = kept[stale], kept.clone()
    assert copied.tolist() == [5, 6]
    with pytest.raises(tt.ConflictError):
        picked.numpy()


def test_a_weight_may_be_larger_than_the_limit_on_tensors(saved, tmp_path):
    with (
        Server("--max-tensor-bytes=1kB", "--data-dir", tmp_path) as small,
        tt.connect(small.url) as client,
    ):
        table = client.weights.push("large", saved(table=TABLE))["table"]
        assert tt.embedding([1], table).tolist() == [[4, 5, 6, 7]]
        for large in (table.clone(), tt.embedding([1], table[:1].expand(2**30, 4))):
            with pytest.raises(tt.TooLargeError):
                large[0].numpy()


def test_bad_files_and_names(client, saved, name):
    path = saved(table=TABLE)
    client.weights.push(name, path)
    for bad in ("../up", "a/b", "", ".hidden"):
        with pytest.raises(tt.ArgumentError, match="name of a weight set"):
            client.weights.push(bad, path)
    os.truncate(path, 1000)
    with pytest.raises(tt.ArgumentError, match=r"model\.safetensors: .* truncated"):
        client.weights.push(name, path)
    with pytest.raises(FileNotFoundError):
        client.weights.push(name, path.with_suffix(".missing"))
    with pytest.raises(tt.NotFoundError):
        client.weights.open("never-pushed")
    assert client.weights.open(name)["table"][-1, -1].item() == TABLE[-1, -1]


def test_a_push_streams_the_file(client, saved, name):
    path = saved(zeros=np.zeros(2**24, np.float32))
    tracemalloc.start()
    try:
        client.weights.push(name, path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 8


def push(*arguments, stderr=subprocess.PIPE):
    command = [sys.executable, "-m", "teletensor", "push", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=stderr, text=True)


def test_the_command_shows_progress_and_skips_what_is_there(server, client, saved, name):
    path, (screen, terminal), shown = saved(table=TABLE), pty.openpty(), b""
    first = push(name, path, "--url", server.url, stderr=terminal)
    os.close(terminal)
    with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as file:
        while part := file.read(4096):
            shown += part
    version = hashlib.sha256(path.read_bytes()).hexdigest()
    assert first.stdout == f"{name}: stored; tensors: 1; version: {version}\n"
    assert b"100%" in shown.partition(b"Sending")[2]
    again = push(name, path, "--url", server.url)
    assert "already on the server" in again.stdout
    assert "Sending" not in again.stderr
    assert client.weights.open(name).version == version


def test_the_command_gives_a_one_line_error(server, tmp_path):
    (tmp_path / "notes.txt").write_text("These are not weights.")
    result = push("notes", tmp_path / "notes.txt", "--url", server.url)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert "not a valid safetensors file" in result.stderr
