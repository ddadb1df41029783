import copy
import json
import random
import sys
from http.client import HTTPResponse

import msgpack
import pytest

from support import wire
from support.servers import Server
from support.subsets import usually
from support.wire import assert_error, spread
from teletensor.spec.ops import OPS

STATUS = {"too_large": 413}


def typed(data, dtype="float32", **fields):
    return {"dtype": dtype, "data": data, **fields}


BAD_TENSORS = [
    (typed([1, 2], shape=[3]), "invalid_layout", "needs 3 elements of float32 but data holds 2"),
    (typed([1, 2], shape=[1]), "invalid_layout", "data holds 2"),
    (typed([1, 2], shape=[2], strides=[2]), "invalid_layout", "reaches element 2"),
    (typed([1, 2], shape=[2], strides=[-1]), "invalid_layout", "reaches element -1"),
    (typed([1, 2], shape=[2], offset=1), "invalid_layout", "reaches element 2"),
    (typed([], shape=[], offset=0), "invalid_layout", "holds 0"),
    (typed([], shape=[0], offset=-1), "invalid_layout", "negative"),
    (typed([1], shape=[1], strides=[1, 1]), "invalid_layout", "one stride for each"),
    (typed([1], shape=[-1, -1]), "invalid_layout", "negative"),
    (typed([1], shape=[1] * 33), "invalid_layout", "at most 32"),
    (typed([], shape=[2**32, 2**32]), "invalid_layout", "overflow"),
    (typed([], shape=[0, 2**40, 2**40]), "invalid_layout", "overflow"),
    (typed([1], shape=[5], strides=[2**62]), "invalid_layout", "overflow"),
    (typed([1], shape=[17], strides=[2**60 - 1]), "invalid_layout", "reaches element"),
    (typed("AAAA", shape=[1]), "invalid_layout", "3 bytes"),
    (typed([[1, 2, 3], [4, 5, 6]], shape=[3, 2]), "invalid_layout", "nested as [2, 3]"),
    (json.loads("[" * 40 + "]" * 40), "invalid_layout", "nested"),
    (spread(2**20, 2**20), "too_large", "--max-tensor-bytes"),
    (spread(2**20, *[1] * 31, dtype="int8"), "too_large", "--max-list-items"),
    (typed([], shape=[2**40, 0]), "too_large", "--max-list-items"),
    (typed([1], shape=[1.5]), "invalid_argument", "shape: expected an integer"),
    (typed([1], shape=[True]), "invalid_argument", "shape: expected an integer"),
    (typed([1], shape=1), "invalid_argument", "shape must be a list"),
    (typed([1], strides=[1]), "invalid_argument", "no 'shape'"),
    (typed("AAAAAA=="), "invalid_argument", "no 'shape'"),
    ({"data": [1]}, "invalid_argument", "no 'dtype'"),
    ({"dtype": "int8", "shape": [0]}, "invalid_argument", "no 'data'"),
    (typed([1], stride=[1]), "invalid_argument", "did you mean 'strides'?"),
    (typed([1], "flaot32"), "invalid_argument", "did you mean 'float32'?"),
    (typed([1], 32), "invalid_argument", "unknown dtype 32"),
    (typed({"0": 1}, shape=[1]), "invalid_argument", "data must be"),
    (typed("AA!AAA==", shape=[1]), "invalid_argument", "'!' at character 2"),
    (typed("AAéAAA==", shape=[1]), "invalid_argument", "'é' at character 2"),
    (typed("AAA=AAA=", shape=[1]), "invalid_argument", "after its padding"),
    (typed("AAAAA", shape=[1]), "invalid_argument", "cut short"),
    (typed("AAI=", "bool", shape=[2]), "invalid_argument", "byte 1 of data is 2"),
    ([[1, 2], [3]], "invalid_argument", "ragged"),
    ([[1], 2], "invalid_argument", "the one at [1] is not a list"),
    ([1, [2]], "invalid_argument", "ragged"),
    ([[1, None]], "invalid_argument", "at [0, 1]; got null"),
    (["1,5"], "invalid_argument", "'1,5'"),
    ([{}], "invalid_argument", "expected a number"),
    (typed([0, 256], "uint8"), "invalid_argument", "256 at [1] does not fit uint8"),
    (typed([-1], "uint64"), "invalid_argument", "does not fit"),
    (typed([2**63], "int64"), "invalid_argument", "does not fit"),
    (typed([1.5], "int32"), "invalid_argument", "1.5 at [0] does not fit"),
    (typed([1e17], "int64"), "invalid_argument", "without a point"),
    (typed(["NaN"], "int32"), "invalid_argument", "does not fit"),
    (typed([2], "bool"), "invalid_argument", "does not fit"),
    (typed(["Infinity", 70000], "float16"), "invalid_argument", "70000 at [1] does not fit"),
    (typed([1e39], "bfloat16"), "invalid_argument", "does not fit"),
    (typed(["9" * 400], "float64"), "invalid_argument", "does not fit"),
    (typed(["1e999"], "float64"), "invalid_argument", "1e999"),
    (5, "invalid_argument", "expected a tensor"),
    ("x" * 100_000, "invalid_argument", "expected a tensor"),
]

