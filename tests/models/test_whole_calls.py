"""A call whose shapes keep coming back runs as one plan."""

import gc
import weakref

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from support.models import load_onnx, parse_model, run_loaded, whole_calls
from teletensor.spec.errors import Error
from teletensor_service.onnx import program

LAYERS, WIDTH, WORDS = 3, 24, 11


@pytest.fixture
def model(monkeypatch):
    """Its layers repeat. Among its outputs are an input, a weight and a view of a middle layer."""
    monkeypatch.setattr(program, "_OUTLINED_FROM", 0)
    rng, layers = np.random.default_rng(0), []
    weights = {"table": rng.standard_normal((WORDS, WIDTH), np.float32)}
    for n in range(1, LAYERS + 1):
        weights[f"w{n}"] = rng.standard_normal((WIDTH, WIDTH), np.float32)
        layers += [f"a{n}_0 = MatMul(h{n - 1}, w{n})"]
        layers += [f"a{n}_{i + 1} = {('Sin', 'Neg')[i % 2]}(a{n}_{i})" for i in range(24)]
        layers += [f"s{n} = Softmax(a{n}_24) h{n} = Add(s{n}, h{n - 1})"]
    text = f"""g (int64[?] ids, float[?, ?] shift) => (float[?, ?] h{LAYERS}, float[?, ?] early,
                                                      int64[?] ids, float[?, ?] table) {{
        rows = Gather(table, ids) h0 = Add(rows, shift) {" ".join(layers)} early = Transpose(h1)
    }}"""
    return parse_model(text, **weights)


@pytest.fixture
def loaded(engine, model):
    return load_onnx(engine, model)


@pytest.fixture
def call(engine, model, loaded):
    """`call(length)` compares a call on new inputs with ONNX's reference."""
    rng, reference = np.random.default_rng(1), ReferenceEvaluator(model)

    def compared(length, last_id=0, **fields):
        ids = np.array([*rng.integers(WORDS, size=length), last_id][-length:])
        inputs = {"ids": ids, "shift": rng.standard_normal((length, WIDTH), np.float32)}
        got = run_loaded(engine, loaded, inputs, **fields)
        assert [*got] == fields.get("outputs", reference.output_names)
        for each, due in zip(got.values(), reference.run([*got], inputs), strict=True):
            np.testing.assert_allclose(each, due, rtol=1e-4, atol=1e-4, strict=True)

    return compared


def test_calls_of_other_shapes_and_outputs_each_get_a_plan_of_their_own(call, loaded):
    assert len(loaded.program.calls) >= LAYERS
    for _ in range(6):
        call(2)
        call(9)
        call(9, outputs=["early"])
    assert len(whole_calls(loaded)) == 3


@pytest.mark.parametrize("output", ["ids", "table"])
def test_an_output_that_no_kernel_computes_can_be_asked_for_again_and_again(call, output):
    for _ in range(6):
        call(2, outputs=[output])


def test_an_empty_batch_can_be_sent_again_and_again(engine, loaded):
    inputs = {"ids": np.zeros(0, np.int64), "shift": np.zeros((0, WIDTH), np.float32)}
    for _ in range(6):
        shapes = [each.shape for each in run_loaded(engine, loaded, inputs).values()]
        assert shapes == [(0, WIDTH), (WIDTH, 0), (0,), (WORDS, WIDTH)]


def test_a_bad_id_still_names_its_node(call, loaded):
    for _ in range(5):
        call(2)
    assert whole_calls(loaded)
    with pytest.raises(Error, match=r"index 71 at position \[1\].*Gather 'rows'"):
        call(2, last_id=71)
    call(2)


@pytest.mark.only_on("cpu")
def test_evicted_packings_are_freed_and_made_again(call, loaded):
    def entries():
        kept = (each.storage.packed or {} for each in loaded.stored.values())
        return [entry for each in kept for entry in each.values() if entry and entry.value]

    for _ in range(6):
        call(9)
    memory = [weakref.ref(each.value.storage.data) for each in entries()]
    assert len(memory) == LAYERS
    for each in entries():
        each.drop()
    gc.collect()
    assert [each() is None for each in memory] == [True] * LAYERS
    call(9)
    assert len(entries()) == LAYERS


def test_random_nodes_still_follow_the_seed(engine):
    text = "g (float[9] x) => (float[9] y) { y = RandomNormalLike(x) }"
    loaded = load_onnx(engine, parse_model(text))
    inputs = {"x": np.zeros(9, np.float32)}
    drawn = [run_loaded(engine, loaded, inputs, seed=n % 4)["y"].tobytes() for n in range(8)]
    assert whole_calls(loaded)
    assert len(set(drawn)) == 4
    assert drawn[4:] == drawn[:4]


def test_one_tensor_given_twice_does_not_stand_for_both_inputs_later(client):
    text = "g (float[?, ?] a, float[?, ?] b) => (float[?, ?] y) { y = MatMul(a, b) }"
    remote = client.models.push("twice", parse_model(text))
    a, b = np.random.default_rng(2).integers(9, size=(2, 20, 20)).astype(np.float32)
    left, right = client.tensor(a), client.tensor(b)
    for _ in range(6):
        np.testing.assert_array_equal(remote(left, left)["y"].numpy(), a @ a)
    for number in range(9):
        # A packing of an input must follow the writes to it.
        if number % 4 == 3:
            right += 1
            b += 1
        np.testing.assert_array_equal(remote(left, right)["y"].numpy(), a @ b)
