"""Large bodies, whose data is cut out before parsing, against each format's own library."""

import base64
import json

import msgpack
import numpy as np
import pytest

from support import wire
from teletensor.spec import base64 as our_base64
from teletensor.spec.codec import JSON, MSGPACK
from teletensor.spec.ops import OPS


def random_value(rng, depth=0):
    kind = rng.integers(8 if depth < 3 else 6)
    size = int(rng.choice([0, 1, 15, 16, 31, 32, 255, 256, 2000, 70_000]))
    if kind == 0:
        return int(rng.integers(-(2**63), 2**63)) >> int(rng.integers(64))
    if kind == 1:
        return [None, True, float(rng.normal())][rng.integers(3)]
    if kind == 2:
        return "é" * (size // 2) + "a" * (size % 2)
    if kind == 3:
        # Data that looks like the start of more data.
        return (b"\xa4data\xc6\x00\x01\x00\x00" * size)[:size]
    if kind == 4:
        return rng.integers(-(2**20), 2**20, size).tolist()
    if kind == 5:
        return rng.normal(size=size % 3000).tolist()
    values = [random_value(rng, depth + 1) for _ in range(rng.integers(6))]
    return values if kind == 6 else {f"k{n}": each for n, each in enumerate(values)}


def count_values(value):
    inner = [*value, *value.values()] if type(value) is dict else value
    return 1 + (sum(map(count_values, inner)) if type(inner) is list else 0)


@pytest.mark.parametrize("seed", range(40))
def test_msgpack_decodes_as_its_own_library_does(seed):
    rng = np.random.default_rng(seed)
    message = {"a": random_value(rng), "data": rng.bytes(40_000), "b": random_value(rng)}
    packed = msgpack.packb(message, use_single_float=bool(seed % 2))
    decoded = MSGPACK.decode(packed)
    assert decoded == msgpack.unpackb(packed)
    assert decoded["data"].obj is packed
    assert MSGPACK.outline(packed, np.inf).items >= count_values(message)


@pytest.mark.parametrize(
    "spell",
    [
        lambda text: text,
        lambda text: text.replace("/", "\\/"),
        lambda text: text.replace("+", "\\u002B"),
        lambda text: text.replace("A", "A\\r\\n").replace("B", "B\n"),
        lambda text: text.replace("+", "-").replace("/", "_").rstrip("="),
    ],
)
def test_long_base64_in_the_forms_that_libraries_write(spell):
    data = np.random.default_rng(0).integers(250, 256, 2**20, np.uint8).tobytes() + b"\0\x10" * 5
    tensor = f'{{"data" : "{spell(base64.b64encode(data).decode())}"}}'
    body = f'{{"steps": [{{"args": {{"tensors": [[1], {tensor}]}}}}], "fetch": [{tensor}]}}'
    decoded = JSON.decode(body.encode())
    for found in (decoded["steps"][0]["args"]["tensors"][1], decoded["fetch"][0]):
        assert our_base64.decode(found["data"]).tobytes() == data


@pytest.mark.parametrize("op", [name for name, op in OPS.items() if op.list_name])
def test_long_base64_in_a_list_of_tensors(http, op):
    example, name = OPS[op].example, OPS[op].list_name

    def in_long_storage(values):
        array = np.array(values, np.int64 if name == "indices" else np.float32)
        storage = np.resize(array, 2**16)
        layout = {"shape": array.shape, "strides": [n // array.itemsize for n in array.strides]}
        return {"dtype": array.dtype.name, **layout, "data": base64.b64encode(storage).decode()}

    long = example | {name: [*map(in_long_storage, example[name])]}
    assert wire.output(wire.post(http, op, long)) == wire.output(wire.post(http, op, example))


def test_a_forged_stand_in_does_not_multiply_data(http):
    real = {"dtype": "int8", "shape": [3 * 2**15], "data": "AAAA" * 2**15}
    reply = http.post("/ops/add", json={"input": real, "other": {**real, "data": "@0"}})
    wire.assert_error(reply, 422, "invalid_argument", "not base64")


@pytest.mark.parametrize("shape", [(70_000,), (3, 40_000), (40_000, 2), (2, 0, 3), (70_000, 0)])
@pytest.mark.parametrize("encoding", ["list", "msgpack-list"])
def test_long_listed_replies(http, shape, encoding):
    values = np.arange(np.prod(shape)).reshape(shape)
    body = {"input": {"dtype": "int32", "shape": shape, "data": values.ravel().tolist()}}
    got = wire.output(wire.post(http, "copy", body, encoding))["data"]
    assert json.dumps(got) == json.dumps(values.tolist())
