"""A few seconds on WebGPU, for every run of the suite. `make test-webgpu` has the rest."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import teletensor as tt
from teletensor_service.backends.webgpu.adapters import best_adapter


def test_a_server_names_its_adapter_computes_on_it_and_refuses_what_it_lacks(
    server, http, client, adapter
):
    info = http.get("/info").json()
    described = info["devices"][0]
    assert info["default_device"] == described["device"] == "webgpu"
    assert described["name"] == adapter.info["device"]
    assert described["api"] == adapter.info["backend_type"]
    assert ("runs in software" in server.output()) == (adapter.info["adapter_type"] == "CPU")

    table = np.array([[-2, np.nan, 0.5], [np.inf, 1, -np.inf], [3, 4, 5]], np.float32)
    resident = client.tensor(table)
    layer = tt.compile(lambda ids: tt.embedding(ids, resident).clamp(-1, 1).sum(-1) * 2)
    got = layer(client.tensor([2, 0, 1]))
    assert got.device == "webgpu"
    np.testing.assert_array_equal(got.numpy(), [6, np.nan, 2])
    with pytest.raises(tt.IndexOutOfRangeError):
        layer(client.tensor([0, 3, 1])).numpy()
    with pytest.raises(tt.DeviceError, match="webgpu lacks argsort in float32"):
        client.ops.argsort(table)


def fake_adapter(kind, features=("shader-int64",)):
    return SimpleNamespace(info={"adapter_type": kind, "device": kind}, features={*features})


def test_the_fastest_usable_adapter_is_chosen():
    software, integrated, discrete = map(fake_adapter, ("CPU", "IntegratedGPU", "DiscreteGPU"))
    assert best_adapter([software, discrete, integrated]) is discrete
    assert best_adapter([software, fake_adapter("DiscreteGPU", ()), integrated]) is integrated
    with pytest.raises(tt.DeviceError, match=r"no adapter; install .*mesa-vulkan-drivers"):
        best_adapter([])
    with pytest.raises(tt.DeviceError, match=r"64-bit integers .*found DiscreteGPU"):
        best_adapter([fake_adapter("DiscreteGPU", ())])


@pytest.mark.only_on("webgpu")
@pytest.mark.parametrize(
    ("before", "advice"),
    [
        ("sys.modules['wgpu'] = None", "pip install '.[webgpu]'"),
        pytest.param(
            "os.environ['VK_ICD_FILENAMES'] = os.environ['VK_DRIVER_FILES'] = os.devnull",
            "mesa-vulkan-drivers",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="hides Vulkan's drivers"),
        ),
    ],
    ids=["no wgpu", "no driver"],
)
def test_one_line_says_what_to_install(before, advice):
    program = f"import os, sys; {before}; from teletensor._cli import main; main()"
    command = [sys.executable, "-c", program, "serve", "--device", "webgpu", "--port", "0"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert advice in line
