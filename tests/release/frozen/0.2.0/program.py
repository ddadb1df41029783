"""A user's program, written for 0.2.0. Its environment names the server and an admin's key."""

import asyncio

import numpy as np
import onnx.parser

import teletensor as tt
import teletensor.nn.functional as F

SCALE = """
<ir_version: 10, opset_import: ["" : 18]>
scale (float[rows, 2] x, float factor) => (float[rows, 2] y) { y = Mul(x, factor) }
"""


def error_code(function, *arguments):
    try:
        function(*arguments)
    except tt.Error as error:
        return error.code


def models(client):
    model = client.models.push("scale", onnx.parser.parse_model(SCALE), precision="high")
    assert model.inputs == [("x", tt.float32, ("rows", 2)), ("factor", tt.float32, ())]
    assert model(x=np.float32([[1, 2]]), factor=3)["y"].tolist() == [[3, 6]]
    assert model(client.arange(4.0).view(2, 2), 10)["y"].sum(0).tolist() == [20, 40]
    pinned = client.models.open("scale", version=model.version)
    client.models.push("scale", onnx.parser.parse_model(SCALE.replace("Mul", "Add")))
    assert model([[1, 2]], 3)["y"].tolist() == [[4, 5]]
    assert error_code(pinned, [[1, 2]], 3) == "weights_changed"
    assert client.models.list()["scale"]["bytes"] > 0
    client.models.delete("scale")
    assert error_code(client.models.open, "scale") == "unknown_model"


def a_compiled_function(client):
    cache = client.zeros(3, 2)

    @tt.compile
    def step(row, position):
        cache.index_copy_(0, position, row * 2)
        return cache.sum(0)

    assert step(client.tensor([[1.0, 2.0]]), client.tensor([0])).tolist() == [2, 4]
    assert step(client.tensor([[3.0, 4.0]]), client.tensor([2])).tolist() == [8, 12]
    assert step.explain(client.ones(1, 2), client.tensor([1])).launches
    assert cache.tolist() == [[2, 4], [0, 0], [6, 8]]


def several_results_masks_and_random_numbers(client):
    x = client.tensor([3.0, -1.0, 7.0])
    values, indices = x.topk(2)
    assert (values.tolist(), indices.tolist()) == ([7, 3], [2, 0])
    assert client.ops.topk(np.float32([3, -1, 7]), 1).indices.tolist() == [2]
    assert x[x > 0].tolist() == [3, 7]
    client.manual_seed(1)
    first = client.rand(4).tolist()
    client.manual_seed(1)
    assert client.rand(4).tolist() == first != client.rand(4).tolist()


def a_training_step(client):
    weight = client.tensor([1.0, 5.0], requires_grad=True)
    F.mse_loss(weight, client.tensor([2.0, 2.0])).backward()
    assert weight.grad.tolist() == [-1, 3]
    # Adam's first step moves each element by the learning rate.
    tt.optim.Adam([{"params": [weight], "lr": 0.5}]).step()
    assert np.allclose(weight.tolist(), [1.5, 4.5])


def gradients_that_send_unlisted_ops(client):
    x = client.tensor([[[1.0, 2.0, 3.0, 4.0]]], requires_grad=True)
    pooled, resized = F.avg_pool1d(x, 2), F.interpolate(x, size=8)
    spectrum = tt.stft(x[0], 4, center=False, return_complex=False)
    (pooled.sum() + resized.sum() + spectrum[0, 0].sum()).backward()
    assert np.allclose(x.grad.numpy(), 0.5 + 2 + 1)


def administration(client):
    held = client.tensor([1.0]).neg()
    client.sync()
    client.cancel()
    assert held.item() == -1
    owners = {each["name"]: each for each in client.usage()["owners"]}
    assert owners["default"]["bytes"] > 0


async def awaited():
    async with tt.connect_async(precision="highest") as client:
        model = await client.models.open("affine")
        assert (await model([[1, 1]]))["y"].tolist() == [[3, -1.5]]


if __name__ == "__main__":
    with tt.connect() as connected:
        models(connected)
        a_compiled_function(connected)
        several_results_masks_and_random_numbers(connected)
        a_training_step(connected)
        gradients_that_send_unlisted_ops(connected)
        administration(connected)
    asyncio.run(awaited())
    print(tt.__file__)
