"""Batches: `POST /run`."""

import json
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import msgpack
import numpy as np
import pytest

from support import wire
from support.generate import Strided, row_major

MIB = 2**20
X, Y, Z = {"id": "x"}, {"id": "y"}, {"id": "z"}
BAD_ID = "index_out_of_range"


def step(op, store=None, **args):
    return {"op": op, "args": args} | ({"store": store} if store else {})


def failing(store, id=9):
    """Passes every check, and fails when it runs. The result would have had the shape [4]."""
    ids = {"dtype": "int64", "shape": [], "data": [id]}
    return step("embedding", store, ids=ids, table=[[1.0, 2.0, 3.0, 4.0]])


def filled(count, value):
    return {"dtype": "float32", "shape": [count], "strides": [0], "data": [value]}


# Moves x one place to the right, so that x shows how often it has run.
SHIFT = step("copy_", input={**X, "shape": [3], "offset": 1}, src={**X, "shape": [3]})


def post(http, **batch):
    return http.post("/run?format=list", json=batch)


def run(http, **batch):
    """The fetched values, and the errors."""
    reply = post(http, **batch)
    assert reply.status_code == 200, reply.text
    return [each and each["data"] for each in reply.json()["outputs"]], reply.json()["errors"]


def values(http, **batch):
    outputs, errors = run(http, **batch)
    assert errors == []
    return outputs


def ids(http):
    return set(http.get("/tensors").json()["tensors"])


def failed_steps(errors):
    return [(each["step"], each["code"]) for each in errors]


@pytest.fixture
def session(http):
    """`http`, in a session of its own, where x is [1, 2, 3, 4]."""
    http.headers["x-session-id"] = uuid.uuid4().hex
    http.post("/session").raise_for_status()
    http.put("/tensors/x", json={"dtype": "float32", "data": [1, 2, 3, 4]}).raise_for_status()
    yield http
    http.delete("/session")


@pytest.mark.parametrize("batch", [{}, dict.fromkeys(["steps", "fetch", "free", "seq"])])
def test_every_field_is_optional(session, batch):
    assert post(session, **batch).json() == {"outputs": [], "errors": []}


def test_steps_run_in_order_then_fetches_then_frees(session):
    steps = [
        step("copy", "y", input=X),
        step("clamp_", input={**X, "shape": [2], "strides": [2]}, min=5),
        step("copy", "z", input=X),
        step("clamp", "x", input={**X, "shape": [2, 2], "strides": [1, 2]}, max=4.5),
        step("clamp", input=X, max=0),
    ]
    assert values(session, free=["y", "never", "y"], fetch=[X, Y, Z, X], steps=steps) == [
        [[4.5, 4.5], [2, 4]],
        [1, 2, 3, 4],
        [5, 2, 5, 4],
        [[4.5, 4.5], [2, 4]],
    ]
    assert ids(session) == {"x", "z"}


def test_a_batch_works_in_the_default_session_but_cannot_be_numbered(http):
    id = uuid.uuid4().hex
    batch = {"steps": [step("copy", id, input=[1, 2])], "fetch": [{"id": id}], "free": [id]}
    assert values(http, **batch) == [[1, 2]]
    wire.assert_error(post(http, seq=1, **batch), 422, "invalid_argument", "X-Session-Id")


REFUSED_STEPS = {
    "unknown op": (step("clmap", input=X), 404, "unknown_op"),
    "unknown id": (step("copy", input={"id": "never"}), 404, "unknown_tensor"),
    "id stored later": (step("copy", input=Z), 404, "unknown_tensor"),
    "id stored by itself": (step("copy", "w", input={"id": "w"}), 404, "unknown_tensor"),
    "unknown set": (step("copy", input={"weight": "never/w"}), 404, "unknown_weight"),
    "bad set name": (step("copy", input={"weight": "../w"}), 422, "invalid_argument"),
    "shape": (step("copy_", input=X, src=Y), 422, "shape_mismatch"),
    "layout": (step("copy", input={**Y, "shape": [4]}), 422, "invalid_layout"),
    "size": (step("copy", input=filled(2**40, 1)), 413, "too_large"),
    "unknown argument": (step("clamp", input=X, mni=0), 422, "invalid_argument"),
    "store in place": (step("clamp_", "w", input=X, min=0), 422, "invalid_argument"),
    "bad store": (step("copy", "a/b", input=X), 422, "invalid_argument"),
    "store among the args": (
        {"op": "copy", "args": {"input": X, "store": "w"}},
        422,
        "invalid_argument",
    ),
    "unknown field": (step("copy", input=X) | {"stroe": "w"}, 422, "invalid_argument"),
    "device": (step("copy", input=X) | {"device": "cuda:99"}, 422, "device_unavailable"),
    "no op": ({"args": {}}, 422, "invalid_argument"),
    "no args": ({"op": "copy"}, 422, "invalid_argument"),
    "not an object": (None, 422, "invalid_argument"),
}


