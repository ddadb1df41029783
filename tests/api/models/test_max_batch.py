"""Waiting calls of a model with `max_batch` run as one, and each gets what it would get alone."""

import functools
import json
import random
from concurrent.futures import ThreadPoolExecutor

import msgpack
import numpy as np
import pytest

import teletensor as tt
from support.gated import Gate
from support.models import parse_model
from support.servers import Server
from support.sessions import eventually
from support.weight_sets import ok
from support.wire import MSGPACK, assert_error, physical, spread

TABLE = np.arange(50, dtype=np.float32) * 3
MOST_ROWS = 40
# Its rows are not independent: `rows` tells each call how many rows it ran with.
MODEL = parse_model(
    """lookup (int64[n, m] ids) => (float[n, m] found, int64[n] rows) {
        found = Gather(table, ids)
        size = Shape<end = 1>(ids)
        rows = Expand(size, size)
    }""",
    table=TABLE,
).SerializeToString()
# So many ids a row that a call needs the worker.
WIDE = 2**17
# A row of 2,048 x 1,024 takes 10¹² products, which no test waits for.
ENDLESS = parse_model(
    "endless (float[n, m, 1024] h0) => (float[n, m, 1024] h500) {"
    + " ".join(f"h{each + 1} = MatMul(h{each}, w)" for each in range(500))
    + "}",
    w=np.eye(1024, dtype=np.float32),
).SerializeToString()


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    return Gate(tmp_path_factory.mktemp("gate"))


@pytest.fixture(scope="module")
def gated(gate, tmp_path_factory):
    flags = "--data-dir", tmp_path_factory.mktemp("data"), "--api-key=a:a"
    limits = "--max-memory-bytes=160MiB", f"--max-batch-work={10**14}"
    with Server(*flags, *limits, command=gate.command) as server:
        with tt.connect(server.url, api_key="a") as client:
            client.models.push("net", MODEL, max_batch=MOST_ROWS)
            client.models.push("endless", ENDLESS, max_batch=MOST_ROWS)
        yield server
        assert "Traceback" not in server.output()


class Crowd:
    """Holds the worker, so that calls pile up behind a first one until `finish`."""

    def __init__(self, server, gate, http, pool):
        self.server, self._gate, self.http, self._pool = server, gate, http, pool
        gate.shut()
        self.add(http.post, "/ops/sin", json={"input": spread(2**20)})
        eventually(gate.started)

    def add(self, function, *args, **options):
        before, future = self.queued(), self._pool.submit(function, *args, **options)
        eventually(lambda: self.queued() > before or future.done())
        return future

    def call(self, ids, **options):
        return self.add(self.http.post, "/models/net", content=body(ids), **options)

    def queued(self):
        return self.http.get("/info").json()["use"]["queued"]

    def finish(self):
        self._gate.open()


@pytest.fixture
def crowd(gated, gate):
    with gated.http(headers={"authorization": "Bearer a"}) as http, ThreadPoolExecutor(16) as pool:
        try:
            yield Crowd(gated, gate, http, pool)
        finally:
            gate.open()
        eventually(lambda: http.get("/info").json()["devices"][0]["used_bytes"] == 0)


def repeated(ids, width=WIDE):
    """Each id fills a row."""
    return {"dtype": "int64", "shape": [len(ids), width], "strides": [1, 0], "data": ids}


def body(ids, **more):
    return json.dumps({"inputs": {"ids": repeated(ids)}, **more})


def rows_run(future, ids, width=WIDE):
    """Checks the call's answer."""
    outputs = ok(future.result())["outputs"]
    found, rows = (physical(outputs[name]) for name in ("found", "rows"))
    assert outputs["found"]["shape"] == [len(ids), width]
    assert np.array_equal(found, TABLE[ids].repeat(width))
    return rows[0]


def test_calls_join_up_to_the_most_rows_where_all_else_agrees(crowd):
    sent = [[1], [2, 3], list(range(35)), [4, 5, 6, 7], [8]]
    calls = [crowd.call(ids) for ids in sent]
    wider = {"inputs": {"ids": repeated([9], WIDE + 1)}}
    others = [
        crowd.add(crowd.http.post, "/models/net", json=wider),
        crowd.add(crowd.http.post, "/models/net", content=body([9], precision="medium")),
    ]
    crowd.finish()
    # 38 rows are padded to 40, and the call of four would have made 41.
    assert [*map(rows_run, calls, sent)] == [1, 40, 40, 4, 40]
    assert rows_run(others[0], [9], WIDE + 1) == rows_run(others[1], [9]) == 1


