"""Weight sets and models that an admin has stored for every owner."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save

import teletensor as tt
from support import stored_models as models
from support.stored_models import DOUBLE, ROWS, TRIPLE, place, scaled
from support.team import command
from support.weight_sets import GOOD, NEWER, TABLE, copy, files, ok, push, read, sha256
from support.wire import assert_error

SHARED = {"shared": "true"}
INFER = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [2, 3], "data": ROWS}]}


def connect(team, owner):
    return tt.connect(team.url, api_key=f"{owner}-secret")


def zeros(size):
    return save({"w": np.zeros(size, np.uint8)})


def test_an_owners_own_set_hides_the_shared_one_for_as_long_as_it_exists(root, ann, bob):
    push(root, "table", GOOD, params=SHARED)
    assert read(ann, "table/w", version=sha256(GOOD)) == TABLE.tolist()
    assert (
        ok(ann.get("/weights/table")).items() >= {"version": sha256(GOOD), "shared": True}.items()
    )

    assert "shared" not in push(ann, "table", NEWER)
    assert read(ann, "table/w") == (TABLE + 100).tolist()
    assert read(bob, "table/w") == TABLE.tolist()
    assert ok(ann.get("/weights/table", params=SHARED))["version"] == sha256(GOOD)

    ok(ann.delete("/weights/table"))
    assert read(ann, "table/w") == TABLE.tolist()
    push(root, "table", NEWER, params=SHARED)
    assert_error(copy(ann, "table/w", version=sha256(GOOD)), 409, "weights_changed")
    assert_error(ann.get("/weights/tabel"), 404, "unknown_weight", "did you mean 'table'")
    ok(root.delete("/weights/table", params=SHARED))
    assert_error(copy(ann, "table/w"), 404, "unknown_weight")


def test_an_own_set_that_is_not_loaded_yet_hides_a_shared_one_that_is(team, root, ann):
    push(root, "table", GOOD, params=SHARED)
    (team.data_dir / "weights/ann").mkdir()
    (team.data_dir / "weights/ann/table.safetensors").write_bytes(NEWER)
    assert read(ann, "table/w") == (TABLE + 100).tolist()


@pytest.mark.parametrize("kind", ["weights", "models"])
def test_only_an_admin_changes_what_is_shared(team, root, ann, stored_double, kind):
    push(root, "net", GOOD, params=SHARED)
    place(team.data_dir, "@shared", "net", stored_double)
    before = files(team.data_dir)
    body = NEWER if kind == "weights" else TRIPLE
    assert_error(ann.put(f"/{kind}/new", content=body, params=SHARED), 403, "forbidden", "--admin")
    assert_error(ann.delete(f"/{kind}/net", params=SHARED), 403, "forbidden")
    for http in (ann, root):
        reply = http.delete(f"/{kind}/net")
        assert (reply.status_code, "shared=true" in reply.text) == (404, True)
        assert ok(http.get(f"/{kind}", params={"shared": "false"})) == {kind: {}}
        assert list(ok(http.get(f"/{kind}", params=SHARED))[kind]) == ["net"]
    assert_error(ann.get(f"/{kind}?shared=yes"), 422, "invalid_argument", "true or false")
    assert_error(ann.delete(f"/{kind}/..%2F@shared%2Fnet"), 422, "invalid_argument")
    assert files(team.data_dir) == before


def test_shared_files_have_their_own_limit_and_count_against_no_owner(root):
    push(root, "large", zeros(70_000), params=SHARED)
    push(root, "own", zeros(35_000))
    reply = root.put("/weights/more", content=zeros(35_000), params=SHARED)
    assert_error(reply, 413, "too_large", "--max-shared-bytes")
    reply = root.put("/weights/more", content=zeros(10_000))
    assert_error(reply, 413, "too_large", "--max-weights-bytes")


def test_a_shared_model_runs_on_every_route(team, ann, bob, stored_double):
    place(team.data_dir, "@shared", "everyones", stored_double)
    cached = ok(ann.get("/info"))["devices"][0]["cached_bytes"]
    assert ok(ann.get("/v2/models/everyones/ready"))["ready"]
    assert_error(models.call(ann, "everyones", version="0" * 64), 409, "weights_changed")
    assert ok(ann.get("/info"))["devices"][0]["cached_bytes"] <= cached

    assert models.result(ann, "everyones") == scaled(2)
    reply = ok(ann.post("/v2/models/everyones/infer", json=INFER))
    assert reply["outputs"][0]["data"] == np.ravel(scaled(2)).tolist()
    assert "everyones" in [each["name"] for each in ok(ann.post("/v2/repository/index"))]
    with connect(team, "ann") as client:
        assert client.models.open("everyones")(client.tensor(ROWS))["y"].tolist() == scaled(2)

    for http, count in ((ann, 3), (bob, 0)):
        (statistics,) = ok(http.get("/v2/models/stats"))["model_stats"]
        assert (statistics["name"], statistics["inference_count"]) == ("everyones", count)


def test_under_v2_only_an_owners_own_model_hides_an_op(team, ann, bob, stored_double):
    place(team.data_dir, "@shared", "neg", stored_double)
    place(team.data_dir, "bob", "neg", stored_double)
    assert ok(ann.get("/v2/models/neg"))["inputs"][0]["name"] == "input"
    assert ok(ann.get("/v2/models/stats"))["model_stats"] == []
    assert ok(bob.get("/v2/models/neg"))["inputs"][0]["name"] == "x"
    assert models.result(ann, "neg") == scaled(2)


def test_a_push_of_the_shared_file_still_makes_the_callers_own_copy(team, tmp_path, stored_double):
    (path := tmp_path / "file").write_bytes(GOOD)
    place(team.data_dir, "@shared", "net", stored_double)
    with connect(team, "root") as admin, connect(team, "ann") as client:
        admin.weights.push("table", path)
        admin.weights.push("table", path, shared=True)
        assert client.weights.open("table").version == sha256(GOOD)
        with pytest.raises(tt.AuthError, match="only an admin"):
            client.weights.push("table", path, shared=True)
        weights, model = client.weights.push("table", path), client.models.push("net", DOUBLE)
        admin.weights.delete("table", shared=True)
        admin.models.delete("net", shared=True)
        assert client.weights.list(shared=True) == client.models.list(shared=True) == {}
        assert weights["w"].tolist() == TABLE.tolist()
        assert model(np.float32(ROWS))["y"].tolist() == scaled(2)


def test_the_commands_take_shared(team, tmp_path):
    (path := tmp_path / "file").write_bytes(GOOD)
    for owner, line, status, text in (
        ("ann", f"push table {path} --shared", 1, "only an admin"),
        ("root", f"push table {path} --shared", 0, "table: stored; shared"),
        ("root", f"push table {path} --shared", 0, "table: already on the server; shared"),
        ("ann", "ls --shared", 0, "table  weight set"),
        ("ann", "rm table", 1, "not yours but shared"),
        ("ann", "rm table --shared", 1, "only an admin"),
        ("root", "rm table --shared", 0, "removed the shared weight set"),
    ):
        result = command(team, owner, *line.split())
        assert (result.exit_code, text in result.output) == (status, True), result.output
    assert not files(team.data_dir)


def test_the_documented_steps_give_an_owner_what_was_stored_before_keys(team, ann, stored_double):
    place(team.data_dir, "default", "net", stored_double)
    (team.data_dir / "weights/default").mkdir(parents=True)
    for name in ("table", "taken"):
        (team.data_dir / f"weights/default/{name}.safetensors").write_bytes(GOOD)
    push(ann, "taken", NEWER)
    assert_error(copy(ann, "table/w"), 404, "unknown_weight")

    page = (Path(__file__).parents[3] / "docs/operate/security.md").read_text()
    steps = re.search(r"## Adding keys later\n.*?```sh\n(.*?)```", page, re.DOTALL)[1]
    subprocess.run(["sh", "-c", steps.replace("alice", "ann")], cwd=team.data_dir, check=False)
    assert read(ann, "table/w") == TABLE.tolist()
    assert read(ann, "taken/w") == (TABLE + 100).tolist()
    assert models.result(ann, "net") == scaled(2)


@pytest.mark.parametrize("shared", ["true", "false"])
def test_calling_a_weight_set_says_that_it_is_no_model(root, shared):
    ok(root.put("/weights/net", params={"shared": shared}, content=GOOD))
    assert_error(root.post("/models/net", json={}), 404, "unknown_model", "only a weight set")
