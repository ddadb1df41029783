"""`client.models`, and calling a model with arrays and with Tensors."""

import asyncio
import gc
import hashlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx.helper import make_node

import teletensor as tt
from support.models import make_model
from support.patience import PATIENCE_SECONDS
from support.sessions import held

TABLE = np.arange(12, dtype=np.float32).reshape(4, 3)
# Its second input has the name of a keyword, and its outputs are not in alphabetical order.
LOOKUP = make_model(
    [
        make_node("Gather", ["table", "ids"], ["picked"]),
        make_node("Mul", ["picked", "self"], ["rows"]),
        make_node("Neg", ["ids"], ["negated"]),
    ],
    {"ids": ("int64", ["count"]), "self": ("float32", [])},
    {"rows": ("float32", ["count", 3]), "negated": ("int64", [None])},
    {"table": TABLE},
)
# The shape of its output depends on the data, and is found only after the indices are used.
NONZERO = make_model(
    [make_node("Gather", ["table", "at"], ["picked"]), make_node("NonZero", ["picked"], ["found"])],
    {"at": ("int64", [None])},
    {"found": ("int64", [1, None])},
    {"table": np.float32([0, 5, 7])},
)
NOISE = make_model(
    [make_node("RandomNormalLike", ["x"], ["y"])], {"x": ("float32", [4])}, {"y": ("float32", [4])}
)


@pytest.fixture(scope="module", autouse=True)
def pushed(server):
    with tt.connect(server.url) as client:
        client.models.push("lookup", LOOKUP)
        client.models.push("nonzero", NONZERO.SerializeToString())


@pytest.fixture
def lookup(client):
    return client.models.open("lookup")


def test_a_model_describes_itself(client, lookup):
    assert lookup.version == hashlib.sha256(LOOKUP.SerializeToString()).hexdigest()
    assert lookup.inputs == [("ids", tt.int64, ("count",)), ("self", tt.float32, ())]
    assert [(each.name, each.shape) for each in lookup.outputs] == [
        ("rows", ("count", 3)),
        ("negated", (None,)),
    ]
    assert "(ids: int64[count], self: float32[]) -> (rows: float32[count, 3], " in repr(lookup)
    assert client.models.list()["lookup"]["bytes"] > TABLE.nbytes
    with pytest.raises(tt.NotFoundError, match="did you mean 'lookup'"):
        client.models.open("lookpu")


def test_arrays_lists_and_numbers_take_one_request(client, lookup):
    before = client.stats.requests
    results = [
        lookup([3, 0], 2),
        lookup(self=np.float64(2), ids=np.int16([0, 3])[::-1]),
        lookup((3, 0), self=np.array(2, np.float32)),
    ]
    assert client.stats.requests == before + 3
    for each in results:
        assert list(each) == ["rows", "negated"]
        np.testing.assert_array_equal(each["rows"], TABLE[[3, 0]] * 2, strict=True)
        np.testing.assert_array_equal(each["negated"], np.int64([-3, 0]), strict=True)
        assert each["rows"].flags.writeable


@pytest.mark.parametrize(
    ("args", "kwargs", "kind", "words"),
    [
        ([[0]], {}, tt.ArgumentError, r"missing input self: float32\[\]"),
        ([[0], 1, 1], {}, tt.ArgumentError, "takes 2 inputs.*got 3"),
        ([], {"idz": [0], "self": 1}, tt.ArgumentError, "did you mean 'ids'"),
        ([[0], 1], {"ids": [0]}, tt.ArgumentError, "'ids' both in order and by name"),
        ([[0.5], 1], {}, tt.ArgumentError, "input 'ids': 0.5 at .* does not fit int64"),
        ([None, 1], {}, tt.ArgumentError, "input 'ids': expected an array"),
        ([np.float32([0]), 1], {}, tt.DTypeError, "'ids'.*int64.*float32"),
        ([[[0]], 1], {}, tt.ShapeError, r"'ids'.*\[1, 1\]"),
        ([[4], 1], {}, tt.IndexOutOfRangeError, "4"),
    ],
)
def test_a_wrong_input_is_named(lookup, args, kwargs, kind, words):
    with pytest.raises(kind, match=words):
        lookup(*args, **kwargs)


