"""Storing models: `/models`, its files, and what a push may do to the calls around it."""

import base64
import concurrent.futures
import hashlib

import jsonschema
import pytest
from onnx.helper import make_node

from support.models import make_model
from support.servers import Server
from support.sessions import eventually
from support.stored_models import DOUBLE, TRIPLE, call, place, push, result, scaled
from support.weight_sets import GOOD, files, ok, sha256
from support.wire import assert_error

NET = {"models/ann/net.safetensors"}


def send_push(server, file, declared_bytes):
    connection = server.connect()
    head = (
        f"PUT /models/net HTTP/1.1\r\nAuthorization: Bearer ann\r\nContent-Length: {declared_bytes}"
    )
    connection.sendall(f"{head}\r\n\r\n".encode() + file)
    return connection


def test_a_push_sets_the_options_of_an_unchanged_file(ann, data_dir):
    described = {
        "name": "net",
        "version": sha256(DOUBLE),
        "inputs": [{"name": "x", "dtype": "float32", "shape": ["rows", 3]}],
        "outputs": [
            {"name": "y", "dtype": "float32", "shape": ["rows", 3]},
            {"name": "minus", "dtype": "float32", "shape": [None, 3]},
        ],
    }
    assert ok(ann.get("/models/net")) == {**described, "precision": None, "max_batch": None}
    options = {"precision": "medium", "max_batch": 8}
    reply = push(ann, "net", DOUBLE, params=options, headers={"content-type": "image/png"})
    assert reply == ok(ann.get("/models/net")) == {**described, **options}
    assert files(data_dir) == NET


def test_a_model_is_listed_and_deleted_apart_from_a_weight_set_of_its_name(ann, data_dir, stored):
    ok(ann.put("/weights/net", content=GOOD))
    assert ok(ann.get("/models")) == {"models": {"net": {"bytes": len(stored[DOUBLE])}}}
    assert_error(call(ann, "nett"), 404, "unknown_model", "did you mean 'net'")
    assert result(ann, "net") == scaled(2)
    assert ok(ann.delete("/models/net")) == {}
    for reply in (ann.get("/models/net"), ann.delete("/models/net"), call(ann, "net")):
        assert_error(reply, 404, "unknown_model", "'net'")
    assert files(data_dir) == {"weights/ann/net.safetensors"}
    ok(ann.delete("/weights/net"))


def test_a_call_may_have_the_content_type_that_curl_gives_it(ann):
    headers = {"content-type": "application/x-www-form-urlencoded"}
    body = b'{"inputs": {"x": [[1, 2, 3]]}}'
    reply = ok(ann.post("/models/net?format=list", content=body, headers=headers))
    assert (reply["version"], reply["outputs"]["y"]["data"]) == (sha256(DOUBLE), [[2, 4, 6]])


def test_owners_are_kept_apart(ann, bob, data_dir, stored):
    assert result(ann, "net") == scaled(2)
    assert ok(bob.get("/models")) == {"models": {}}
    for reply in (bob.get("/models/net"), bob.delete("/models/net"), call(bob, "net")):
        assert_error(reply, 404, "unknown_model", "there are none")
    assert_error(bob.get("/v2/models/net"), 404, "unknown_op")
    place(data_dir, "bob", "net", stored[TRIPLE])
    assert (result(ann, "net"), result(bob, "net")) == (scaled(2), scaled(3))


@pytest.mark.parametrize("name", ["", "..%2Fann%2Fnet", "net/", ".hidden", "net%00", "x" * 129])
def test_a_bad_name_reaches_no_file(ann, bob, data_dir, name):
    for method in ("GET", "PUT", "POST", "DELETE"):
        reply = bob.request(method, f"/models/{name}", content=b"{}")
        assert_error(reply, 422, "invalid_argument", "the name of a model")
    assert files(data_dir) == NET


def test_calls_get_one_whole_version_while_a_model_is_replaced(ann):
    factors, seen = {sha256(DOUBLE): 2, sha256(TRIPLE): 3}, []
    with concurrent.futures.ThreadPoolExecutor(1) as threads:
        pushed = threads.submit(push, ann, "net", TRIPLE)
        while not pushed.done():
            reply = ok(call(ann, "net"))
            seen.append(factors[reply["version"]])
            assert reply["outputs"]["y"]["data"] == scaled(seen[-1])
    assert pushed.result()["version"] == sha256(TRIPLE)
    assert seen == sorted(seen)
    assert result(ann, "net", version=sha256(TRIPLE)) == scaled(3)
    assert_error(call(ann, "net", version=sha256(DOUBLE)), 409, "weights_changed", sha256(TRIPLE))


WRONG_DIGEST = f"sha-256=:{base64.b64encode(hashlib.sha256(DOUBLE).digest()).decode()}:"
FAILED_PUSHES = {
    "a wrong digest": ({"headers": {"content-digest": WRONG_DIGEST}}, "Content-Digest"),
    "an unknown option": ({"params": {"max_bach": 2}}, "did you mean 'max_batch'"),
    "an unknown precision": ({"params": {"precision": "low"}}, "precision"),
    "no rows": ({"params": {"max_batch": 0}}, "max_batch"),
    "rows in words": ({"params": {"max_batch": "two"}}, "max_batch"),
}