def assert_refused(session, change, status, code):
    steps = [SHIFT, step("copy", "y", input=[1, 2, 3]), *change.get("steps", [])]
    steps.append(step("copy", "z", input=X))
    reply = post(session, **{"fetch": [X], "free": ["x"], "seq": 1, **change, "steps": steps})
    wire.assert_error(reply, status, code)
    assert ids(session) == {"x"}
    assert values(session, steps=[SHIFT], fetch=[X], seq=1) == [[1, 1, 2, 3]]
    return reply.json()


@pytest.mark.parametrize("case", REFUSED_STEPS)
def test_a_refused_step_is_named_and_changes_nothing(session, case):
    refused, status, code = REFUSED_STEPS[case]
    assert assert_refused(session, {"steps": [refused]}, status, code).get("step") == 2


@pytest.mark.parametrize(
    ("fetch", "status", "code"),
    [
        ({"id": "never"}, 404, "unknown_tensor"),
        ({"weight": "never/w"}, 404, "unknown_weight"),
        ({**X, "shape": [5]}, 422, "invalid_layout"),
        ("x", 422, "invalid_argument"),
        (None, 422, "invalid_argument"),
    ],
    ids=str,
)
def test_a_refused_fetch_is_named_and_changes_nothing(session, fetch, status, code):
    assert assert_refused(session, {"fetch": [X, fetch]}, status, code).get("fetch") == 1


@pytest.mark.parametrize(
    ("change", "status", "code"),
    [
        ({"free": ["x", 5]}, 422, "invalid_argument"),
        ({"free": "x"}, 422, "invalid_argument"),
        ({"fetch": X}, 422, "invalid_argument"),
        ({"fecth": []}, 422, "invalid_argument"),
        ({"seq": 1.5}, 422, "invalid_argument"),
        ({"seq": 0}, 409, "bad_seq"),
        ({"seq": 2}, 409, "bad_seq"),
        ({"fetch": [{**X, "shape": [2**24 + 1], "strides": [0]}]}, 413, "too_large"),
    ],
    ids=str,
)
def test_other_refusals_change_nothing(session, change, status, code):
    assert_refused(session, change, status, code)


def test_a_failure_spoils_what_depends_on_it_and_nothing_else(session):
    steps = [
        step("copy", "before", input=X),
        failing("y"),
        step("clamp", "z", input=Y, min=0),
        step("copy_", input={**X, "shape": [1]}, src={**Z, "shape": [1]}),
        step("clamp", "after", input={"id": "before"}, max=2),
    ]
    fetch = [Y, Z, {**X, "shape": [1], "offset": 3}, {"id": "before"}, {"id": "after"}]
    outputs, errors = run(session, steps=steps, fetch=fetch, free=["before", "z"])
    assert outputs == [None, None, None, [1, 2, 3, 4], [1, 2, 2, 2]]
    assert failed_steps(errors) == [(1, BAD_ID), (2, BAD_ID), (3, BAD_ID)]
    (message,) = {each["error"] for each in errors}
    assert message.startswith("embedding")
    assert "9" in message
    assert ids(session) == {"x", "y", "after"}


def test_a_failure_is_reported_though_its_result_is_not_kept(session):
    outputs, errors = run(session, steps=[failing(None), failing("y")], fetch=[X], free=["y"])
    assert (outputs, failed_steps(errors)) == ([[1, 2, 3, 4]], [(0, BAD_ID), (1, BAD_ID)])


def test_a_failed_store_leaves_no_stale_value_by_any_route(session):
    _, (first,) = run(session, steps=[failing("x")])
    cause = {"error": first["error"], "code": BAD_ID}
    assert run(session, fetch=[[5.0], X]) == ([[5], None], [{"step": None, "fetch": 1, **cause}])
    assert run(session, steps=[step("copy", "y", input=X)], fetch=[Y]) == (
        [None],
        [{"step": 0, **cause}],
    )
    for reply in (
        session.get("/tensors/x"),
        session.get("/tensors/y"),
        wire.post(session, "copy", {"input": {**X, "shape": [1]}}),
        wire.post(session, "copy_", {"input": X, "src": [0, 0, 0, 0]}),
        session.get("/tensors/x"),
    ):
        assert (reply.status_code, reply.json()) == (422, cause)


