"""Who is an admin, what it sees of the others, and what it can stop."""

import contextlib
import os
import pty
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import numpy as np
import pytest
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

import teletensor as tt
from support import stored_models as models
from support.models import parse_model
from support.patience import PATIENCE_SECONDS
from support.servers import Server
from support.sessions import eventually
from support.team import FLAGS, caller, command
from support.weight_sets import GOOD, ok
from support.wire import assert_error, spread
from teletensor_service.api.access.keys import Keys
from teletensor_service.api.access.policy import Access
from teletensor_service.commands.serve import serve

SECRET_ID = "only-ann-knows"
KILOBYTE = {"dtype": "int8", "data": [0] * 1000}


@pytest.fixture
def working(team):
    """A session of ann's, with one tensor."""
    with caller(team, "ann", **{"x-session-id": SECRET_ID}) as http:
        ok(http.post("/session"))
        ok(http.put("/tensors/x", json=KILOBYTE))
        yield http
        http.delete("/session")


def owners(http):
    return {each["name"]: each for each in ok(http.get("/usage"))["owners"]}


def leased(http, owner="ann"):
    return [each for each in owners(http)[owner]["sessions"] if each["id"] != "default"]


def samples(http):
    return {
        (sample.name, *(sample.labels[each] for each in sorted(sample.labels))): sample.value
        for family in text_string_to_metric_families(http.get("/metrics").text)
        for sample in family.samples
    }


def test_an_owner_sees_its_own_use_and_an_admin_everyones(team, root, ann, bob, working):
    assert list(owners(root)) == ["ann", "bob", "root"]
    assert (list(owners(ann)), list(owners(bob))) == (["ann"], ["bob"])
    (session,) = leased(root)
    assert (session["bytes"], session["tensors"], session["running"]) == (1000, 1, False)
    assert owners(root)["ann"]["bytes"] == 1000
    assert SECRET_ID not in root.get("/usage").text + ann.get("/usage").text
    assert_error(
        ann.get("/tensors/x", headers={"x-session-id": session["id"]}), 410, "session_gone"
    )
    with tt.connect(team.url, api_key="bob-secret") as client:
        assert [each["name"] for each in client.usage()["owners"]] == ["bob"]


@pytest.mark.parametrize("killer", ["ann", "root"])
def test_a_session_is_stopped_by_its_owner_or_an_admin(team, root, bob, working, killer):
    id = leased(root)[0]["id"]
    for path in (f"ann/{id}", "ann/absent", "nobody/absent"):
        assert_error(bob.delete(f"/sessions/{path}"), 403, "forbidden", "only an admin")
    for path in (f"ann/{SECRET_ID}", f"bob/{id}", f"anne/{id}"):
        assert_error(root.delete(f"/sessions/{path}"), 404, "not_found")
    ok(working.get("/tensors/x"))

    assert re.search(rf"ann/{id} +idle +1 +1000 B", command(team, killer, "top").output)
    assert "ann" not in command(team, "bob", "top").output
    assert command(team, killer, "kill", f"ann/{id}").output == f"ann/{id}: stopped\n"
    assert_error(working.get("/tensors/x"), 410, "session_gone")
    assert owners(root)["ann"]["bytes"] == 0
    for name, cause in ((f"ann/{id}", "has no session"), (id, "OWNER/ID"), ("ann/../x", "the id")):
        result = command(team, killer, "kill", name)
        assert (result.exit_code, cause in result.output) == (1, True), result.output


def test_an_admin_sees_and_stops_the_work_that_holds_up_a_shutdown(tmp_path):
    args = {"input": spread(2048, 2048), "other": spread(2048, 2048)}
    batch = {"steps": [{"op": "matmul", "args": args, "store": "y"}] * 1000}
    with (
        ThreadPoolExecutor(1) as pool,
        Server(*FLAGS, "--data-dir", tmp_path) as server,
        caller(server, "root") as root,
        caller(server, "ann", **{"x-session-id": SECRET_ID}) as working,
    ):
        ok(working.post("/session"))
        reply = pool.submit(working.post, "/run", json=batch)
        while not (session := leased(root)[0])["running"]:
            assert not reply.done(), reply.result().text
            time.sleep(0.01)
        assert (session["op"], session["queued"]) == ("matmul", 1)
        server.process.terminate()
        eventually(lambda: ok(root.get("/usage"))["stopping"])
        ok(root.delete(f"/sessions/ann/{session['id']}"))
        assert ok(reply.result())["errors"][0]["code"] == "cancelled"
        assert server.process.wait(PATIENCE_SECONDS) == 0