def test_tensors_stay_on_the_server_and_record_no_gradient(server, client, lookup):
    ids, scale = client.arange(6)[1:4:2], client.tensor(2.0).requires_grad_()
    before = client.stats.requests
    rows = lookup(ids, scale)["rows"]
    assert client.stats.requests == before + 1
    assert (rows.shape, rows.dtype, rows.device) == ((2, 3), tt.float32, ids.device)
    assert not rows.requires_grad
    ids.zero_()
    assert (rows.T + 1).tolist() == (TABLE[[1, 3]].T * 2 + 1).tolist()
    assert held(server, client) == 3
    assert lookup(np.int32([2]), scale)["rows"].tolist() == [[12, 14, 16]]
    assert held(server, client) == 3


def test_a_weight_is_a_tensor_input(client, lookup):
    weights = client.weights.push("lookup", {"scale": np.float32(3)})
    assert lookup([1], weights["scale"])["rows"].clone().tolist() == [[9, 12, 15]]
    client.weights.push("lookup", {"scale": np.float32(4)})
    with pytest.raises(tt.ConflictError, match="open it again"):
        lookup([1], weights["scale"])
    client.sync()


def test_a_shape_may_depend_on_the_data(client):
    nonzero = client.models.open("nonzero")
    assert nonzero(client.tensor([1, 0, 2]))["found"].tolist() == [[0, 2]]
    assert nonzero(client.tensor([0, 0, 0]))["found"].shape == (1, 0)


def test_a_failure_spoils_the_results_if_their_shapes_are_known(client, lookup):
    rows = lookup(client.tensor([4]), 1)["rows"]
    assert rows.shape == (1, 3)
    with pytest.raises(tt.IndexOutOfRangeError, match=r"queued at .*test_models\.py"):
        (rows + 1).numpy()
    spoiled = client.tensor([0, 1]).index_select(0, [7])
    # The first call is sent with the step that fails, and the second when the failure is known.
    for _ in range(2):
        rows = lookup(spoiled, 1)["rows"]
        with pytest.raises(tt.IndexOutOfRangeError, match="index_select"):
            rows.numpy()
    client.sync()


def test_a_failure_raises_at_once_if_no_shapes_are_known(server, client, lookup):
    other = client.ones(1) + 1
    with pytest.raises(tt.IndexOutOfRangeError):
        client.models.open("nonzero")(client.tensor([3]))
    with pytest.raises(tt.DTypeError, match="ids"):
        lookup(client.tensor([1.0]), 1)
    gc.collect()
    assert (other.item(), held(server, client)) == (2, 1)


@pytest.mark.parametrize("fault", ["lose request", "lose reply"])
def test_a_resent_step_is_described_and_its_batch_runs_once(relay, relayed, fault):
    ids = relayed.tensor([0]).add_(1)
    lookup = relayed.models.open("lookup")
    relay.faults.append(fault)
    assert lookup(ids, 1)["rows"].tolist() == [[3, 4, 5]]
    assert (relay.faults, ids.item()) == ([], 1)


def test_threads_queue_steps_and_call_models_meanwhile(server, client):
    nonzero = client.models.open("nonzero")

    def work(number):
        for count in range(1, 12):
            at = client.zeros(12, dtype=tt.int64)
            at[:count] = 1 + number % 2
            assert (nonzero(at)["found"] + number).tolist() == [[*range(number, number + count)]]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert held(server, client) == 0


def test_a_compiled_function_and_another_client_are_refused(server, client, lookup):
    with pytest.raises(tt.ArgumentError, match=r"cannot call a model .*test_models\.py"):
        tt.compile(lambda ids: lookup(ids, 1)["rows"])(client.tensor([0]))
    with tt.connect(server.url) as other, pytest.raises(tt.DeviceError, match="another client"):
        lookup(other.tensor([0]), 1)


