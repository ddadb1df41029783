"""A user's program, written for the release. Its environment names the server and the key."""

import asyncio

import numpy as np

import teletensor as tt


def raises(kind, function, *arguments):
    try:
        function(*arguments)
    except kind:
        return True
    return False


def arrays_in_and_out(client):
    signal = np.float32([[5, 4, 3, 2, 1]])[:, ::-1]
    assert client.ops.conv1d(signal, [[[1, 10, 100]]]).tolist() == [[321, 432, 543]]
    client.ops.clamp_(signal, 2, 4)
    assert signal.tolist() == [[2, 2, 3, 4, 4]]
    assert client.info()["use"]["owner"] == "default"


def queued_ops_and_views(client):
    x = client.arange(6, dtype=tt.float32).reshape(2, 3)
    x[0] += 10
    rows, product = client.fetch(x.T[::-1], x @ x.T)
    assert rows.tolist() == [[12, 5], [11, 4], [10, 3]]
    assert product.tolist() == [[365, 134], [134, 50]]
    # An array of this size is uploaded at the call, by a route of its own.
    large = np.arange(2**19, dtype=np.float32)
    assert np.array_equal(client.tensor(large).clamp(min=7).numpy(), np.maximum(large, 7))


def failures(client):
    table = client.tensor([[1.0, 2.0], [3.0, 4.0]])
    spoiled = tt.embedding([5], table).clamp(0)
    assert table.sum().item() == 10
    assert raises(tt.IndexOutOfRangeError, spoiled.numpy)
    assert raises(tt.NotFoundError, client.weights.open, "absent")
    with tt.connect(api_key="the-wrong-secret") as stranger:
        assert raises(tt.AuthError, stranger.info)


def weight_sets(client):
    first = client.weights.push("pushed", {"table": np.float32([[1, 2], [3, 4]])})
    assert tt.embedding([1], first["table"]).tolist() == [[3, 4]]
    client.weights.push("pushed", {"table": np.float32([[5, 6]])})
    assert client.weights.open("pushed")["table"].tolist() == [[5, 6]]
    assert raises(tt.ConflictError, first["table"].numpy)


def a_training_step(client):
    kernel = client.tensor([[[1.0, 1.0]]]).requires_grad_()
    tt.conv1d([[1.0, 2.0, 4.0]], kernel).sum().backward()
    assert kernel.grad.tolist() == [[[3, 6]]]
    tt.optim.SGD([kernel], lr=0.5).step()
    assert kernel.tolist() == [[[-0.5, -2]]]


async def awaited():
    async with tt.connect_async() as client:
        (clamped,) = await client.fetch(client.tensor([0.0, 5.0]).clamp(1, 2))
        assert clamped.tolist() == [1, 2]


if __name__ == "__main__":
    with tt.connect() as connected:
        arrays_in_and_out(connected)
        queued_ops_and_views(connected)
        failures(connected)
        weight_sets(connected)
        a_training_step(connected)
    asyncio.run(awaited())
    print(tt.__file__)
