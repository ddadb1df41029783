"""Ops whose shape depends on the data, where the caller leaves the size out."""

import asyncio

import numpy as np
import pytest

import teletensor as tt

CLASSES = np.array([3, 0, 3, 3, 1])
# For each op, its arguments after `CLASSES`, and its result.
CALLS = {
    "nonzero": ({}, [[0], [2], [3], [4]]),
    "argwhere": ({}, [[0], [2], [3], [4]]),
    "masked_select": ({"mask": [[True], [False]]}, [3, 0, 3, 3, 1]),
    "one_hot": ({}, np.eye(4)[CLASSES].tolist()),
    "bincount": ({"minlength": 2}, [1, 1, 0, 3]),
    "repeat_interleave": ({"repeats": [0, 2, 0, 1, 3]}, [0, 0, 3, 1, 1, 1]),
    "unique": ({}, [0, 1, 3]),
    "unique_consecutive": ({}, [3, 0, 3, 1]),
}


@pytest.mark.parametrize("op", CALLS)
def test_every_way_to_call_gives_the_exact_size(client, http, op):
    (others, expected), x = CALLS[op], client.tensor(CLASSES)
    client.sync()
    before = client.stats.requests
    result = getattr(tt, op)(x, **others)
    assert client.stats.requests == before + 1
    assert getattr(client.ops, op)(CLASSES, **others).tolist() == expected
    assert client.stats.requests == before + 2
    assert result.tolist() == getattr(client.ops, op)(x, **others).tolist() == expected
    tensor = {"dtype": "int64", "shape": [5], "data": CLASSES.tolist()}
    stored = http.post(f"/ops/{op}", json={"input": tensor, "store": "found", **others})
    assert stored.json()["output"]["shape"] == list(np.shape(expected))
    inputs = [{"name": "input", "datatype": "INT64", "shape": [5], "data": CLASSES.tolist()}]
    reply = http.post(f"/v2/models/{op}/infer", json={"inputs": inputs, "parameters": others})
    assert reply.json()["outputs"][0]["data"] == np.ravel(expected).tolist()


def test_several_results_and_tuples(client):
    x = client.tensor([[2.0, 0.0], [1.0, 5.0], [2.0, 0.0]])
    values, inverse, counts = client.fetch(*x.unique(True, True, True, dim=0))
    assert [values.tolist(), inverse.tolist(), counts.tolist()] == [
        [[1, 5], [2, 0]],
        [1, 0, 1],
        [1, 2],
    ]
    assert client.ops.unique(CLASSES, return_counts=True).counts.tolist() == [1, 1, 3]
    for found in (x.nonzero(as_tuple=True), tt.where(x != 0)):
        assert [each.tolist() for each in found] == [[0, 1, 1, 2], [0, 0, 1, 0]]


def test_nothing_is_found_in_an_empty_tensor(client):
    empty = client.zeros(0, dtype=tt.int64)
    assert empty.nonzero().shape == (0, 1)
    for found in (empty.unique(), empty.bincount(), empty.repeat_interleave(), empty[empty > 0]):
        assert found.tolist() == []
    assert empty.bincount(minlength=2).tolist() == [0, 0]


def test_a_known_size_costs_no_round_trip_and_compiles(client):
    def spread(x):
        return x.repeat_interleave(x, output_size=10).repeat_interleave(2)[x.nonzero(2)[:, 0] * 9]

    x = client.tensor(CLASSES)
    result = spread(x)
    assert client.stats.requests == 0
    assert result.tolist() == tt.compile(spread)(x).tolist() == [3, 1]


def test_where_nothing_can_wait_the_error_asks_for_the_size(server, client, http):
    with pytest.raises(tt.ArgumentError, match="give num_classes"):
        tt.compile(tt.one_hot)(client.tensor(CLASSES))
    step = {"op": "nonzero", "args": {"input": [1, 0]}, "store": "found"}
    assert "give size" in http.post("/run", json={"steps": [step]}).text

    async def program():
        async with tt.connect_async(server.url) as waiting:
            x = waiting.tensor(CLASSES)
            with pytest.raises(tt.ArgumentError, match="give size"):
                x.unique()
            return await waiting.ops.unique(x)

    assert asyncio.run(program()).tolist() == [0, 1, 3]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: x.repeat_interleave(x - 1), tt.ArgumentError, "negative; got -1"),
        (lambda x: x.repeat_interleave(x - 1, output_size=5), tt.IndexOutOfRangeError, "index -1"),
        (lambda x: x.repeat_interleave(x, output_size=9), tt.IndexOutOfRangeError, "index 10"),
        (lambda x: x.repeat_interleave(x, output_size=11), tt.IndexOutOfRangeError, "index 5"),
        (lambda x: (x - 4).bincount(), tt.IndexOutOfRangeError, "index -1"),
        (lambda x: x.one_hot(3), tt.IndexOutOfRangeError, "index 3"),
        (lambda x: x.masked_scatter(x > 0, x[:3]), tt.IndexOutOfRangeError, "index 4"),
        (lambda x: x.masked_select(x), tt.DTypeError, "mask must be bool"),
    ],
)
def test_data_that_does_not_fit_is_refused(client, call, error, words):
    with pytest.raises(error, match=words):
        call(client.tensor(CLASSES)).numpy()
