"""`POST /models/{name}`, and a model as the last step of `POST /run`."""

import numpy as np
import pytest

from support.models import parse_model
from support.stored_models import ROWS, call, push, scaled
from support.weight_sets import ok

LOOKUP = parse_model(
    """g (int32[?] ids) => (float[?] found) { found = Gather(table, ids) }""",
    table=np.arange(50, dtype=np.float32) / 2,
)
COUNTED = parse_model("g (float[?] x) => (int64[1, ?] places) { places = NonZero(x) }")


@pytest.fixture(scope="module")
def http(server):
    with server.http() as client:
        push(client, "lookup", LOOKUP.SerializeToString())
        push(client, "counted", COUNTED.SerializeToString())
        yield client


@pytest.fixture
def run(http, request):
    """`run(steps=...)` sends a batch in a session of the test's own."""
    headers = {"x-session-id": f"model-{id(request)}"}
    ok(http.post("/session", headers=headers))
    yield lambda **batch: http.post("/run?format=list", json=batch, headers=headers)
    http.delete("/session", headers=headers)


@pytest.mark.parametrize(
    ("inputs", "code", "words"),
    [
        ({}, "invalid_argument", "the input 'x' is missing; it is float32 ['rows', 3]"),
        ({"x": ROWS, "xx": ROWS}, "invalid_argument", "unknown input 'xx'; did you mean 'x'?"),
        ({"x": [1, 2, 3]}, "shape_mismatch", "'x': expected float32 ['rows', 3]; got float32 [3]"),
        ({"x": [[1, 2]]}, "shape_mismatch", "expected float32 ['rows', 3]; got float32 [1, 2]"),
        ({"x": "text"}, "invalid_argument", "input 'x': expected a tensor"),
    ],
)
def test_a_wrong_input_is_named_with_what_was_expected_and_what_came(ann, inputs, code, words):
    refusal = call(ann, "net", inputs=inputs).json()
    assert refusal["code"] == code
    assert words in refusal["error"]


@pytest.mark.parametrize("field", ["seed", "profile", "precision", "device", "outputs", "store"])
def test_a_wrong_option_is_named(ann, field):
    refusal = call(ann, "net", inputs={"x": ROWS}, **{field: 1.5})
    assert refusal.status_code == 422
    assert field in refusal.json()["error"]


@pytest.mark.parametrize(
    ("dtype", "data", "outcome"),
    [
        ("int64", [3, -1], [1.5, 24.5]),
        ("uint8", [3, 4], [1.5, 2]),
        ("int64", [3, 2**32 + 4], "4294967300 does not fit int32"),
        ("float32", [3, 4], "expected int32 [any]; got float32 [2]"),
    ],
)
def test_an_inline_tensor_is_cast_within_its_kind_if_it_fits(http, dtype, data, outcome):
    reply = call(
        http, "lookup", inputs={"ids": {"dtype": dtype, "shape": [2], "data": data}}
    ).json()
    if isinstance(outcome, str):
        assert (reply["code"], outcome in reply["error"]) == ("dtype_mismatch", True)
    else:
        assert reply["outputs"]["found"]["data"] == outcome


def test_outputs_can_be_chosen_stored_and_given_back_as_views(ann):
    assert [*ok(call(ann, "net", outputs=["minus"]))["outputs"]] == ["minus"]
    outputs = ok(call(ann, "net", store={"y": "kept"}))["outputs"]
    assert outputs["y"] == {"id": "kept", "dtype": "float32", "shape": [2, 3]}
    assert outputs["minus"]["data"] == scaled(-2)
    upside_down = {"id": "kept", "shape": [2, 3], "strides": [-3, 1], "offset": 3}
    again = ok(call(ann, "net", inputs={"x": upside_down}))
    assert again["outputs"]["y"]["data"] == scaled(4)[::-1]
    ann.delete("/tensors/kept")


def test_a_profile_times_each_launch_and_names_its_node(ann):
    reply = ok(call(ann, "net", profile=True))
    launches = reply["profile"]["launches"]
    assert [(each["ops"], each["label"]) for each in launches] == [
        (["mul"], "Mul 'y'"),
        (["neg"], "Neg 'minus'"),
    ]
    assert all(each["seconds"] > 0 for each in launches)
    assert reply["outputs"]["y"]["data"] == scaled(2)


def test_a_step_reads_the_steps_before_it_and_a_resend_runs_nothing(run):
    ok(run(seq=1, steps=[{"op": "copy", "args": {"input": [0.0, 0.0, 3.0]}, "store": "x"}]))
    steps = [
        {"op": "copy_", "args": {"input": {"id": "x", "shape": [1]}, "src": [5]}},
        {"model": "counted", "inputs": {"x": {"id": "x"}}, "store": {"places": "p"}},
    ]
    for _ in range(2):
        reply = ok(run(seq=2, steps=steps, free=["x"], describe=["p", "x"]))
        described = {"id": "p", "dtype": "int64", "shape": [1, 2], "device": "cpu"}
        assert (reply["errors"], reply["described"]) == ([], [described, None])
    assert ok(run(fetch=[{"id": "p"}]))["outputs"][0]["data"] == [[0, 2]]


def test_a_failed_step_spoils_results_whose_shapes_are_known_and_frees_the_others(run):
    bad = {"model": "lookup", "inputs": {"ids": [50]}, "store": {"found": "f"}}
    for _ in range(2):
        reply = ok(run(seq=1, steps=[bad], describe=["f"]))
        assert [(e["step"], e["code"]) for e in reply["errors"]] == [(0, "index_out_of_range")]
        assert reply["described"][0]["shape"] == [1]
    assert ok(run(fetch=[{"id": "f"}]))["errors"][0]["code"] == "index_out_of_range"
    after = {"model": "counted", "inputs": {"x": {"id": "f"}}, "store": {"places": "f"}}
    reply = ok(run(steps=[after], describe=["f"]))
    assert (reply["errors"][0]["code"], reply["described"]) == ("index_out_of_range", [None])


def test_a_refused_step_leaves_its_batch_undone(run):
    first = {"op": "copy", "args": {"input": [1.0]}, "store": "x"}
    model = {"model": "counted", "inputs": {"x": [1.0]}, "store": {"places": "p"}}
    refused = [
        run(steps=[first, model | {"model": "countde"}]),
        run(steps=[first, model | {"inputs": {"x": [[1.0]]}}]),
        run(steps=[first, model, first]),
    ]
    codes = [(each.json()["code"], each.json()["step"]) for each in refused]
    assert codes == [("unknown_model", 1), ("shape_mismatch", 1), ("invalid_argument", 1)]
    assert "cannot fetch" in run(steps=[first, model], fetch=[{"id": "p"}]).json()["error"]
    assert ok(run(describe=["x", "p"]))["described"] == [None, None]


def test_a_model_that_launches_nothing_has_an_empty_profile(http):
    shape = parse_model("g (float[?] x) => (int64[1] y) { y = Shape(x) }")
    push(http, "shape", shape.SerializeToString())
    reply = ok(call(http, "shape", inputs={"x": [1, 2]}, profile=True))
    assert (reply["outputs"]["y"]["data"], reply["profile"]["launches"]) == ([2], [])