@pytest.mark.parametrize("case", FAILED_PUSHES)
def test_a_bad_request_keeps_the_stored_version(ann, data_dir, case):
    options, word = FAILED_PUSHES[case]
    assert_error(ann.put("/models/net", content=TRIPLE, **options), 422, "invalid_argument", word)
    assert (files(data_dir), result(ann, "net")) == (NET, scaled(2))


def test_only_a_push_takes_the_options(ann):
    assert_error(ann.get("/models/net?precision=high"), 422, "invalid_argument", "query")


def test_a_bad_file_keeps_the_stored_version(ann, data_dir):
    assert_error(ann.put("/models/net", content=TRIPLE[:-20]), 422, "invalid_model")
    assert (files(data_dir), result(ann, "net")) == (NET, scaled(2))


@pytest.mark.parametrize("missing_bytes", [1, 0])
def test_a_client_that_leaves_its_push_leaves_nothing(ann, keeper, data_dir, missing_bytes):
    logged = keeper.output().count("status=499")
    with send_push(keeper, TRIPLE, len(TRIPLE) + missing_bytes):
        # The second file is the conversion's.
        eventually(lambda: len(files(data_dir) - NET) == 2 - missing_bytes)
    eventually(lambda: keeper.output().count("status=499") > logged)
    assert (files(data_dir), result(ann, "net")) == (NET, scaled(2))


def test_servers_share_a_folder_and_one_that_is_killed_in_a_push_harms_nothing(ann, data_dir):
    with Server("--data-dir", data_dir, "--api-key=ann:ann") as second:
        with second.http(headers=ann.headers) as other:
            assert result(other, "net") == result(ann, "net") == scaled(2)
            push(ann, "net", TRIPLE)
            assert result(other, "net") == scaled(3)
        with send_push(second, DOUBLE, len(DOUBLE)):
            eventually(lambda: len(files(data_dir) - NET) == 2)
            second.stop()
    eventually(lambda: files(data_dir) == NET)
    assert result(ann, "net", version=sha256(TRIPLE)) == scaled(3)


def test_a_damaged_file_asks_for_another_push(ann, data_dir, stored):
    place(data_dir, "ann", "net", stored[DOUBLE][:-1])
    for reply in (ann.get("/models/net"), call(ann, "net")):
        assert_error(reply, 500, "internal", "push it again")
    for route in ("", "/config", "/ready"):
        reply = ann.get(f"/v2/models/net{route}")
        assert reply.status_code == 500
        assert "push it again" in reply.json()["error"]


def test_names_in_a_model_stay_text_and_reach_neither_the_log_nor_the_metrics(ann, keeper):
    odd = 'zebra"} 1\r\nstatus=200 \x1b[31m<script>'
    node = make_node("Neg", [odd], [odd * 2], name=odd)
    model = make_model([node], {odd: ("float32", [odd])}, {odd * 2: ("float32", [odd])})
    described = push(ann, "okapi", model.SerializeToString())
    assert described["inputs"] == [{"name": odd, "dtype": "float32", "shape": [odd]}]
    assert ok(call(ann, "okapi", inputs={odd: [1]}))["outputs"][odd * 2]["data"] == [-1]
    assert call(ann, "okapi", inputs={odd: [[1]]}).status_code == 422
    tensor = {"name": odd, "datatype": "FP32", "shape": [1], "data": [1]}
    reply = ann.post("/v2/models/okapi/infer", json={"inputs": [tensor]})
    assert ok(reply)["outputs"][0]["name"] == odd * 2
    keeper.wait_for(reply.headers["x-request-id"])
    metrics = ann.get("/metrics").text
    assert 'teletensor_requests_total{op="",route="/models/{name}",status="422"}' in metrics
    assert "zebra" not in metrics + keeper.output()
    assert "okapi" not in metrics


def test_the_openapi_examples_run_and_fit_their_schemas(ann):
    document = ann.get("/openapi.json").json()
    schemas = {"components": document["components"]}

    def check(method, path, **options):
        operation = document["paths"][path][method]
        if "json" in options:
            content = operation["requestBody"]["content"]["application/json"]
            options["json"] = content["example"] | options["json"]
            jsonschema.validate(options["json"], content["schema"] | schemas)
        examples = {each["name"]: each.get("example") for each in operation["parameters"]}
        reply = ok(ann.request(method, path.format_map(examples | {"model": "net"}), **options))
        content = operation["responses"]["200"]["content"]["application/json"]
        jsonschema.validate(reply, content["schema"] | schemas)
        return reply

    check("post", "/models/{name}", json={})
    assert "profile" in check("post", "/models/{name}", json={"profile": True, "store": {"y": "y"}})
    step = {"model": "net", "inputs": {"x": {"id": "y"}}, "store": {"y": "a"}}
    batch = {"steps": [step], "describe": ["y", "none"], "fetch": [], "free": []}
    assert check("post", "/run", json=batch)["described"][1] is None
    for path in ("/models", "/models/{name}", "/v2/models/stats", "/v2/models/{model}/stats"):
        check("get", path)
    check("delete", "/models/{name}")
    ok(ann.delete("/session"))
