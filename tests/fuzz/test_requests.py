"""Good requests, damaged first in their structure and then in their bytes."""

import base64
import copy
import gzip
import hashlib
import json

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save

from support.fuzzing import check_reply, seeded
from teletensor.spec.ops import OPS
from teletensor.spec.outline import CUT_FROM_BYTES

SMALL = {"dtype": "float32", "shape": [2, 2], "strides": [1, 2], "offset": 0, "data": bytes(16)}
LARGE = {"dtype": "float32", "shape": [2, CUT_FROM_BYTES // 8], "data": bytes(CUT_FROM_BYTES)}
FILE = save({"w": np.ones((2, 2), np.float32), "flags": np.ones(3, bool)}, {"format": "np"})
# No dtype but float32 is among them, since each has kernels of its own to compile.
ODD_VALUES = [
    *(None, True, 0, 1, -1, 2, 33, 2**31, 2**60 - 1, 2**63, -(2**63), 2**64 - 1),
    *(0.5, -0.0, 1e308, 5e-324, float("nan"), float("inf")),
    *(
        "",
        "x",
        "@0",
        "1e999",
        "9" * 700,
        "NaN",
        "[[",
        "[0]",
        "same",
        "f32",
        "cuda:9",
        "../x",
        "é\0",
    ),
    *(b"", b"\xff" * 4, "A" * 5000, [], [[]], [0], [-1, 2**40], [[1], [2, 3]], [None], {}),
    *({"id": "x"}, {"id": "x", "shape": [2**20], "strides": [0]}, {"weight": "set/w"}, "set/w"),
    *(SMALL, LARGE, [SMALL]),
]
FIELDS = (
    "data dtype shape strides offset id weight version store device seq dim parameters name graph"
)
tensors = st.sampled_from([SMALL, LARGE])
odd_values = st.sampled_from(ODD_VALUES) | st.integers(-4, 4) | st.text(max_size=4)


def places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def damaged(draw, message):
    message = copy.deepcopy(message)
    for _ in range(draw(st.integers(0, 3))):
        found = list(places(message))
        if not found:
            break
        holder, key = found[draw(st.integers(0, len(found) - 1))]
        how, odd = draw(st.integers(0, 5)), copy.deepcopy(draw(odd_values))
        if how == 5:
            del holder[key]
        elif how == 4 and isinstance(holder, dict):
            holder[draw(st.sampled_from(FIELDS.split()))] = odd
        else:
            holder[key] = [holder[key]] if how == 3 else odd
    return message


def spliced(draw, body):
    if draw(st.integers(0, 4)) < 4:
        return body
    # The structure of a large body lies at its ends.
    at = draw(st.integers(-200, 200)) % (len(body) + 1)
    return body[:at] + draw(st.binary(max_size=5)) + body[at + draw(st.sampled_from([0, 1, 999])) :]


def as_json(message):
    return json.dumps(message, default=lambda data: base64.b64encode(data).decode()).encode()


def send(draw, http, method, path, message, encoding):
    message, headers = damaged(draw, message), {"content-type": f"application/{encoding}"}
    body = spliced(draw, as_json(message) if encoding == "json" else msgpack.packb(message))
    if draw(st.integers(0, 5)) == 5:
        body, headers["content-encoding"] = spliced(draw, gzip.compress(body, mtime=0)), "gzip"
    query = draw(st.sampled_from(["", "?format=list"]))
    return checked(http.request(method, path + query, content=body, headers=headers))


def checked(reply):
    check_reply(reply.status_code, reply.headers["content-type"], reply.content)
    return reply.status_code


def call(draw):
    op = OPS[draw(st.sampled_from(sorted(OPS)))]
    replaced = {name: draw(tensors) for name in op.data_names[:1] if draw(st.booleans())}
    # An example may ask for another dtype.
    return op, {k: "f32" if k == "dtype" else v for k, v in op.example.items()} | replaced


@pytest.fixture
def fuzz(http):
    """Runs an attempt many times. Unless some pass and some are refused, that proves little."""
    assert http.put("/weights/set", content=FILE).status_code == 200
    assert http.put("/tensors/x", content=as_json(SMALL)).status_code == 200

    def run(examples, attempt):
        statuses = set()

        @seeded(examples)
        @given(st.data())
        def each(data):
            statuses.add(attempt(data.draw))

        each()
        assert {200, 422} <= statuses

    return run


@pytest.mark.parametrize("encoding", ["json", "msgpack"])
def test_ops(http, fuzz, encoding):
    def attempt(draw):
        op, arguments = call(draw)
        return send(draw, http, "POST", f"/ops/{op.name}", arguments, encoding)

    fuzz(300, attempt)


@pytest.mark.parametrize("encoding", ["json", "msgpack"])
def test_uploads(http, fuzz, encoding):
    def attempt(draw):
        status = send(draw, http, "PUT", "/tensors/y", draw(tensors), encoding)
        assert status != 200 or checked(http.get("/tensors")) == 200
        return status

    fuzz(80, attempt)


@pytest.mark.parametrize("encoding", ["json", "msgpack"])
def test_batches(http, fuzz, encoding):
    def attempt(draw):
        op, arguments = call(draw)
        steps = [
            {"op": "copy", "args": {"input": draw(tensors)}, "store": "a"},
            {"op": op.name, "args": arguments},
            {"op": "clamp_", "args": {"input": {"id": "a"}, "min": {"id": "a", "shape": [1]}}},
        ]
        batch = {"steps": steps, "fetch": [{"id": "a"}, {"weight": "set/w"}], "free": ["a"]}
        return send(draw, http, "POST", "/run", batch, encoding)

    fuzz(150, attempt)


@pytest.mark.parametrize("encoding", ["json", "msgpack"])
def test_graphs(http, fuzz, encoding):
    def attempt(draw):
        op, arguments = call(draw)
        x, a, weight = {"id": "x"}, {"id": "a"}, {"weight": "set/w"}
        declared = {"dtype": "float32", "shape": [2, 2], "strides": [1, 2]}
        graph = {
            "inputs": {"x": declared, "given": declared},
            "steps": [
                {"op": "linear", "args": {"input": x, "weight": weight}, "store": "a"},
                {"op": "add", "args": {"input": a, "other": {"id": "given"}}, "store": "a"},
                {"op": op.name, "args": arguments, "label": "a.py:1"},
                {"op": "copy_", "args": {"input": x, "src": {**a, "shape": [1], "offset": 3}}},
            ],
            "outputs": [a, draw(tensors)],
        }
        if (status := send(draw, http, "PUT", "/graphs/g", graph, encoding)) != 200:
            return status
        args = {"given": draw(st.sampled_from([SMALL, x]))}
        if draw(st.integers(0, 3)) == 3:
            return send(draw, http, "POST", "/graphs/g/explain", {"args": args}, encoding)
        batch = {
            "steps": [{"graph": "g", "args": args, "store": ["b", "c"]}],
            "fetch": [{"id": "b"}],
        }
        return send(draw, http, "POST", "/run", batch | {"free": ["b", "c"]}, encoding)

    fuzz(250, attempt)


def test_inference(http, fuzz):
    def attempt(draw):
        tensor, is_binary = draw(tensors), draw(st.booleans())
        data = {"parameters": {"binary_data_size": len(tensor["data"])}}
        model, name, parameters = draw(
            st.sampled_from(
                [
                    ("clamp", "input", {"min": 0}),
                    ("sum", "input", {"dim": "[0]", "binary_data_output": True}),
                    ("cat", "tensors[0]", {"dim": 1}),
                    ("matmul", "other", {"input": "set/w"}),
                ]
            )
        )
        listed = {"shape": [2, 1], "data": [1, 2]}
        input = {"name": name, "datatype": "FP32", "shape": tensor["shape"]}
        request = {
            "id": "one",
            "inputs": [input | (data if is_binary else listed)],
            "outputs": [{"name": "output", "parameters": {"binary_data": draw(st.booleans())}}],
            "parameters": parameters,
        }
        head = as_json(damaged(draw, request))
        length = draw(st.sampled_from([len(head)] * 8 + [0, len(head) + 1, -1, 2**64, "1e3"]))
        body = spliced(draw, head + tensor["data"] * is_binary)
        headers = {"inference-header-content-length": str(length)}
        return checked(http.post(f"/v2/models/{model}/infer", content=body, headers=headers))

    fuzz(250, attempt)


def test_weight_files(http, fuzz):
    end = 8 + int.from_bytes(FILE[:8], "little")

    def attempt(draw):
        header = as_json(damaged(draw, json.loads(FILE[8:end])))
        file = spliced(draw, len(header).to_bytes(8, "little") + header + FILE[end:])
        before = http.get("/weights/set").json()["version"]
        status = checked(http.put("/weights/set", content=file))
        after = http.get("/weights/set").json()
        assert after["version"] == (hashlib.sha256(file).hexdigest() if status == 200 else before)
        fetch = [{"weight": f"set/{name}"} for name in after["tensors"]]
        assert checked(http.post("/run", json={"fetch": fetch})) in (200, 413)
        return status

    fuzz(120, attempt)