def test_time_is_counted_by_op_and_for_an_admin_by_owner_and_model(team, root, bob, stored_double):
    models.place(team.data_dir, "@shared", "counted", stored_double)
    before = samples(root)
    with tt.connect(team.url, api_key="ann-secret") as client:
        x = client.tensor(np.float32(models.ROWS))
        x.neg().neg().neg().numpy()
        model = client.models.open("counted")
        model(x)["y"].numpy()
        model(np.float32(models.ROWS))
    with caller(team, "ann") as ann:
        inputs = [{"name": "x", "datatype": "FP32", "shape": [2, 3], "data": models.ROWS}]
        ok(ann.post("/v2/models/counted/infer", json={"inputs": inputs}))
        assert_error(models.call(ann, "counted", outputs=["z"]), 422, "invalid_argument")
    rises = {key: value - before.get(key, 0) for key, value in samples(root).items()}
    assert rises["teletensor_op_calls_total", "neg"] == 3
    assert rises["teletensor_model_calls_total", "counted", "ann"] == 4
    assert rises["teletensor_op_device_seconds_total", "neg"] > 0
    in_model = rises["teletensor_model_device_seconds_total", "counted", "ann"]
    assert 0 < in_model < rises["teletensor_owner_device_seconds_total", "ann"]
    assert rises["teletensor_owner_device_seconds_total", "bob"] == 0
    assert ("teletensor_op_calls_total", "neg") in samples(bob)
    assert not re.search(r'"ann"|counted', bob.get("/metrics").text + bob.get("/usage").text)

    usage = ok(root.get("/usage"))
    (model,) = [each for each in usage["models"] if each["name"] == "counted"]
    assert (model["owner"], model["calls"], model["failures"]) == ("ann", 4, 1)
    assert model["calls_per_second"] == 4 / 60
    assert 0 < model["median_seconds"] <= model["p95_seconds"]
    described = ok(root.get("/openapi.json"))["paths"]["/usage"]["get"]["responses"]["200"]
    jsonschema.validate(usage, described["content"]["application/json"]["schema"])


def test_the_series_by_owner_are_bounded(server_with):
    keys = [f"--api-key=o{n:03}:o{n:03}-secret" for n in range(300)]
    server = server_with(*keys, "--admin=o000")
    for owner in ("o001", "o298", "o299"):
        with caller(server, owner) as http:
            ok(http.put("/tensors/x", json=KILOBYTE))
    with caller(server, "o000") as http:
        found = samples(http)
    sizes = {key[1]: size for key, size in found.items() if "owner_memory" in key[0]}
    assert (len(sizes), sizes["o001"], sizes[""]) == (257, 1000, 2000)


def test_on_a_terminal_top_runs_until_it_is_interrupted(team, working):
    ours, theirs = pty.openpty()
    env = {**os.environ, "TELETENSOR_URL": team.url, "TELETENSOR_API_KEY": "root-secret"}
    line = [sys.executable, "-m", "teletensor", "top"]
    with subprocess.Popen(line, stdout=theirs, env={**env, "LINES": "50"}) as top:
        os.close(theirs)
        with contextlib.closing(os.fdopen(ours, "rb", 0)) as screen:
            shown = b""
            while b"ann/" not in shown:
                shown += screen.read(4096)
            top.send_signal(signal.SIGINT)
            assert top.wait(PATIENCE_SECONDS) == 0
    assert b"Share" in shown
    assert re.search(rb"Memory +Cached +Limit", shown)


def test_with_no_keys_everyone_is_an_admin(http):
    assert ok(http.get("/usage"))["admin"]
    assert 'owner="default"' in http.get("/metrics").text


def test_on_an_anonymous_server_nobody_is_an_admin(server_with):
    server = server_with("--allow-anonymous")
    with server.http(headers={"x-session-id": "mine"}) as mine, server.http() as stranger:
        ok(mine.post("/session"))
        assert not ok(stranger.get("/usage"))["admin"]
        assert "owner=" not in stranger.get("/metrics").text
        assert_error(stranger.put("/weights/x?shared=true", content=GOOD), 403, "forbidden")
        path = f"/sessions/default/{leased(stranger, 'default')[0]['id']}"
        for each in (path, "/sessions/default/default"):
            assert_error(stranger.delete(each), 403, "forbidden", "X-Session-Id")
        assert_error(stranger.post("/session/cancel"), 403, "forbidden", "X-Session-Id")
        ok(mine.post("/session/cancel"))
        ok(mine.delete(path))


def test_with_keys_nobody_is_an_admin_unless_named():
    access = Access(Keys(["secret"]), [], [], is_local=True)
    assert access.role_of("default").name == "OWNER"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--api-key=alice:x --admin=alice --admin=alise", "owner 'alise'; did you mean 'alice'"),
        ("--admin=alice", "unknown owner 'alice'"),
        ("--allow-anonymous --admin=default", "--admin needs keys"),
    ],
)
def test_an_unknown_admin_stops_the_start(monkeypatch, flags, cause):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    result = CliRunner().invoke(serve, ["--port=0", *flags.split()])
    assert (result.exit_code, cause in result.output) == (1, True), result.output


def test_a_loaded_model_shows_as_cached_memory_until_it_is_deleted(root, ann):
    def cached_bytes():
        return ok(ann.get("/usage"))["devices"][0]["cached_bytes"]

    text = "lookup (int64[n] ids) => (float[n] found) { found = Gather(table, ids) }"
    model = parse_model(text, table=np.ones(2**13, np.float32)).SerializeToString()
    ok(root.put("/models/table?shared=true", content=model))
    loaded = cached_bytes()
    ok(root.delete("/models/table?shared=true"))
    assert loaded - cached_bytes() >= 2**15
