"""The Open Inference Protocol, with Triton's own client."""

import asyncio
import json

import numpy as np
import pytest
import tritonclient.http as triton
import tritonclient.http.aio as triton_aio
from safetensors.numpy import save
from tritonclient.utils import InferenceServerException, triton_to_np_dtype

from support.patience import PATIENCE_SECONDS
from support.wire import assert_error
from teletensor.spec.ops import PUBLIC_OPS

INTEGERS = [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
DATATYPES = ["BOOL", *INTEGERS, "FP16", "BF16", "FP32", "FP64"]
# The client sends BF16 only as binary.
FORMS = [(d, binary) for d in DATATYPES for binary in (True, False) if binary or d != "BF16"]


@pytest.fixture
def v2(server):
    address = server.url.removeprefix("http://")
    with triton.InferenceServerClient(address, network_timeout=PATIENCE_SECONDS) as client:
        yield client


def given(name, values, datatype="FP32", binary=True):
    array = np.asarray(values, triton_to_np_dtype(datatype))
    return triton.InferInput(name, list(array.shape), datatype).set_data_from_numpy(array, binary)


def extremes(datatype):
    dtype = triton_to_np_dtype(datatype)
    if datatype in INTEGERS:
        return np.array([[np.iinfo(dtype).min, 1], [0, np.iinfo(dtype).max]], dtype)
    return np.array([[0, -1.5], [np.nan, -np.inf]]).astype(dtype)


def assert_same(result, array, datatype):
    assert result.get_output("output")["datatype"] == datatype
    got = result.as_numpy("output")
    assert (got.dtype, got.shape, got.tobytes()) == (array.dtype, array.shape, array.tobytes())


@pytest.mark.parametrize(("datatype", "binary"), FORMS)
def test_every_dtype_comes_back_exactly(v2, datatype, binary):
    array, outputs = extremes(datatype), [triton.InferRequestedOutput("output", binary)]
    result = v2.infer("copy", [given("input", array, datatype, binary)], outputs=outputs)
    assert ("data" in result.get_output("output")) != binary
    assert_same(result, array, datatype)


def test_the_asyncio_client(server):
    async def talk():
        address = server.url.removeprefix("http://")
        async with triton_aio.InferenceServerClient(address, conn_timeout=PATIENCE_SECONDS) as v2:
            assert await v2.is_server_ready()
            assert (await v2.get_model_metadata("neg"))["name"] == "neg"
            for (datatype, binary), squeeze in zip(
                FORMS, [None, "gzip", "deflate"] * 9, strict=False
            ):
                array = extremes(datatype)
                result = await v2.infer(
                    "copy",
                    [given("input", array, datatype, binary)],
                    request_compression_algorithm=squeeze,
                    response_compression_algorithm=squeeze,
                )
                assert_same(result, array, datatype)
            with pytest.raises(InferenceServerException, match="did you mean 'clamp'"):
                await v2.infer("clam", [given("input", [1])])

    asyncio.run(talk())


def test_health_metadata_config_and_index(v2, client):
    assert v2.is_server_live()
    assert v2.is_server_ready()
    assert "binary_tensor_data" in v2.get_server_metadata()["extensions"]
    # Other tests push models to this server.
    names = [each["name"] for each in v2.get_model_repository_index()]
    assert names == [*dict.fromkeys([*client.models.list(), *PUBLIC_OPS])]
    ready = [v2.is_model_ready(*each) for each in (["neg"], ["neg", "1"], ["neg", "2"], ["nag"])]
    assert ready == [True, True, False, False]
    inputs = v2.get_model_metadata("embedding", "1")["inputs"]
    assert [(each["name"], each["datatype"]) for each in inputs] == [
        ("ids", "INT64"),
        ("table", "FP32"),
    ]
    assert v2.get_model_metadata("eq")["outputs"][0]["datatype"] == "BOOL"
    inputs = v2.get_model_config("conv1d")["input"]
    assert {e["name"]: e["optional"] for e in inputs} == {
        "input": False,
        "kernel": False,
        "bias": True,
    }
    assert [v2.get_model_config(name)["name"] for name in PUBLIC_OPS] == list(PUBLIC_OPS)


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_conv1d_with_a_stored_kernel_and_mixed_inputs(v2, http, compression):
    rng = np.random.default_rng(0)
    signal, taps = rng.integers(-9, 9, (1, 300_001)), np.float32([[[1, 10, 100]]])
    http.put("/weights/v2-model", content=save({"stem/taps": taps}))
    result = v2.infer(
        "conv1d",
        [given("bias", [0.5], binary=False), given("input", signal)],
        model_version="1",
        request_id="mine",
        sequence_id=7,
        priority=1,
        query_params={"for": "a-proxy"},
        timeout=10**6,
        parameters={"kernel": "v2-model/stem/taps", "padding": "[2, 0]", "stride": 2},
        request_compression_algorithm=compression,
        response_compression_algorithm=compression,
    )
    assert result.get_response()["id"] == "mine"
    wanted = np.correlate(np.pad(signal[0], (2, 0)), taps[0, 0])[::2] + 0.5
    np.testing.assert_array_equal(result.as_numpy("output"), [wanted])


def test_lists_of_tensors_in_place_ops_and_odd_shapes(v2):
    def infer(op, *inputs, **parameters):
        return v2.infer(op, inputs, parameters=parameters).as_numpy("output")

    parts = given("tensors[0]", [1, 2], "INT8"), given("tensors[1]", [3.5])
    assert infer("cat", *parts).tolist() == [1, 2, 3.5]
    assert infer("clamp_", given("input", [-1, 2]), min=0).tolist() == [0, 2]
    assert infer("sum", given("input", [[1, 2]])).tolist() == 3
    assert infer("neg", given("input", np.zeros((0, 3)))).shape == (0, 3)


def test_only_a_client_that_asks_for_one_encoding_gets_it(http):
    body = {"inputs": [{"name": "input", "datatype": "INT8", "shape": [1, 2], "data": [[1, 2]]}]}
    for accepted, used in (("gzip", "gzip"), ("gzip, deflate, br", None)):
        reply = http.post("/v2/models/neg/infer", json=body, headers={"accept-encoding": accepted})
        assert reply.headers.get("content-encoding") == used
        assert reply.json()["outputs"][0]["data"] == [-1, -2]


@pytest.mark.parametrize(
    ("model", "inputs", "options", "words"),
    [
        ("clam", [given("input", [1])], {}, "unknown model 'clam'"),
        ("neg", [given("input", [1])], {"model_version": "2"}, "only version 1"),
        ("neg", [given("input", [1, 2]).set_shape([3])], {}, "needs 3 elements"),
        ("neg", [given("input", [1, 2], binary=False).set_shape([3])], {}, "needs 3 elements"),
        ("neg", [given("input", [b"x"], "BYTES")], {}, "datatype 'BYTES'"),
        ("neg", [given("imput", [1])], {}, "did you mean 'input'"),
        ("neg", [given("input", [1])] * 2, {}, "given twice"),
        ("neg", [], {}, "'input' is missing"),
        ("softmax", [given("input", [1]), given("dim", [0])], {}, "parameters"),
        ("neg", [given("input", [1])], {"parameters": {"store": "x"}}, "no sessions"),
        ("neg", [given("input", [1])], {"outputs": [triton.InferRequestedOutput("y")]}, "'y'"),
        ("neg", [], {"parameters": {"input": "no-such/w"}}, "unknown weight set"),
        ("conv1d", [given("input", [[1]], "FP64"), given("kernel", [[[1]]])], {}, "cast kernel"),
    ],
)
def test_the_client_can_show_each_error(v2, model, inputs, options, words):
    with pytest.raises(InferenceServerException, match=words):
        v2.infer(model, inputs, response_compression_algorithm="gzip", **options)


@pytest.mark.parametrize(("size", "more", "sent"), [(8, 0, 4), (4, 0, 8), (-1, 0, 4), (4, 9, 4)])
def test_lengths_that_do_not_add_up(http, size, more, sent):
    tensor = {"name": "input", "datatype": "FP32", "shape": [1]}
    head = json.dumps({"inputs": [{**tensor, "parameters": {"binary_data_size": size}}]}).encode()
    headers = {"inference-header-content-length": str(len(head) + more)}
    reply = http.post("/v2/models/neg/infer", content=head + bytes(sent), headers=headers)
    assert_error(reply, 400, "malformed_request", "bytes")


def test_sizes_may_be_whole_floats(http):
    tensor = {"name": "input", "datatype": "INT8", "shape": [2.0]}
    head = json.dumps({"inputs": [{**tensor, "parameters": {"binary_data_size": 2.0}}]}).encode()
    headers = {"inference-header-content-length": str(len(head))}
    reply = http.post("/v2/models/neg/infer", content=head + bytes([1, 2]), headers=headers)
    assert reply.json()["outputs"][0]["data"] == [-1, -2]


def test_several_results_are_outputs_of_their_own_names(v2):
    assert [each["name"] for each in v2.get_model_metadata("aminmax")["outputs"]] == ["min", "max"]
    inputs = [given("input", [[1, 5], [4, 2]])]
    both = v2.infer("aminmax", inputs, parameters={"dim": 1})
    assert (both.as_numpy("min").tolist(), both.as_numpy("max").tolist()) == ([1, 2], [5, 4])
    one = v2.infer("aminmax", inputs, outputs=[triton.InferRequestedOutput("max")])
    assert (one.as_numpy("min"), one.as_numpy("max").tolist()) == (None, 5)


def test_the_outputs_may_follow_from_the_parameters(v2):
    inputs = [given("input", [[1, 5], [4, 2]])]
    assert v2.infer("max", inputs).as_numpy("output").tolist() == 5
    assert v2.infer("max", inputs, parameters={"axis": 1}).as_numpy("indices").tolist() == [1, 0]
    with pytest.raises(triton.InferenceServerException, match="unknown output 'indices'"):
        v2.infer("max", inputs, outputs=[triton.InferRequestedOutput("indices")])


def test_a_composite_and_an_op_with_no_tensor_operand(v2):
    options = {"normalized_shape": 2, "eps": 3.5}
    normed = v2.infer("rms_norm", [given("input", [3, 4])], parameters=options)
    np.testing.assert_allclose(normed.as_numpy("output"), [0.75, 1], rtol=1e-6)
    filled = v2.infer("full", [], parameters={"size": 3, "fill_value": 7})
    assert filled.as_numpy("output").tolist() == [7, 7, 7]