def test_awaited_calls_keep_their_order_and_may_be_cancelled(server, relay):
    async def main():
        async with tt.connect_async(relay.url) as client:
            assert "lookup" in await client.models.list()
            lookup = await client.models.push("lookup", LOOKUP)
            assert (await lookup([1], 1))["rows"].tolist() == [[3, 4, 5]]
            ids, scale = client.tensor([0]), np.array(1, np.float32)
            first = lookup(ids, scale)
            ids += 1
            scale += 1
            results = await asyncio.gather(lookup(ids, scale), first)
            rows = await client.fetch(*(each["rows"] for each in results))
            assert [each.tolist() for each in rows] == [[[6, 8, 10]], [[0, 1, 2]]]

            relay.faults.append("hold reply")
            cancelled = asyncio.create_task(lookup(ids.add_(1), 1))
            assert await asyncio.to_thread(relay.holding.wait, PATIENCE_SECONDS)
            cancelled.cancel()
            relay.release.set()
            (rows,) = await client.fetch((await lookup(ids, 1))["rows"])
            assert rows.tolist() == [[6, 7, 8]]

    asyncio.run(main())


def test_a_model_follows_a_replacement_unless_it_is_pinned(server, client):
    version = client.models.push("changing", NOISE).version
    pinned = client.models.open("changing", version=version)
    by_order, by_name, by_tensor, wrong = (client.models.open("changing") for _ in range(4))

    def draws(seed):
        client.manual_seed(seed)
        return [pinned([0] * 4)["y"].tolist(), pinned(client.zeros(4))["y"].tolist()]

    assert draws(1) == draws(1) != draws(2)
    assert draws(1)[0] != draws(1)[1]

    async def overwrite_while_it_is_replaced():
        async with tt.connect_async(server.url) as other:
            model, x = await other.models.open("changing"), other.zeros(4)
            call = model(x)
            x += 1
            client.models.push("changing", NONZERO)
            with pytest.raises(tt.ConflictError):
                await call

    asyncio.run(overwrite_while_it_is_replaced())
    assert by_order([1, 0, 0, 2])["found"].tolist() == [[0, 3]]
    assert by_name(at=[1])["found"].tolist() == [[0]]
    assert by_tensor(client.tensor([0, 1]))["found"].tolist() == [[1]]
    assert by_order.version == by_name.version == by_tensor.version != version
    with pytest.raises(tt.ArgumentError, match="unknown input 'x'"):
        wrong(x=[0] * 4)
    for stale in (
        lambda: pinned([0] * 4),
        lambda: pinned(client.zeros(4)),
        lambda: client.models.open("changing", version=version),
    ):
        with pytest.raises(tt.ConflictError) as caught:
            stale()
        assert caught.value.code == "weights_changed"
    client.sync()

    client.models.delete("changing")
    assert "changing" not in client.models.list()
    for at in ([1], client.tensor([1])):
        with pytest.raises(tt.NotFoundError):
            by_name(at)


def test_an_upload_is_skipped_only_if_the_options_agree_too(client, http):
    def is_sent(**options):
        sent = []
        client.models.push("nonzero", NONZERO, progress=lambda *done: sent.append(done), **options)
        return sent == [(NONZERO.ByteSize(),) * 2]

    assert [is_sent(), is_sent(precision="high"), is_sent(precision="high")] == [False, True, False]
    assert http.get("/models/nonzero").json()["precision"] == "high"


@pytest.mark.parametrize(
    ("name", "source", "options", "words"),
    [
        ("a/b", b"", {}, "name of a model"),
        ("bad", 3, {}, "a model is a path.*got int"),
        ("bad", b"", {"max_batch": 0}, "max_batch"),
        ("bad", b"", {"precision": "low"}, "precision"),
        ("bad", b"", {"example": [1]}, "only for a torch.nn.Module"),
        ("bad", "hf://minilm", {}, "hf://OWNER/REPO"),
    ],
)
def test_a_wrong_push_sends_nothing(client, name, source, options, words):
    with pytest.raises(tt.ArgumentError, match=words):
        client.models.push(name, source, **options)
    assert client.stats.requests == 0


def test_a_route_that_the_server_lacks_suggests_that_it_is_too_old(server):
    with tt.connect(f"{server.url}/other") as client, pytest.raises(tt.NotFoundError) as raised:
        client.models.list()
    assert "older than this client" in str(raised.value)
