"""Models under the quotas on disk and memory."""

import concurrent.futures
import contextlib
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx.helper import make_node
from safetensors.numpy import save

from support.models import make_model
from support.servers import Server
from support.sessions import eventually
from support.stored_models import DOUBLE, call, place, push
from support.weight_sets import GOOD, MIB, files, ok
from support.wire import assert_error, spread

reads_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
# Half of the memory may be cached, which is room for three tables.
LIMITS = "--max-memory-bytes=28MiB", "--max-weights-bytes=22MiB", "--max-weight-sets=5"
LIMITS += ("--max-model-nodes=8",)
TABLE = np.arange(MIB, dtype=np.float32).reshape(-1, 4)


@pytest.fixture(scope="module")
def tight_server(tmp_path_factory):
    """With its folder, and the stored file of a model that looks rows up in `TABLE`."""
    folder = tmp_path_factory.mktemp("data")
    node, rows = make_node("Gather", ["table", "x"], ["y"]), {"y": ("float32", [None, 4])}
    model = make_model([node], {"x": ("int64", [None])}, rows, {"table": TABLE})
    with (
        Server("--data-dir", folder, *LIMITS, "--lease-seconds=2") as server,
        server.http() as http,
    ):
        push(http, "a", model.SerializeToString())
        yield server, folder, (folder / "models/default/a.safetensors").read_bytes()


@pytest.fixture
def tight(tight_server):
    """It has five such models, and none is loaded."""
    server, folder, table_model = tight_server
    with server.http() as http:
        for name in "abcde":
            http.delete(f"/models/{name}")
            # Its version tells it from the others.
            marked = re.sub(b"[0-9a-f]{64}", name.encode() * 64, table_model, count=1)
            place(folder, "default", name, marked)
        yield http
        http.delete("/session")


@pytest.fixture
def mapped(tight_server):
    """Gives the names of the mapped models, once for each mapping, which keeps a file open."""

    def names():
        for link in Path(f"/proc/{tight_server[0].process.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                if str(link.readlink()).endswith("(deleted)"):
                    with link.open("rb") as file:
                        yield from re.findall(rb"([a-e])\1{63}", file.read(4096))

    return lambda: b"".join(sorted(names())).decode()


def look_up(http, name):
    reply = ok(call(http, name, inputs={"x": [7, 0]}))
    assert reply["outputs"]["y"]["data"] == TABLE[[7, 0]].tolist()


@reads_proc
def test_more_models_than_fit_are_served_and_the_least_recently_used_is_unloaded(tight, mapped):
    for name in "abcad":
        look_up(tight, name)
    assert mapped() == "acd"
    for name in "ebcd":
        look_up(tight, name)
    assert mapped() == "bcd"
    assert 12 * MIB < ok(tight.get("/info"))["devices"][0]["cached_bytes"] <= 14 * MIB
    assert ok(tight.get("/v2/models/a/stats"))["model_stats"][0]["inference_count"] == 2


@reads_proc
def test_describing_a_model_unloads_no_other(tight, mapped):
    for name in "abc":
        look_up(tight, name)
    for path in ("/models/d", "/v2/models/e", "/v2/models/e/config", "/v2/models/e/ready"):
        ok(tight.get(path))
    assert mapped() == "abc"


@reads_proc
def test_calls_that_come_together_share_one_copy(tight, mapped):
    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        list(threads.map(look_up, [tight] * 8, "a" * 8))
    assert mapped() == "a"


@reads_proc
def test_models_make_way_for_tensors_and_then_load_without_counting_their_weights(tight, mapped):
    for name in "abc":
        look_up(tight, name)
    ok(tight.post("/ops/copy", json={"input": spread(26 * MIB // 4), "store": "x"}))
    assert mapped() == ""
    look_up(tight, "d")
    assert mapped() == "d"
    assert ok(tight.get("/info"))["devices"][0]["cached_bytes"] < MIB


@reads_proc
def test_the_mapping_of_a_file_that_another_server_removed_is_let_go(tight, tight_server, mapped):
    look_up(tight, "a")
    assert mapped() == "a"
    (tight_server[1] / "models/default/a.safetensors").unlink()
    eventually(lambda: mapped() == "")


def test_models_and_weight_sets_share_one_quota_and_are_counted_apart(tight, tight_server):
    before, large = files(tight_server[1]), save({"w": np.zeros(3 * MIB, np.uint8)})
    assert_error(tight.put("/models/f", content=DOUBLE), 413, "too_large", "6 models")
    assert_error(tight.put("/weights/a", content=large), 413, "too_large", "--max-weights-bytes")
    assert files(tight_server[1]) == before
    ok(tight.put("/weights/a", content=GOOD))
    ok(tight.delete("/models/e"))
    ok(tight.put("/weights/a", content=large))
    reply = tight.put("/models/e", content=bytes(3 * MIB))
    assert_error(reply, 413, "too_large", "--max-weights-bytes")
    ok(tight.delete("/weights/a"))


def too_many_nodes():
    nodes = [make_node("Neg", [f"x{n}"], [f"x{n + 1}"]) for n in range(9)]
    return make_model(nodes, {"x0": ("float32", [1])}, {"x9": ("float32", [1])})


def too_large_once_folded():
    nodes = [make_node("Range", ["zero", "end", "one"], ["r"]), make_node("Add", ["x", "r"], ["y"])]
    constants = {"zero": np.int64(0), "end": np.int64(2**27), "one": np.int64(1)}
    return make_model(nodes, {"x": ("int64", [1])}, {"y": ("int64", [None])}, constants)


@pytest.mark.parametrize(
    ("make", "word"), [(too_many_nodes, "nodes"), (too_large_once_folded, "--max-weights-bytes")]
)
def test_a_model_past_a_limit_keeps_the_stored_version(tight, tight_server, make, word):
    before = files(tight_server[1])
    assert_error(tight.put("/models/a", content=make().SerializeToString()), 413, "too_large", word)
    assert files(tight_server[1]) == before
    look_up(tight, "a")
