"""Editing the key file of a running server."""

import asyncio
import os
import signal
from types import SimpleNamespace

import pytest

from support.patience import PATIENCE_SECONDS
from support.servers import Server
from support.sessions import eventually
from support.team import caller
from support.weight_sets import GOOD, TABLE, ok, push, read
from support.wire import assert_error
from teletensor_service.api.access import reloading
from teletensor_service.api.access.keys import Keys
from teletensor_service.api.access.policy import Access

OLD, NEW = "ann:old\n", "ann:new\nbob:other\n"


def in_place(path, text):
    """Even its times stay, as after `cp -p` or within one tick of a coarse clock."""
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def by_rename(path, text):
    path.rename(path.with_name("keys~"))
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))


def as_kubernetes_does(path, text):
    (version := path.with_name(f"..{len(text)}")).mkdir()
    (version / "keys").write_text(text)
    path.with_name("..next").symlink_to(version.name)
    path.with_name("..next").replace(path.with_name("..data"))


def owners_let_in(monkeypatch, path, edits):
    """The owners after each reload, if the next of `edits` is made before each look at the file."""
    access, seen = Access(Keys(file=path), [], [], is_local=True), []
    quotas = SimpleNamespace(set_owners=lambda owners: None)
    service = SimpleNamespace(quotas=quotas, sessions=SimpleNamespace(lease_seconds=60))
    edits, read_key_file = iter(edits), reloading.read_key_file

    def edit_and_read(file):
        if edit := next(edits, None):
            edit()
        return read_key_file(file)

    async def watch():
        def note():
            seen.append(access.keys.owners)
            if "bob" in seen[-1]:
                task.cancel()

        task = asyncio.create_task(reloading.watch_keys(access, service, asyncio.Event(), note))
        await asyncio.wait([task], timeout=PATIENCE_SECONDS)

    monkeypatch.setattr(reloading, "_CHECK_SECONDS", 0.001)
    monkeypatch.setattr(reloading, "read_key_file", edit_and_read)
    asyncio.run(watch())
    return seen


@pytest.fixture
def path(tmp_path):
    as_kubernetes_does(tmp_path / "keys", OLD)
    (tmp_path / "keys").symlink_to("..data/keys")
    return tmp_path / "keys"


@pytest.mark.parametrize("save", [in_place, by_rename, as_kubernetes_does])
def test_each_way_of_saving_the_file_is_seen(monkeypatch, path, save):
    assert owners_let_in(monkeypatch, path, [lambda: save(path, NEW)]) == [["ann", "bob"]]


def test_a_file_that_is_still_being_written_is_not_used(monkeypatch, path, capsys):
    growing = [lambda end=end: path.write_text(NEW[:end]) for end in range(len(NEW) + 1)]
    assert owners_let_in(monkeypatch, path, [path.unlink, *growing]) == [["ann", "bob"]]
    assert "Warning" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "holds no key"),
        (b"# ann:old\n", "holds no key"),
        (b"cat:fine\ndog:hunter2 hunter2\n", "line 2"),
        (b"cat:hunter2\ndog:hunter2\n", "the same secret"),
        ("cat:hunter2\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_broken_file_keeps_the_old_keys_and_is_logged_once(
    monkeypatch, path, capsys, content, cause
):
    spoil = path.unlink if content is None else lambda: path.write_bytes(content)
    edits = [spoil, None, None, None, None, lambda: path.write_text(NEW)]
    assert owners_let_in(monkeypatch, path, edits) == [["ann"], ["ann", "bob"]]
    warning, _ = capsys.readouterr().err.splitlines()
    assert cause in warning
    assert "hunter2" not in warning


def test_owners_come_and_go_while_the_server_runs(tmp_path):
    (path := tmp_path / "keys").write_text("ann:ann-secret\n")
    flags = "--api-key-file", path, "--data-dir", tmp_path, "--max-memory-bytes=100MB"
    with (
        Server(*flags, "--admin=ann", "--lease-seconds=0.5") as server,
        caller(server, "ann") as ann,
        caller(server, "bob") as bob,
    ):
        assert ok(ann.get("/info"))["limits"]["max_owner_bytes"] == 100_000_000
        ok(ann.put("/tensors/x", json={"dtype": "int8", "data": [1, 2]}))
        push(ann, "table", GOOD)
        assert_error(bob.get("/info"), 401, "unauthorized")

        path.write_text("ann:ann-secret\nbob:bob-secret\n")
        server.wait_for("new: bob; removed: none")
        for http in (ann, bob):
            assert ok(http.get("/info"))["devices"][0]["max_owner_bytes"] == 50_000_000
        assert ok(ann.get("/tensors/x?format=list"))["data"] == [1, 2]
        push(bob, "table", GOOD)

        path.write_text("bob:bob-secret\n")
        server.process.send_signal(signal.SIGHUP)
        server.wait_for("the admin ann has no key")
        # Her connection is still open.
        assert_error(ann.get("/tensors/x"), 401, "unauthorized")
        eventually(lambda: "teletensor_tensors 0.0" in bob.get("/metrics").text)

        path.write_text("bob:bob-secret\nann:ann-secret\n")
        server.process.send_signal(signal.SIGHUP)
        server.wait_for("new: ann")
        assert read(ann, "table/w") == TABLE.tolist()
        assert ok(ann.get("/usage"))["admin"]
        assert not {"Traceback", "secret"} & set(server.output().replace("-", " ").split())
