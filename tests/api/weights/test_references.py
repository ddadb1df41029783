"""References to a weight set's tensors, as operands of ops and batches."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safetensors.numpy import save

from support import generate, reference, wire
from support.weight_sets import GOOD, NEWER, TABLE, by_hand, copy, entry, ok, push, read, sha256


def test_every_dtype_comes_back_bit_for_bit(http, model):
    rng = np.random.default_rng(0)
    arrays = {
        f"{dtype.name}.{len(shape)}": generate.values(rng, dtype, count, True).reshape(shape)
        for dtype in reference.DTYPES
        for shape, count in (((), 1), ((0,), 0), ((7, 9), 63))
    }
    want = {name: {"dtype": a.dtype.name, "shape": list(a.shape)} for name, a in arrays.items()}
    assert push(http, model, save(arrays))["tensors"] == want
    reply = ok(http.post("/run", json={"fetch": [{"weight": f"{model}/{n}"} for n in arrays]}))
    for got, array in zip(reply["outputs"], arrays.values(), strict=True):
        reference.assert_same_bits(wire.physical(got).reshape(got["shape"]), array)


@pytest.mark.parametrize("padding", range(4))
def test_weights_are_operands_wherever_they_lie_in_the_file(http, model, padding):
    push(http, model, by_hand({"w": entry(0, 48, shape=[4, 3])}, TABLE.tobytes(), padding))
    weight = {"weight": f"{model}/w"}

    def result(op, **arguments):
        return wire.output(wire.post(http, op, arguments))["data"]

    assert result("embedding", ids=[3, 0], table=weight) == TABLE[[3, 0]].tolist()
    assert result("clamp", input=weight, max=5) == np.minimum(TABLE, 5).tolist()
    kernel = {**weight, "shape": [1, 4, 3]}
    assert result("conv1d", input=weight, kernel=kernel) == [[(TABLE**2).sum()]]


def test_a_name_is_all_that_follows_the_first_slash(http, model):
    names = ["a", "a/b", "/a", "a//b/", "../é x", ""]
    push(http, model, save({name: np.float32([i]) for i, name in enumerate(names)}))
    assert [read(http, f"{model}/{name}") for name in names] == [[i] for i in range(len(names))]


def test_a_view_stays_within_its_own_tensor(http, model):
    push(http, model, save({"a": TABLE - 50, "b": TABLE, "c": TABLE + 50}))
    assert read(http, f"{model}/b", shape=[3, 4], strides=[1, 3]) == TABLE.T.tolist()
    assert read(http, f"{model}/b", shape=[3], strides=[-2], offset=11) == [11, 9, 7]
    for view in ({"shape": [13]}, {"shape": [2], "strides": [-1]}, {"shape": [], "offset": 12}):
        wire.assert_error(copy(http, f"{model}/b", **view), 422, "invalid_layout")


def test_bad_references_are_refused(http, model):
    push(http, model, save({"encoder.weight": TABLE}))
    wire.assert_error(copy(http, f"{model}/encoder.wieght"), 404, "unknown_weight", "der.weight")
    for weight in (model, 5, f"../default/{model}/encoder.weight", f"/{model}/encoder.weight"):
        wire.assert_error(copy(http, weight), 422, "invalid_argument")


@pytest.mark.parametrize(
    ("op", "arguments"), [("clamp_", {"max": 0}), ("hardtanh_", {}), ("copy_", {"src": [0]})]
)
def test_a_weight_is_read_only_but_its_copy_is_not(http, model, unharmed, op, arguments):
    weight = {"weight": f"{model}/w"}
    step = {"op": op, "args": {"input": weight, **arguments}}
    for reply in (wire.post(http, op, step["args"]), http.post("/run", json={"steps": [step]})):
        wire.assert_error(reply, 422, "invalid_argument", "read-only")
    ok(wire.post(http, "copy", {"input": weight, "store": "mine"}))
    ok(wire.post(http, op, {"input": {"id": "mine"}, **arguments}))
    unharmed()


def test_a_reference_with_a_version_never_gives_the_new_bytes(http, model):
    old = {"weight": f"{model}/w", "version": sha256(GOOD)}
    assert read(http, **old) == TABLE.tolist()
    push(http, model, NEWER)
    for reply in (
        copy(http, **old),
        http.post("/run", json={"fetch": [old]}),
        http.post("/run", json={"steps": [{"op": "copy", "args": {"input": old}}]}),
    ):
        wire.assert_error(reply, 409, "weights_changed")
    for version in (None, sha256(NEWER)):
        assert read(http, f"{model}/w", version=version) == (TABLE + 100).tolist()
    push(http, model, save({"renamed": TABLE}))
    wire.assert_error(copy(http, **old), 409, "weights_changed")
    push(http, model, GOOD)
    assert read(http, **old) == TABLE.tolist()


def test_a_batch_that_first_has_to_load_its_set_runs_once(http, home, model):
    (home / "next").write_bytes(NEWER)
    (home / "next").replace(home / f"data/weights/default/{model}.safetensors")
    ok(http.put(f"/tensors/{model}", json={"dtype": "float32", "data": [1, 2, 3]}))
    x, weight = {"id": model}, {"weight": f"{model}/w", "version": sha256(NEWER)}
    steps = [
        {"op": "copy", "args": {"input": {**x, "shape": [2], "offset": 1}}, "store": model},
        {"op": "copy", "args": {"input": weight}},
    ]
    batch = {"steps": steps, "fetch": [x, weight], "free": [model]}
    outputs = ok(http.post("/run?format=list", json=batch))["outputs"]
    assert [each["data"] for each in outputs] == [[2, 3], (TABLE + 100).tolist()]


def test_a_batch_sees_one_version_while_the_set_is_being_replaced(http, model):
    weight, count = {"weight": f"{model}/w", "shape": [1]}, 1000
    steps = [{"op": "copy", "args": {"input": weight}, "store": f"t{i}"} for i in range(count)]
    batch = {"steps": steps, "fetch": [weight, *({"id": each["store"]} for each in steps)]}
    seen = []

    def enough():
        return len(seen) >= 200 or (len(seen) >= 10 and {(0,), (100,)} <= set(seen))

    def run_batches():
        while not enough():
            outputs = ok(http.post("/run?format=list", json=batch))["outputs"]
            seen.append(tuple({each["data"][0] for each in outputs}))

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run_batches)
        while not running.done():
            for file in (NEWER, GOOD):
                push(http, model, file)
        running.result()
    assert set(seen) == {(0,), (100,)}