X, W = [[1, 2, 3]], [[[1, 2]]]
BAD_CALLS = [
    ("clamp", {"input": [1], "mni": 0}, "invalid_argument", "did you mean 'min'?"),
    ("clamp", {"input": [1], "mni": None}, "invalid_argument", "unknown argument"),
    ("clamp", {"input": None, "min": 0}, "invalid_argument", "'input' is missing"),
    ("clamp", {"input": [1], "min": None}, "invalid_argument", "at least one"),
    ("clamp", {"input": [1], "min": "low"}, "invalid_argument", "min: expected a number"),
    ("clamp", {"input": [1], "min": True}, "invalid_argument", "min: expected a number"),
    ("clamp", {"input": typed([1], "uint8"), "min": 300}, "invalid_argument", "300 does not fit"),
    ("clamp", {"input": typed([1], "bool"), "min": 0}, "dtype_mismatch", "bool"),
    ("clamp", {"input": typed([1], "uint64"), "min": typed([1], "int8")}, "dtype_mismatch", "cast"),
    ("clamp", {"input": [1, 2], "min": [1, 2, 3]}, "shape_mismatch", "input [2], min [3]"),
    ("clamp", {"input": spread(2**20, 1), "min": spread(2**20)}, "too_large", "the result"),
    ("clamp", {"input": [1], "min": 0, "device": "cuda:99"}, "device_unavailable", "cpu"),
    ("clamp", {"input": [1], "min": 0, "device": "gpu"}, "invalid_argument", "cuda:N"),
    ("clamp_", {"input": typed([1], "int8"), "min": 0.5}, "dtype_mismatch", "float32 result"),
    ("clamp_", {"input": [1], "min": [1, 2]}, "shape_mismatch", "beyond input [1]"),
    ("clamp_", {"input": spread(2), "min": 0}, "invalid_layout", "overlap"),
    ("hardtanh", {"input": [1], "min_val": [0]}, "invalid_argument", "expected a number"),
    ("hardtanh_", {"input": [1], "min_val": 2}, "invalid_argument", "above max_val 1"),
    ("copy_", {"input": [1], "src": [[1]]}, "shape_mismatch", "does not broadcast"),
    ("copy_", {"input": typed([1], "int8"), "src": [0.5]}, "dtype_mismatch", "cast src to int8"),
    (
        "embedding",
        {"ids": [0, 2], "table": [[1], [2]]},
        "index_out_of_range",
        "id 2 at position [1]",
    ),
    ("embedding", {"ids": [0.5], "table": [[1]]}, "invalid_argument", "ids: 0.5"),
    ("embedding", {"ids": typed([0]), "table": [[1]]}, "dtype_mismatch", "integers"),
    ("embedding", {"ids": [0], "table": [1]}, "shape_mismatch", "[vocab, hidden]"),
    (
        "embedding",
        {"ids": spread(*[1] * 32, dtype="int8"), "table": [[1]]},
        "invalid_layout",
        "at most 32",
    ),
    ("conv1d", {"input": [1, 2], "kernel": W}, "shape_mismatch", "input must be"),
    ("conv1d", {"input": X, "kernel": [1]}, "shape_mismatch", "kernel must be"),
    ("conv1d", {"input": X, "kernel": [[[]]]}, "shape_mismatch", "at least 1"),
    ("conv1d", {"input": X, "kernel": W, "groups": 2}, "shape_mismatch", "must divide"),
    ("conv1d", {"input": X, "kernel": W, "bias": [1, 2]}, "shape_mismatch", "bias must be [1]"),
    ("conv1d", {"input": X, "kernel": W, "dilation": 3}, "shape_mismatch", "spans 4"),
    ("conv1d", {"input": X, "kernel": W, "weight": W}, "invalid_argument", "the same argument"),
    (
        "conv1d",
        {"input": X, "kernel": W, "stride": 0},
        "invalid_argument",
        "stride: must be at least 1",
    ),
    ("conv1d", {"input": X, "kernel": W, "stride": [1, 1]}, "invalid_argument", "stride"),
    ("conv1d", {"input": X, "kernel": W, "stride": 2**63}, "invalid_argument", "overflows"),
    ("conv1d", {"input": X, "kernel": W, "padding": -1}, "invalid_argument", "at least 0"),
    (
        "conv1d",
        {"input": X, "kernel": W, "padding": [1, 1, 1]},
        "invalid_argument",
        "[left, right]",
    ),
    ("conv1d", {"input": X, "kernel": W, "padding": "casual"}, "invalid_argument", "'causal'?"),
    (
        "conv1d",
        {"input": X, "kernel": W, "padding": "same", "stride": 2},
        "invalid_argument",
        "stride 1",
    ),
    ("conv1d", {"input": X, "kernel": W, "padding": 2**40}, "too_large", "the result"),
    (
        "conv1d",
        {"input": typed(X), "kernel": typed(W, "float64")},
        "dtype_mismatch",
        "cast kernel to float32",
    ),
    (
        "conv1d",
        {"input": typed(X, "int16"), "kernel": [[[0.5]]]},
        "dtype_mismatch",
        "cast input to float32",
    ),
    ("conv1d", {"input": typed([[1]], "bool"), "kernel": [[[1]]]}, "dtype_mismatch", "cast it to"),
    (
        "conv1d",
        {"input": spread(1, 3, 8), "kernel": spread(2, 4, 3)},
        "shape_mismatch",
        "conv1d: input has 3 channels but kernel expects 4; got input [1, 3, 8], kernel [2, 4, 3]",
    ),
]