def test_a_spoiled_storage_keeps_its_first_cause(session):
    steps = [failing("x", 77), failing("y", 88), step("copy_", input=X, src=Y)]
    run(session, steps=steps)
    wire.assert_error(session.get("/tensors/x"), 422, BAD_ID, "77")


@pytest.mark.parametrize("cure", ["put", "store", "step", "free"])
def test_replacing_or_freeing_ends_the_spoiling(session, cure):
    run(session, steps=[failing("x")])
    if cure == "free":
        assert values(session, free=["x"]) == []
        wire.assert_error(session.get("/tensors/x"), 404, "unknown_tensor")
        return
    {
        "put": lambda: session.put("/tensors/x", json={"dtype": "float32", "data": [6]}),
        "store": lambda: wire.post(session, "copy", {"input": [6], "store": "x"}),
        "step": lambda: post(session, steps=[step("copy", "x", input=[6])]),
    }[cure]()
    assert values(session, fetch=[X]) == [[6]]


def test_within_a_batch_only_readers_of_the_spoiled_version_fail(session):
    steps = [
        step("copy", "y", input=X),
        failing("x"),
        step("copy", "z", input=X),
        step("clamp", "x", input=Y, min=3),
    ]
    outputs, errors = run(session, steps=steps, fetch=[X, Y, Z])
    assert outputs == [[3, 3, 3, 4], [1, 2, 3, 4], None]
    assert failed_steps(errors) == [(1, BAD_ID), (2, BAD_ID)]


def test_repeating_the_latest_seq_skips_the_steps_and_repeats_their_errors(session):
    values(session, steps=[step("copy", "z", input=X)], seq=1)
    steps = [SHIFT, failing("y"), step("copy", input=Z)]
    batch = {"steps": steps, "fetch": [X, Y], "free": ["z"], "seq": 2}
    first = run(session, **batch)
    assert (first[0], failed_steps(first[1])) == ([[1, 1, 2, 3], None], [(1, BAD_ID)])
    assert run(session, **batch) == run(session, **batch) == first
    # A batch without a number is not the latest, but the repeat fetches what it wrote.
    values(session, steps=[step("clamp_", input=X, max=2)])
    assert run(session, **batch) == ([[1, 1, 2, 2], None], first[1])
    assert values(session, steps=[SHIFT], fetch=[X], seq="3") == [[1, 1, 1, 2]]
    assert values(session, seq=3) == []


@pytest.mark.parametrize("seq", [-1, 0, 1, 4, 2**70])
def test_a_seq_that_is_neither_the_latest_nor_the_next_is_refused(session, seq):
    for number in (1, 2):
        values(session, seq=number)
    wire.assert_error(post(session, steps=[SHIFT], seq=seq), 409, "bad_seq")
    assert values(session, steps=[SHIFT], fetch=[X], seq=3) == [[1, 1, 2, 3]]


def slow_steps():
    return [step("copy", input=filled(4 * MIB, 1))] * 50


def test_a_batch_that_is_resent_while_it_runs_is_run_once(session):
    batch = {"steps": [*slow_steps(), SHIFT], "fetch": [X], "seq": 1}
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: values(session, **batch), range(4)))
    assert replies == [[[1, 1, 2, 3]]] * 4


def test_a_batch_whose_sender_left_is_not_run_again(server, session):
    batch = {"steps": [SHIFT, *slow_steps()], "fetch": [X], "seq": 1}
    body = json.dumps(batch)
    head = (
        f"POST /run HTTP/1.1\r\nX-Session-Id: {session.headers['x-session-id']}\r\n"
        f"Content-Length: {len(body)}\r\n\r\n"
    )
    for sent in (body[:-1], body):
        with server.connect() as connection:
            connection.sendall((head + sent).encode())
            session.get("/health/live")
    assert values(session, **batch) == [[1, 1, 2, 3]]


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", "/tensors/x", None),
        ("POST", "/ops/copy", {"input": X}),
        ("POST", "/run", {"fetch": [X]}),
    ],
)
def test_no_request_of_the_session_sees_a_batch_half_done(session, method, path, body):
    steps = [step("copy_", input=X, src=[0]), *slow_steps(), step("copy_", input=X, src=[9])]
    seen = set()
    with ThreadPoolExecutor(1) as pool:
        batch = pool.submit(values, session, steps=steps)
        while not batch.done():
            reply = session.request(method, f"{path}?format=list", json=body).json()
            seen.add(tuple(reply.get("outputs", [reply.get("output", reply)])[0]["data"]))
        batch.result()
    assert seen <= {(1, 2, 3, 4), (9, 9, 9, 9)}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("ending", ["freed", "replaced", "not stored"])
