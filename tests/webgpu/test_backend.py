"""Command buffers, limits and failures."""

import gc
import re
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper

import teletensor as tt
from support.models import make_model
from support.servers import Server
from teletensor_service.selftest.runner import Runner

pytestmark = pytest.mark.only_on("webgpu")

# A server whose device is destroyed by a signal, as it would be by a driver's reset.
LOSABLE = """
import signal
from teletensor._cli import main
from teletensor_service.backends.webgpu.gpu import Gpu

def opened(gpu, *arguments, open=Gpu.__init__):
    open(gpu, *arguments)
    signal.signal(signal.SIGUSR1, lambda *_: (gpu.device.destroy(), print("Destroyed", flush=True)))

Gpu.__init__ = opened
main()
"""
SHORT_SELF_TEST = """
from support.workloads import shrink_workloads
from teletensor_service.commands import selftest

shrink_workloads()
selftest.OPS = {name: selftest.OPS[name] for name in ("exp", "argsort")}
selftest.selftest()
"""


def test_a_repeated_plan_is_one_command_buffer_and_makes_nothing_new(engine, monkeypatch):
    backend, calls = engine.devices.default, Counter()
    x = np.ones((5, 8), np.float32)
    launch = Runner(engine, backend).launcher(
        "scaled_dot_product_attention", query=x, key=x, value=x
    )
    for _ in range(3):
        launch()

    def count(owner, name):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: (calls.update([name]), real(*a, **k))[1])

    device = backend._gpu.device
    for name in ("create_buffer", "create_bind_group", "create_compute_pipeline"):
        count(device, name)
    count(device.queue, "submit")
    launch()
    assert calls == {"submit": 1}


