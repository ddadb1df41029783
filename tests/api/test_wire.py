import math

import numpy as np
import pytest

from support import generate, wire
from support.reference import DTYPES, assert_same, assert_same_bits


def answer(http, op, **body):
    return wire.output(wire.post(http, op, body))


@pytest.mark.parametrize("encoding", wire.ENCODINGS)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_any_view_comes_back_row_major(http, dtype, encoding):
    for seed in range(10):
        rng = np.random.default_rng([dtype.num, seed])
        view = generate.view(
            rng, dtype, generate.shape(rng, 60_000 if seed < 2 else 200), special=True
        )
        got = wire.output(wire.post(http, "copy", {"input": wire.tensor(view, encoding)}, encoding))
        assert got.keys() == {"dtype", "shape", "data"}
        assert_same_bits(wire.physical(got).reshape(got["shape"]), view.logical())


@pytest.mark.parametrize("encoding", wire.ENCODINGS)
def test_in_place_returns_the_layout_sent_and_the_whole_buffer(http, encoding):
    for seed in range(20):
        rng, dtype = np.random.default_rng(seed), np.dtype("float32")
        view = generate.view(
            rng, dtype, generate.shape(rng, 60_000 if seed < 3 else 200), writable=True
        )
        sent = wire.tensor(view, encoding)
        got = wire.output(wire.post(http, "clamp_", {"input": sent, "min": 0}, encoding))
        view.buffer[view.indices()] = np.maximum(view.logical(), 0)
        assert {**got, "data": None} == {**sent, "data": None}
        assert_same(wire.physical(got), view.buffer)


@pytest.mark.parametrize("encoding", ["base64", "msgpack"])
@pytest.mark.parametrize("size", [3 * 2**17 - 1, 3 * 2**17, 3 * 2**17 + 1, 5_000_002])
def test_sizes_around_a_base64_slice(http, encoding, size):
    view = generate.row_major(np.frombuffer(np.random.default_rng(0).bytes(size), np.uint8))
    got = wire.output(wire.post(http, "copy", {"input": wire.tensor(view, encoding)}, encoding))
    assert_same_bits(wire.physical(got), view.buffer)


@pytest.mark.parametrize(
    ("fields", "shape", "data"),
    [
        ({"shape": [], "data": [7]}, [], [7]),
        ({"data": [[1, 2], [3, 4]]}, [2, 2], [[1, 2], [3, 4]]),
        ({"shape": [1, 2, 2], "data": [[1, 2], [3, 4]]}, [1, 2, 2], [[[1, 2], [3, 4]]]),
        ({"shape": [2], "offset": 1, "data": [1, 2, 3, 4]}, [2], [2, 3]),
        ({"shape": ["2"], "strides": ["-1"], "offset": "1", "data": ["1", 2.0]}, [2], [2, 1]),
        ({"shape": [2.0], "strides": [-1.0], "offset": "1.0", "data": [1, 2]}, [2], [2, 1]),
        ({"shape": [2], "strides": None, "offset": None, "data": [1, 2]}, [2], [1, 2]),
        ({"shape": [0, 3], "data": []}, [0, 3], []),
        ({"shape": [2, 0, 3], "data": [[], []]}, [2, 0, 3], [[], []]),
        ({"shape": [0], "strides": [5], "offset": 99, "data": ""}, [0], []),
        ({"shape": [1], "strides": [2**60 - 1], "data": [4]}, [1], [4]),
    ],
)
def test_forms_of_a_tensor(http, fields, shape, data):
    got = answer(http, "copy", input={"dtype": "int64", **fields})
    assert got == {"dtype": "int64", "shape": shape, "data": data}
    assert all(type(size) is int for size in got["shape"])


def test_an_integer_argument_may_be_a_whole_float(http):
    signal = {"input": [[1, 2, 3]], "kernel": [[[1]]], "stride": 2.0, "groups": 1.0}
    assert answer(http, "conv1d", **signal, padding=[2.0, 0.0])["data"] == [[0, 1, 3]]
    assert answer(http, "conv1d", **signal, padding=1.0)["data"] == [[0, 2, 0]]
    assert answer(http, "sum", input=[[1, 2]], dim=-1.0)["data"] == [3]


@pytest.mark.parametrize("number", [1.5, 2.0**53, "1e400", "NaN"])
def test_a_float_that_may_have_been_rounded_is_no_integer(http, number):
    reply = wire.post(http, "sum", {"input": [1], "dim": number})
    wire.assert_error(reply, 422, "invalid_argument", "expected an integer")


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        *((each, "float32") for each in ("f32", "FP32", "torch.float32", "Float32", "torch.float")),
        ("BF16", "bfloat16"),
        ("i8", "int8"),
        ("U16", "uint16"),
        ("BOOL", "bool"),
    ],
)
def test_spellings_of_a_dtype(http, spelling, name):
    assert answer(http, "copy", input={"dtype": spelling, "data": [1]})["dtype"] == name