def test_calls_join_across_routes_and_sessions(crowd):
    def with_tensors(id):
        with tt.connect(crowd.server.url, api_key="a") as client:
            ids = client.tensor(np.array([[id]])).expand(1, WIDE)
            out = client.models.open("net")(ids)
            return out["found"].numpy(), out["rows"].item()

    first, plain = crowd.call([1]), crowd.call([2])
    steps = [crowd.add(with_tensors, id) for id in (3, 4)]
    crowd.finish()
    assert rows_run(first, [1]) == 1
    assert rows_run(plain, [2]) == 3
    for id, step in zip((3, 4), steps, strict=True):
        found, rows = step.result()
        assert (found.shape, set(found[0]), rows) == ((1, WIDE), {TABLE[id]}, 3)


def test_calls_under_v2_join_and_keep_their_own_rows(crowd):
    """Each body is small, so that decoding it does not wait for the worker."""

    def infer(ids):
        tensor = {"name": "ids", "datatype": "INT64", "shape": [len(ids), 1], "data": ids}
        return crowd.http.post("/v2/models/net/infer", json={"inputs": [tensor]})

    sent = [[1], [2, 3], [4], [5, 6, 7]]
    calls = [crowd.add(infer, ids) for ids in sent]
    crowd.finish()
    for ids, call, rows in zip(sent, calls, (1, 6, 6, 6), strict=True):
        outputs = {each["name"]: each["data"] for each in ok(call.result())["outputs"]}
        assert outputs == {"found": TABLE[ids].tolist(), "rows": [rows] * len(ids)}


@pytest.mark.parametrize("bad", range(1, 3))
def test_a_bad_call_fails_alone(crowd, bad):
    calls = [crowd.call([99 if id == bad else id]) for id in range(4)]
    crowd.finish()
    assert_error(calls[bad].result(), 422, "index_out_of_range", "99")
    for id in set(range(4)) - {bad}:
        rows_run(calls[id], [id])


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("how", ["leaves", "is cancelled"])
def test_a_caller_that_goes_harms_nobody(crowd, how, place):
    session, content = {"x-session-id": "going"}, body([9]).encode()
    crowd.http.post("/session", headers=session)
    calls = [crowd.call([id]) for id in range(place)]
    with crowd.server.connect() as going:
        head = "POST /models/net HTTP/1.1\r\nauthorization: Bearer a\r\nx-session-id: going\r\n"
        going.sendall(f"{head}content-length: {len(content)}\r\n\r\n".encode() + content)
        eventually(lambda: crowd.queued() == place + 2)
        calls += [crowd.call([id]) for id in range(place, 4)]
        if how == "leaves":
            going.close()
        else:
            ok(crowd.http.post("/session/cancel", headers=session))
        crowd.finish()
        assert how == "leaves" or going.recv(12).endswith(b"409")
    assert max(rows_run(call, [id]) for id, call in enumerate(calls)) > 1


def test_a_cancel_stops_a_running_batch_and_its_other_calls_make_the_next(crowd):
    http, request = crowd.http, {"inputs": {"h0": spread(1, 2048, 1024)}}
    sessions, calls = [{"x-session-id": f"caller{each}"} for each in range(4)], []
    for session in sessions:
        ok(http.post("/session", headers=session))
        calls.append(crowd.add(http.post, "/models/endless", json=request, headers=session))
    crowd.finish()

    def is_running(number):
        (owner,) = http.get("/usage").json()["owners"]
        return owner["sessions"][number - len(sessions)]["op"] == "model"

    for number, session in enumerate(sessions):
        eventually(lambda: is_running(number))  # noqa: B023
        ok(http.post("/session/cancel", headers=session))
        assert_error(calls[number].result(), 409, "cancelled")


def test_a_batch_does_not_wait_for_the_memory_that_its_own_calls_hold(crowd):
    width = 2**21
    ids = {"dtype": "int64", "shape": [1, width], "data": np.full(width, 7).tobytes()}
    content = msgpack.packb({"inputs": {"ids": ids}})
    post = functools.partial(crowd.http.post, "/models/net", content=content, headers=MSGPACK)
    calls = [crowd.add(post) for _ in range(8)]
    crowd.finish()
    for call in calls:
        found = msgpack.unpackb(call.result().content)["outputs"]["found"]["data"]
        assert np.array_equal(np.frombuffer(found, np.float32), np.full(width, TABLE[7]))


def test_many_clients_each_get_their_own_rows(gated):
    def keep_calling(seed):
        rng = random.Random(seed)
        with tt.connect(gated.url, api_key="a") as client:
            model = client.models.open("net")
            for _ in range(12):
                shape = rng.randint(1, 9), rng.choice([3, 2**14])
                ids = np.random.default_rng(rng.randrange(2**32)).integers(0, 50, shape)
                given = client.tensor(ids) if rng.random() < 0.3 else ids
                assert np.array_equal(np.asarray(model(given)["found"]), TABLE[ids])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(keep_calling, range(8)))
