"""Stored models, with Triton's own client."""

import time

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException

from support.patience import PATIENCE_SECONDS
from support.stored_models import DOUBLE, ROWS, TRIPLE, call, place, scaled
from support.weight_sets import ok, sha256
from support.wire import assert_error
from teletensor.spec.ops import PUBLIC_OPS


def key():
    """The client writes into the headers that it is given."""
    return {"Authorization": "Bearer ann"}


@pytest.fixture
def v2(keeper, ann):
    address = keeper.url.removeprefix("http://")
    with triton.InferenceServerClient(address, network_timeout=PATIENCE_SECONDS) as client:
        yield client


def given(name="x", rows=ROWS, binary=True):
    array = np.array(rows, np.float32)
    return triton.InferInput(name, list(array.shape), "FP32").set_data_from_numpy(array, binary)


def test_metadata_config_and_index(v2):
    metadata, config = (
        v2.get_model_metadata("net", headers=key()),
        v2.get_model_config("net", headers=key()),
    )
    assert metadata["inputs"] == [{"name": "x", "datatype": "FP32", "shape": [-1, 3]}]
    assert [each["name"] for each in metadata["outputs"]] == ["y", "minus"]
    assert config["input"] == [
        {"name": "x", "data_type": "TYPE_FP32", "dims": [-1, 3], "optional": False}
    ]
    assert [each["name"] for each in v2.get_model_repository_index(headers=key())] == [
        "net",
        *PUBLIC_OPS,
    ]
    versions = "", "1", sha256(DOUBLE), sha256(TRIPLE), "2"
    assert [v2.is_model_ready("net", each, headers=key()) for each in versions] == [True] * 3 + [
        False
    ] * 2


@pytest.mark.parametrize("binary", [True, False])
def test_inference(v2, binary):
    both = v2.infer("net", [given(binary=binary)], request_id="mine", headers=key())
    assert both.get_response().items() >= {"id": "mine", "model_name": "net"}.items()
    assert [both.as_numpy(name).tolist() for name in ("y", "minus")] == [scaled(2), scaled(-2)]
    outputs = [triton.InferRequestedOutput("minus", binary)]
    options = {"parameters": {"device": "cpu", "precision": "high", "seed": 1}, "priority": 1}
    one = v2.infer("net", [given()], sha256(DOUBLE), outputs, **options, headers=key())
    assert ("data" in one.get_output("minus")) != binary
    assert (one.as_numpy("y"), one.as_numpy("minus").tolist()) == (None, scaled(-2))


@pytest.mark.parametrize(
    ("model", "inputs", "options", "words"),
    [
        ("nett", [given()], {}, "did you mean 'net'"),
        ("net", [given()], {"model_version": "2"}, "only version 1"),
        ("net", [given()], {"model_version": sha256(TRIPLE)}, "has been replaced"),
        ("net", [given("z")], {}, "unknown input 'z'"),
        ("net", [], {}, "'x' is missing"),
        ("net", [given()] * 2, {}, "given twice"),
        ("net", [given(rows=[[1, 2]])], {}, r"input 'x'.*\[1, 2\]"),
        ("net", [given()], {"outputs": [triton.InferRequestedOutput("z")]}, "unknown output 'z'"),
        ("net", [given()], {"parameters": {"store": "x"}}, "unknown parameter 'store'"),
    ],
)
def test_the_client_can_show_each_error(v2, model, inputs, options, words):
    with pytest.raises(InferenceServerException, match=words):
        v2.infer(model, inputs, **options, headers=key())


def test_a_model_hides_an_op_from_its_owner_alone_and_only_here(v2, ann, bob, data_dir, stored):
    place(data_dir, "ann", "neg", stored[TRIPLE])
    assert v2.infer("neg", [given()], headers=key()).as_numpy("y").tolist() == scaled(3)
    assert [each["name"] for each in v2.get_model_repository_index(headers=key())].count("neg") == 1
    assert ok(bob.get("/v2/models/neg"))["inputs"][0]["name"] == "input"
    assert ok(ann.post("/ops/neg?format=list", json={"input": [1]}))["output"]["data"] == [-1]
    ok(ann.delete("/models/neg"))
    assert v2.infer("neg", [given("input")], headers=key()).as_numpy("output").tolist() == scaled(
        -1
    )


def test_statistics_count_the_calls_by_every_route(v2, ann, bob, data_dir, stored):
    assert "statistics" in v2.get_server_metadata(headers=key())["extensions"]
    started_ms = int(time.time() * 1000)
    v2.infer("net", [given()], headers=key())
    with pytest.raises(InferenceServerException):
        v2.infer("net", [], headers=key())
    place(data_dir, "ann", "net", stored[TRIPLE])
    ok(call(ann, "net"))
    every = v2.get_inference_statistics(headers=key())
    assert every == v2.get_inference_statistics("net", "1", headers=key())
    (net,) = every["model_stats"]
    assert (net["name"], net["inference_count"], net["execution_count"]) == ("net", 2, 2)
    times = net["inference_stats"]
    assert (times["success"]["count"], times["fail"]["count"]) == (2, 1)
    assert times["success"]["ns"] > 0
    assert started_ms <= net["last_inference"] <= time.time() * 1000
    assert ok(bob.get("/v2/models/stats")) == ok(ann.get("/v2/models/neg/stats"))
    assert ok(bob.get("/v2/models/stats")) == {"model_stats": []}
    assert_error(bob.get("/v2/models/net/stats"), 404, "unknown_op")