def test_a_bare_list_takes_its_dtype_from_the_other_operands(http):
    int8, float64 = ({"dtype": name, "data": [1, 5]} for name in ("int8", "float64"))
    assert answer(http, "copy", input=[1, 2])["dtype"] == "float32"
    assert answer(http, "clamp", input=int8, min=[2, 2])["dtype"] == "int8"
    assert answer(http, "clamp", input=int8, min=[2.0, 2])["dtype"] == "float32"
    assert answer(http, "clamp", input=[0.1, 9], max=float64)["data"] == [0.1, 5]
    assert (
        answer(http, "embedding", ids={"dtype": "int8", "data": [0]}, table=[[1]])["dtype"]
        == "float32"
    )


def test_what_is_not_finite_is_spelled_in_strings(http):
    spelled = ["NaN", "Infinity", "-Infinity", 1.5]
    assert answer(http, "copy", input=spelled)["data"] == spelled
    assert answer(http, "copy", input=[math.nan, math.inf, -math.inf, 1.5])["data"] == spelled
    assert answer(http, "clamp", input=[1], max=-math.inf)["data"] == ["-Infinity"]


def test_a_point_or_an_exponent_makes_a_scalar_a_float(http):
    input = '{"dtype": "int32", "data": [9]}'
    for text, dtype in [
        ("6", "int32"),
        ('"6"', "int32"),
        ("6.0", "float32"),
        ('"6.0"', "float32"),
        ("6e0", "float32"),
    ]:
        body = f'{{"input": {input}, "max": {text}}}'
        got = wire.output(http.post("/ops/clamp?format=list", content=body))
        assert (got["dtype"], got["data"]) == (dtype, [6])


def test_64_bit_integers_stay_exact(http):
    input = {"dtype": "uint64", "data": [2**64 - 1, str(2**53 + 1), 0]}
    got = answer(http, "clamp", input=input, min=str(2**53 - 1), max=2**64 - 2)
    assert got["data"] == [2**64 - 2, 2**53 + 1, 2**53 - 1]


@pytest.mark.parametrize(
    ("arguments", "data"),
    [
        ({}, [21, 32, 43]),
        ({"padding": "valid", "bias": None, "device": "cpu"}, [21, 32, 43]),
        ({"padding": 1}, [10, 21, 32, 43, 4]),
        ({"padding": ["1"], "stride": [2]}, [10, 32, 4]),
        ({"padding": [2, 0]}, [0, 10, 21, 32, 43]),
        ({"padding": "same"}, [21, 32, 43, 4]),
        ({"padding": "same", "dilation": [3]}, [30, 41, 2, 3]),
        ({"padding": "causal", "dilation": "2"}, [10, 20, 31, 42]),
        ({"bias": [0.5]}, [21.5, 32.5, 43.5]),
    ],
)
def test_forms_of_conv1d_arguments(http, arguments, data):
    assert answer(http, "conv1d", input=[[1, 2, 3, 4]], kernel=[[[1, 10]]], **arguments)[
        "data"
    ] == [data]


def test_window_starts_at_minus_padding(http):
    got = answer(http, "conv1d", input=[[1, 2, 3, 4, 5]], weight=[[[1, 10, 100]]])
    assert got["data"] == [[321, 432, 543]]


def test_an_input_of_no_length_gives_the_bias(http):
    assert answer(http, "conv1d", input=[[]], kernel=[[[1, 2]]], bias=[7], padding=1)["data"] == [
        [7]
    ]


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_an_empty_view_may_have_any_offset(http, dtype):
    empty = {"dtype": dtype, "shape": [1, 0], "offset": 2**60 - 1, "data": []}
    assert answer(http, "conv1d", input=empty, kernel=[[[1]]], padding=1)["data"] == [[0, 0]]
    assert answer(http, "clamp_", input=empty, min=empty)["offset"] == 2**60 - 1
    assert answer(http, "embedding", ids=[0], table=empty)["data"] == [[]]
    assert answer(http, "copy_", input=empty, src=empty)["data"] == []


def test_embedding_takes_pytorchs_names(http):
    assert answer(http, "embedding", input=[[1]], weight=[[1, 2], [3, 4]])["data"] == [[[3, 4]]]


@pytest.mark.parametrize(
    ("sent", "accept", "replied"),
    [
        ("json", "*/*", "json"),
        ("json", "application/x-msgpack", "msgpack"),
        ("json", "application/msgpack, */*", "msgpack"),
        ("json", "application/json;q=0.5, application/vnd.msgpack", "msgpack"),
        ("json", "application/msgpack;q=0", "json"),
        ("msgpack", "", "msgpack"),
        ("x-msgpack", "*/*", "msgpack"),
        ("vnd.msgpack", "text/html", "msgpack"),
        ("msgpack", "Application/JSON", "json"),
        ("msgpack", "application/json, application/msgpack", "msgpack"),
    ],
)
def test_the_reply_follows_accept_then_the_request(http, sent, accept, replied):
    body = b'{"input": [2]}' if sent == "json" else b"\x81\xa5input\x91\x02"
    reply = http.post(
        "/ops/copy", content=body, headers={"content-type": f"application/{sent}", "accept": accept}
    )
    assert reply.headers["content-type"] == f"application/{replied}"
    assert wire.physical(wire.output(reply)).tolist() == [2]