def test_memory_that_the_garbage_collector_frees_can_be_used_again(engine):
    """A failed request leaves such a cycle, through its exception's traceback."""
    backend, elements = engine.devices.default, np.arange(12345, dtype=np.int32)
    backend.give_memory_back()
    cycle = [backend.upload(elements)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    np.testing.assert_array_equal(backend.download(backend.upload(-elements), 0, 3), [0, -1, -2])


def test_a_fusion_of_more_tensors_than_metal_binds_is_still_right(client):
    arrays = np.random.default_rng(0).integers(100, size=(8, 50)).astype(np.float32)
    fused = tt.compile(lambda a, b, c, d, e, f, g, h: a * b + c * d - e * f + g * h)
    a, b, c, d, e, f, g, h = arrays
    got = fused(*map(client.tensor, arrays)).numpy()
    np.testing.assert_array_equal(got, a * b + c * d - e * f + g * h)


def test_a_compiled_function_reads_and_writes_views_of_one_storage_at_any_offset(client):
    @tt.compile
    def step(target, source):
        target.add_(source * 2)

    expected = np.arange(200, dtype=np.float32)
    tensor = client.tensor(expected)
    for start in (0, 1, 4, 12, 67, 68):
        step(tensor[start : start + 5], tensor[start + 5 : start + 10])
        expected[start : start + 5] += expected[start + 5 : start + 10] * 2
    np.testing.assert_array_equal(tensor.numpy(), expected)
    np.testing.assert_array_equal(tensor.to("cpu").to("webgpu")[3:6].numpy(), expected[3:6])


def test_what_is_lacking_is_refused_before_anything_runs(http):
    steps = [
        {"op": "full", "args": {"size": [2], "fill_value": 1.0}, "store": "x"},
        {"op": "to_dtype", "args": {"input": {"id": "x"}, "dtype": "float64"}, "store": "y"},
    ]
    error = http.post("/run", json={"steps": steps}).json()
    assert (error["code"], error["step"]) == ("device_unavailable", 1)
    assert "webgpu lacks to_dtype in float64" in error["error"]
    assert http.post("/run", json={"fetch": [{"id": "x"}]}).status_code == 404


def test_a_model_lists_all_that_it_lacks_and_runs_on_the_cpu(client):
    """The layers in the middle repeat, so what lies before and after them is planned apart."""
    nodes = [helper.make_node("MaxPool", ["x"], ["h0"], kernel_shape=[2, 2])]
    constants = {"k": np.array([1])}
    for n in range(0, 300, 30):
        constants[f"w{n}"] = np.eye(2, dtype=np.float32)[::-1] * (2, 0.5)[n // 30 % 2]
        nodes.append(helper.make_node("MatMul", [f"h{n}", f"w{n}"], [f"h{n + 1}"]))
        nodes += [helper.make_node("Abs", [f"h{n + i}"], [f"h{n + i + 1}"]) for i in range(1, 30)]
    nodes += [
        helper.make_node("TopK", ["h300", "k"], ["best", "where"]),
        helper.make_node("Cast", ["best"], ["wide"], to=TensorProto.DOUBLE),
        helper.make_node("Sqrt", ["wide"], ["y"]),
    ]
    tensors = {"x": (np.float32, ["batch", 1, 2, 3])}, {"y": (np.float64, ["batch", 1, 1, 1])}
    model = client.models.push("lacking", make_model(nodes, *tensors, constants))
    x = np.float32([[[[1, 2, 3], [4, 5, 9]]]])
    with pytest.raises(tt.DeviceError) as refusal:
        model(x)
    for lack in ("max_pool2d in float32", "topk in float32", "sqrt in float64"):
        assert lack in str(refusal.value)
    assert model(client.tensor(x, device="cpu"))["y"].item() == 3


def test_a_model_keeps_its_results_as_one_plan_with_weights_that_the_cpu_prepares(client):
    """WebGPU lacks pooling, but here it is applied only to a weight."""
    rng = np.random.default_rng(0)
    weight = rng.standard_normal((1, 40, 300), np.float32)
    nodes = [
        helper.make_node("MaxPool", ["weight"], ["pooled"], kernel_shape=[2]),
        helper.make_node("Add", ["x", "pooled"], ["y"]),
    ]
    tensors = ({name: (np.float32, ["batch", 40, 299])} for name in "xy")
    model = client.models.push("repeated", make_model(nodes, *tensors, {"weight": weight}))
    pooled = np.maximum(weight[..., 1:], weight[..., :-1])
    for x in rng.standard_normal((7, 1, 40, 299), np.float32):
        np.testing.assert_array_equal(model(x)["y"], x + pooled)


def test_a_compiled_training_step_takes_each_calls_learning_rate(client):
    weight = client.tensor([1.0, -2.0]).requires_grad_()
    optimizer = tt.optim.SGD([weight], lr=0.25)

    @tt.compile
    def step():
        optimizer.zero_grad()
        (weight * weight).sum().backward()
        optimizer.step()

    step()
    optimizer.param_groups[0]["lr"] = 0.125
    step()
    assert weight.tolist() == [0.375, -0.75]


def test_limits_and_a_lost_device_are_coded_errors_and_health_notices_the_loss(adapter, tmp_path):
    largest = adapter.limits["max-storage-buffer-binding-size"]
    flags = "--device=webgpu", "--max-device-bytes=8MiB", "--max-tensor-bytes=64GiB"
    command = [sys.executable, "-c", LOSABLE]
    with Server(*flags, "--data-dir", tmp_path, command=command) as server, server.http() as http:

        def full(count):
            reply = http.post("/ops/full", json={"size": [count], "fill_value": 1.5})
            return reply.json() if reply.is_error else None

        assert full(2**22)["code"] == "out_of_memory"
        assert full(largest // 4 + 1)["code"] in ("too_large", "out_of_memory")
        assert full(2**18) is None
        assert http.get("/health/live").status_code == 200
        server.process.send_signal(signal.SIGUSR1)
        server.wait_for("Destroyed")
        for _ in range(2):
            error = full(4)
            assert error["code"] == "device_unavailable"
            assert "is lost" in error["error"]
        assert http.get("/health/live").status_code == 503


def test_a_tensor_past_the_adapters_limit_is_too_large(engine):
    largest = engine.devices.default.describe()["max_tensor_bytes"]
    with pytest.raises(tt.TooLargeError, match=f"binds at most {largest}"):
        engine.devices.default.allocate(tt.float32, largest // 4 + 1)


def test_the_self_test_checks_and_times_what_the_device_has(adapter):
    tests = Path(__file__).parents[1]
    command = [sys.executable, "-c", SHORT_SELF_TEST, "--device", "webgpu"]
    printed = subprocess.check_output(command, text=True, cwd=tests)
    assert adapter.info["device"] in printed
    assert re.search(r"^exp +([1-9]\d*) of \1 checks passed\nargsort +not on this", printed, re.M)
    for row in ("small", "clamp", "attention"):
        assert re.search(rf"^{row} +\d+\.\d+", printed, re.M)