def test_a_long_chain_holds_only_the_tensors_that_are_still_needed(server, session, ending):
    # Too large for malloc to keep, so that what earlier tests freed cannot hide the growth.
    count, links = 10 * MIB, 24
    names = [f"t{i}" if ending == "freed" else "t" for i in range(links + 1)]
    steps = [step("copy", names[0], input=filled(count, 0))]
    for i in range(1, links + 1):
        store = None if ending == "not stored" and i < links else names[i]
        steps.append(step("clamp", store, input={"id": names[i - 1]}, min=i))
    server.reset_peak_memory()
    before = server.memory("VmRSS")
    fetch = [{"id": names[-1], "shape": [1], "offset": count - 1}]
    assert values(session, steps=steps, fetch=fetch, free=names) == [[links]]
    assert server.memory("VmHWM") - before < 4 * count * 4


# Over 512 KiB, a msgpack batch takes another decoder, which leaves the data in the body.
@pytest.mark.parametrize("count", [6, 150_000])
@pytest.mark.parametrize("encoding", wire.ENCODINGS)
def test_encodings(session, encoding, count):
    def send(**batch):
        query = {"format": "list"} if encoding.endswith("list") else None
        if encoding.startswith("msgpack"):
            body = msgpack.packb(batch)
            return session.post("/run", content=body, headers=wire.MSGPACK, params=query)
        return session.post("/run", content=json.dumps(batch), params=query)

    a = np.random.default_rng(0).standard_normal(count).astype(np.float32)
    a[:2] = np.nan, -np.inf
    backward = wire.tensor(Strided(a, (count,), (-1,), count - 1), encoding)
    steps = [
        step("clamp", "y", input=backward, max=0.5, min=None) | {"device": "cpu"},
        step("copy", "z", input=wire.tensor(row_major(a), encoding)),
        step("copy_", input={**Z, "shape": [2], "offset": 3}, src=[7, 8]),
        failing("w"),
    ]
    fetch = [Y, {"id": "w"}, {**Z, "shape": [2, count // 2], "strides": [1, 2]}, Z]
    reply = send(steps=steps, fetch=fetch, free=["x", "w"], seq=1)
    assert reply.status_code == 200, reply.text
    got = msgpack.unpackb(reply.content) if "msgpack" in encoding else reply.json()
    assert failed_steps(got["errors"]) == [(3, BAD_ID)]
    y, spoiled, turned, z = got["outputs"]
    assert (spoiled, turned["shape"]) == (None, [2, count // 2])
    assert isinstance(y["data"], list) == encoding.endswith("list")
    if encoding == "list":
        assert z["data"][:2] == ["NaN", "-Infinity"]
    np.testing.assert_array_equal(wire.physical(y), np.minimum(a[::-1], np.float32(0.5)))
    a[3:5] = 7, 8
    np.testing.assert_array_equal(wire.physical(z), a)
    np.testing.assert_array_equal(wire.physical(turned), a.reshape(-1, 2).T.ravel())
    assert ids(session) == {"y", "z"}
    for refused, status, code in (REFUSED_STEPS[case] for case in ("unknown field", "unknown op")):
        reply = send(steps=[steps[0], refused])
        wire.assert_error(reply, status, code)
        assert reply.json()["step"] == 1


def test_the_arguments_may_decide_how_many_ids_a_step_stores(http):
    steps = [step("max", ["x", "y"], input=[3, 9, 4], dim=0), step("max", "z", input=[3, 9, 4])]
    reply = post(http, steps=steps, fetch=[X, Y, Z])
    assert [each["data"] for each in reply.json()["outputs"]] == [[9], [1], [9]]
    reply = post(http, steps=[steps[0] | {"store": "x"}])
    wire.assert_error(reply, 422, "invalid_argument", "one for each of values, indices")


def test_each_of_several_results_has_its_own_id(http):
    extremes = step("aminmax", ["x", "y"], input=[3, 9, 4])
    reply = post(http, steps=[extremes, step("sub", "z", input=Y, other=X)], fetch=[X, Y, Z])
    assert [each["data"] for each in reply.json()["outputs"]] == [[3], [9], [6]]
    alone = http.post("/ops/aminmax?format=list", json=extremes["args"]).json()
    assert [each["data"] for each in alone["outputs"]] == [[3], [9]]
    for store in ("x", ["x"], ["x", "x"], ["x", "y", "z"]):
        reply = post(http, steps=[extremes | {"store": store}])
        wire.assert_error(reply, 422, "invalid_argument", "one for each of min, max")
