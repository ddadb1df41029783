"""Graphs in their wire form: `/graphs`, and the step that calls one."""

import uuid

import pytest

from support.wire import assert_error, spread

X, Y, TOTAL = {"id": "x"}, {"id": "y"}, {"id": "total"}
PAIR = {"dtype": "float32", "shape": [2]}
# y = relu(x * 2), total += y
GRAPH = {
    "inputs": {"x": PAIR, "total": PAIR},
    "steps": [
        {"op": "mul", "args": {"input": X, "other": 2}, "store": "y"},
        {"op": "relu", "args": {"input": Y}, "store": "y"},
        {"op": "add", "args": {"input": TOTAL, "other": Y}, "store": "sum"},
        {"op": "copy_", "args": {"input": TOTAL, "src": {"id": "sum"}}},
    ],
    "outputs": [Y, {**Y, "shape": [], "offset": 1}],
}


def negating(source, store):
    return {"op": "neg", "args": {"input": {"id": source}}, "store": store}


@pytest.fixture
def session(http):
    """`http`, in a session of its own that has the graph as g, and a total of [10, 20]."""
    http.headers["x-session-id"] = uuid.uuid4().hex
    http.post("/session").raise_for_status()
    http.put("/tensors/total", json={"dtype": "float32", "data": [10, 20]}).raise_for_status()
    outputs = [PAIR, {"dtype": "float32", "shape": []}]
    assert http.put("/graphs/g", json=GRAPH).json() == {"id": "g", "outputs": outputs}
    yield http
    http.delete("/session")


def run(http, *steps, fetch=()):
    reply = http.post("/run?format=list", json={"steps": steps, "fetch": fetch})
    assert reply.status_code == 200, reply.text
    assert reply.json()["errors"] == []
    return [each["data"] for each in reply.json()["outputs"]]


def test_a_call_takes_lists_references_and_the_sessions_tensors(session):
    first = {"graph": "g", "args": {"x": [-1, 3]}, "store": ["a", "b"]}
    second = {"graph": "g", "args": {"x": {"id": "a"}}}
    fetched = run(session, first, second, fetch=[{"id": "a"}, {"id": "b"}, TOTAL])
    assert fetched == [[0, 6], [6], [10, 38]]


def test_an_input_that_is_left_out_follows_its_id_within_a_batch(session):
    call = {"graph": "g", "args": {"x": [1, 1]}}
    assert run(session, call, negating("total", "total"), call, fetch=[TOTAL]) == [[-10, -20]]


def test_inputs_may_be_one_tensor(session):
    call = {"graph": "g", "args": {"x": TOTAL}, "store": ["a", "b"]}
    assert run(session, call, fetch=[{"id": "a"}, TOTAL]) == [[20, 40], [30, 60]]


def test_explain_changes_nothing(session):
    report = session.post("/graphs/g/explain", json={"args": {"x": [1, 1]}}).json()
    assert [each["ops"] for each in report["launches"][:2]] == [["mul", "relu"], ["add", "copy_"]]
    assert run(session, fetch=[TOTAL]) == [[10, 20]]


@pytest.mark.parametrize("how", ["delete", "free"])
def test_a_freed_graph_is_unknown(session, how):
    if how == "delete":
        session.delete("/graphs/g").raise_for_status()
    else:
        session.post("/run", json={"free": ["g"]}).raise_for_status()
    assert_error(session.post("/run", json={"steps": [{"graph": "g"}]}), 404, "unknown_graph")


def test_a_graph_belongs_to_its_session(session, server):
    with server.http() as other:
        assert_error(other.post("/graphs/g/explain", json={}), 404, "unknown_graph")


WIDE = {"op": "cat", "args": {"tensors": [X] * 16_000}}
MALFORMED = {
    "a cycle": ({"steps": [negating("b", "a"), negating("a", "b")]}, 404, "unknown_tensor"),
    "a dangling input": ({"steps": [negating("nowhere", "y")]}, 404, "unknown_tensor"),
    "a dangling output": ({"outputs": [{"id": "nowhere"}]}, 404, "unknown_tensor"),
    "a huge fan-out": ({"steps": [WIDE] * 20}, 413, "too_large"),
    "too many steps": ({"steps": [negating("x", "y")] * 16_385}, 413, "too_large"),
    "too many outputs": ({"outputs": [X] * 16_385}, 413, "too_large"),
    "a huge output": ({"outputs": [spread(2**40)]}, 413, "too_large"),
    "a view outside its input": ({"outputs": [{**X, "shape": [3]}]}, 422, "invalid_layout"),
    "an input with no dtype": ({"inputs": {"x": {"shape": [2]}}}, 422, "invalid_argument"),
    "a graph in a graph": ({"steps": [{"graph": "g"}]}, 422, "invalid_argument"),
    "an unknown field": ({"nodes": []}, 422, "invalid_argument"),
    "another device": ({"device": "cuda:9"}, 422, "device_unavailable"),
}


@pytest.mark.parametrize("case", MALFORMED)
def test_a_malformed_graph_is_refused_and_replaces_nothing(session, case):
    change, status, code = MALFORMED[case]
    assert_error(session.put("/graphs/g", json=GRAPH | change), status, code)
    assert run(session, {"graph": "g", "args": {"x": [1, 1]}}, fetch=[TOTAL]) == [[12, 22]]


WRONG_CALLS = {
    "a missing input": ({"args": {}}, 404, "unknown_tensor"),
    "an unknown input": ({"args": {"x": [1, 1], "z": 1}}, 422, "invalid_argument"),
    "another shape": ({"args": {"x": [1]}}, 422, "shape_mismatch"),
    "another dtype": ({"args": {"x": spread(2, dtype="int32")}}, 422, "dtype_mismatch"),
    "other strides": ({"args": {"x": spread(2)}}, 422, "invalid_layout"),
    "a write to a list": ({"args": {"x": [1, 1], "total": [1, 1]}}, 422, "invalid_argument"),
    "too few ids": ({"args": {"x": [1, 1]}, "store": ["a"]}, 422, "invalid_argument"),
}


@pytest.mark.parametrize("case", WRONG_CALLS)
def test_a_wrong_call_is_refused_with_its_batch(session, case):
    call, status, code = WRONG_CALLS[case]
    steps = [{"graph": "g", "args": {"x": [1, 1]}}, {"graph": "g", **call}]
    assert_error(reply := session.post("/run", json={"steps": steps}), status, code)
    assert reply.json()["step"] == 1
    assert run(session, fetch=[TOTAL]) == [[10, 20]]
