"""Who chooses the precision of a product: the call, else the model, else the server."""

import asyncio
import json

import httpx
import numpy as np
import pytest

import teletensor as tt
from support.bfloat16_server import COMMAND
from support.models import parse_model
from support.servers import HTTPX_OPTIONS, Server
from support.weight_sets import ok
from support.wire import assert_error

# bfloat16 has 8 significant bits, so it rounds 257 to 256.
EXACT, ROUNDED = 257, 256
X, EYE = np.full((4, 4), EXACT, np.float32), np.eye(4, dtype=np.float32)
OPERANDS = {"input": X.tolist(), "other": EYE.tolist()}
MODEL = parse_model("g (float[4, 4] x) => (float[4, 4] y) { y = MatMul(x, w) }", w=EYE)
# The server's default is medium.
CHOICES = [(None, ROUNDED), ("highest", EXACT), ("high", EXACT), ("medium", ROUNDED)]


@pytest.fixture(scope="module")
def medium(tmp_path_factory):
    flags = "--precision", "medium", "--data-dir", tmp_path_factory.mktemp("data")
    with Server(*flags, command=COMMAND) as running:
        with tt.connect(running.url) as client:
            client.models.push("plain", MODEL)
            client.models.push("exact", MODEL, precision="highest")
        yield running


def test_info_gives_the_default(medium, client):
    with tt.connect(medium.url) as other:
        assert other.info()["default_precision"] == "medium"
    assert client.info()["default_precision"] == "highest"


def test_the_clients_wins_over_the_servers(medium):
    for precision, expected in CHOICES:
        with tt.connect(medium.url, precision=precision) as client:
            x, eye, model = client.tensor(X), client.tensor(EYE), client.models.open("plain")
            compiled = tt.compile(lambda a, b: (a @ b).relu())
            results = {
                "op": client.ops.matmul(X, EYE),
                "step": (x @ eye).numpy(),
                "composite": tt.einsum("ij,jk", x, eye).numpy(),
                "graph": compiled(x, eye).numpy(),
                "model": model(X)["y"],
                "model step": model(x)["y"].numpy(),
            }
        assert {k: v[0, 0] for k, v in results.items()} == dict.fromkeys(results, expected)


def test_the_async_clients_wins_too(medium):
    async def product():
        async with tt.connect_async(medium.url, precision="highest") as client:
            return await client.ops.matmul(X, EYE)

    assert asyncio.run(product())[0, 0] == EXACT


def test_a_models_lies_between_the_calls_and_the_servers(medium):
    for precision, expected in [(None, EXACT), ("medium", ROUNDED)]:
        with tt.connect(medium.url, precision=precision) as client:
            model = client.models.open("exact")
            assert model(X)["y"][0, 0] == model(client.tensor(X))["y"].numpy()[0, 0] == expected


def test_a_model_steps_wins_over_its_batchs(medium):
    step = {"model": "plain", "inputs": {"x": X.tolist()}, "store": {"y": "y"}}
    with medium.http() as http:
        batch = {"steps": [{**step, "precision": "highest"}], "precision": "medium"}
        ok(http.post("/run", json=batch))
        assert ok(http.get("/tensors/y?format=list"))["data"][0][0] == EXACT


def test_a_stored_result_and_v2_have_it(medium):
    def inputs(**arrays):
        typed = {"datatype": "FP32", "shape": [4, 4]}
        return [{"name": name, **typed, "data": each.tolist()} for name, each in arrays.items()]

    with medium.http() as http:
        for precision, expected in CHOICES:
            chosen = {"precision": precision} if precision else {}
            ok(http.post("/ops/matmul", json={**OPERANDS, **chosen, "store": "y"}))
            assert ok(http.get("/tensors/y?format=list"))["data"][0][0] == expected
            for name, given in [("matmul", inputs(input=X, other=EYE)), ("plain", inputs(x=X))]:
                body = {"inputs": given, "parameters": chosen}
                reply = ok(http.post(f"/v2/models/{name}/infer", json=body))
                assert reply["outputs"][0]["data"][0] == expected


def test_one_graph_serves_each_precision_and_folds_its_constants_exactly(medium):
    identity = {"dtype": "float32", "shape": [4, 4]}
    graph = {
        "inputs": {"eye": identity},
        "steps": [
            {"op": "matmul", "args": {**OPERANDS, "other": {"id": "eye"}}, "store": "a"},
            {"op": "matmul", "args": {**OPERANDS, "input": {"weight": "set/x"}}, "store": "b"},
        ],
        "outputs": [{"id": "a"}, {"id": "b"}],
    }
    args = {"eye": EYE.tolist()}
    call = {"graph": "g", "args": args, "store": ["a", "b"]}
    with medium.http() as http, tt.connect(medium.url) as client:
        client.weights.push("set", {"x": X})
        ok(http.put("/graphs/g", json=graph))
        for precision, expected in CHOICES:
            batch = {"steps": [call], "fetch": graph["outputs"], "precision": precision}
            outputs = ok(http.post("/run?format=list", json=batch))["outputs"]
            assert [each["data"][0][0] for each in outputs] == [expected, EXACT]
            report = ok(http.post("/graphs/g/explain", json={"args": args, "precision": precision}))
            assert ("pairs" in json.dumps(report["launches"])) == (expected == ROUNDED)


@pytest.mark.parametrize("value", ["low", "", 1, ["medium"]])
def test_an_unknown_one_is_refused(http, value):
    for route, body in [
        ("/ops/matmul", {**OPERANDS, "precision": value}),
        ("/run", {"precision": value}),
        ("/v2/models/matmul/infer", {"inputs": [], "parameters": {"precision": value}}),
    ]:
        assert_error(http.post(route, json=body), 422, "invalid_argument", "precision")
    for start in (tt.connect, tt.connect_async, tt.local):
        with pytest.raises(tt.ArgumentError, match="precision"):
            start(precision=value)


def test_a_client_that_sets_none_sends_none(medium):
    bodies = []
    hooks = {"request": [lambda request: bodies.append(request.read())]}
    with (
        httpx.Client(base_url=medium.url, event_hooks=hooks, **HTTPX_OPTIONS) as http,
        tt.connect(http=http) as client,
    ):
        client.ops.neg(X), client.tensor(X).neg().numpy(), client.models.open("plain")(X)
    assert any(bodies)
    assert not any(b"precision" in each for each in bodies)