@pytest.mark.parametrize("encoding", ["list", "msgpack-list"])
@pytest.mark.parametrize(
    ("op", "body", "code", "cause"),
    [*(("copy", {"input": tensor}, *rest) for tensor, *rest in BAD_TENSORS), *BAD_CALLS],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_its_cause(http, op, body, code, cause, encoding):
    assert_error(wire.post(http, op, body, encoding), STATUS.get(code, 422), code, cause)


@pytest.mark.parametrize(
    ("media_type", "body", "cause"),
    [
        ("json", b"", "empty"),
        ("json", b'{"input": [1', "char 12"),
        ("json", b"{input: [1]}", "double quotes"),
        ("json", b"[1]", "must be an object"),
        ("json", b'{"input": "\xff"}', "utf-8"),
        ("json", b'{"input": ' + b"[" * 100_000, "nested too deeply"),
        ("json", b'{"input": [' + b"9" * 5000 + b"]}", "digits"),
        ("json", b"\x81\xa5input\x91\x02", "application/msgpack"),
        ("msgpack", b"", "empty"),
        ("msgpack", b"\x81\xa5input\xc6\xff\xff\xff\xff", "truncated"),
        ("msgpack", b"\x81\xa5input\xdd\xff\xff\xff\xff", "truncated"),
        ("msgpack", b"\x81\xa5input" + b"\x91" * 100_000, "nested too deeply"),
        ("msgpack", b'{"input": [1]}', "not msgpack"),
        ("msgpack", b"\x91\x01", "must be an object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bodies_that_cannot_be_read(http, media_type, body, cause):
    reply = http.post(
        "/ops/copy", content=body, headers={"content-type": f"application/{media_type}"}
    )
    assert_error(reply, 400, "malformed_request", cause)


def test_a_number_beyond_float64_is_no_element_but_may_be_a_bound(http):
    assert_error(
        http.post("/ops/copy", content='{"input": [1e999]}'), 422, "invalid_argument", "1e999"
    )
    reply = http.post("/ops/clamp?format=list", content='{"input": [1], "min": 1e999}')
    assert wire.output(reply)["data"] == ["Infinity"]


def test_routing_errors_are_json_too(http):
    assert_error(http.post("/ops/conv1", json={}), 404, "unknown_op", "did you mean 'conv1d'?")
    assert_error(http.get("/nowhere"), 404, "not_found", "/nowhere")
    assert_error(http.get("/ops/clamp"), 405, "method_not_allowed", "takes POST")
    assert http.get("/ops/clamp").headers["allow"] == "POST"
    assert_error(http.post("/ops/copy?fromat=list", json={}), 422, "invalid_argument", "'format'?")
    assert_error(http.post("/ops/copy?format=lsit", json={}), 422, "invalid_argument", "'list'?")
    for headers in ({"content-type": "text/xml"}, {"content-encoding": "br"}):
        reply = http.post("/ops/copy", content=b"{}", headers=headers)
        assert_error(reply, 415, "unsupported_media_type", *headers.values())


@pytest.mark.parametrize(
    ("request_text", "status", "code"),
    [
        (b"hello\r\n\r\n", 400, "malformed_request"),
        (b"POST /ops/copy HTTP/1.1\r\nContent-Length: 99999999999999\r\n\r\n", 413, "too_large"),
    ],
)
def test_refusals_before_any_body(server, request_text, status, code):
    with server.connect() as connection, HTTPResponse(connection) as reply:
        connection.sendall(request_text)
        reply.begin()
        assert (reply.status, json.load(reply)["code"]) == (status, code)


def test_a_client_that_hangs_up_leaves_no_trace(server, http):
    with server.connect() as connection:
        connection.sendall(b"POST /ops/copy HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n{")
    assert wire.output(wire.post(http, "copy", {"input": [1]}))["data"] == [1]
    assert "Traceback" not in server.output()


ODD_VALUES = [
    *(
        None,
        True,
        0,
        -1,
        1,
        2,
        3,
        0.5,
        2**31,
        2**63,
        -(2**63),
        1e300,
        "",
        "3",
        "NaN",
        "same",
        "AAAA",
    ),
    *(
        [],
        [0],
        [1, 1],
        [-1],
        [2, 0],
        [[]],
        [[1]],
        [[[1]]],
        {},
        typed([1], shape=[]),
        spread(2, 1, 3),
    ),
]


def mutate(rng, node):
    key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    if isinstance(node[key], dict | list) and node[key] and rng.random() < 0.7:
        mutate(rng, node[key])
    else:
        node[key] = copy.deepcopy(rng.choice(ODD_VALUES))


@pytest.mark.parametrize("op", OPS)
def test_mutated_requests_never_fail_the_server(http, op):
    rng, statuses = random.Random(op), set()
    for count in range(1, 301):
        body = dict.fromkeys(OPS[op].parameters) | copy.deepcopy(OPS[op].example)
        for _ in range(rng.randint(1, 2)):
            mutate(rng, body)
        as_json = rng.random() < 0.5
        content = bytearray(json.dumps(body).encode() if as_json else msgpack.packb(body))
        if rng.random() < 0.2:
            content[rng.randrange(len(content))] = rng.randrange(256)
        headers = {} if as_json else wire.MSGPACK
        reply = http.post(f"/ops/{op}?format=list", content=bytes(content), headers=headers)
        assert reply.status_code in (200, 400, 413, 422), content
        statuses.add(reply.status_code)
        if count >= usually(30, otherwise=300) and statuses >= {200, 400, 422}:
            break
    assert statuses >= {200, 400, 422}


@pytest.mark.skipif(sys.platform != "linux", reason="limits a running process")
@pytest.mark.only_on("cpu")
def test_with_no_memory_left_refusals_keep_their_cause_and_the_server_goes_on():
    import resource

    with Server() as server, server.http() as http:
        assert wire.output(wire.post(http, "copy", {"input": spread(10**6)}, "base64"))
        room = server.memory("VmSize") + 2**28
        resource.prlimit(server.process.pid, resource.RLIMIT_AS, (room, room))
        bad_id = {"ids": [0] * 255 + [1], "table": spread(1, 2**20)}
        assert_error(wire.post(http, "embedding", bad_id, "base64"), 422, "index_out_of_range")
        many_ids = {"ids": spread(2**28, dtype="int8"), "table": spread(1, 1, dtype="int8")}
        assert_error(wire.post(http, "embedding", many_ids, "base64"), 422, "index_out_of_range")
        assert_error(wire.post(http, "copy", {"input": spread(2**40)}, "base64"), 413, "too_large")
        assert_error(
            wire.post(http, "copy", {"input": spread(2**28)}, "base64"), 507, "out_of_memory"
        )
        assert wire.output(wire.post(http, "copy", {"input": [1]}))["data"] == [1]
