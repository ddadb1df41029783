"""A real server process whose default device is a GPU."""

import re
import signal
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import teletensor as tt
from support import wire
from support.cpu_device import needs_cpu_device
from support.patience import PATIENCE_SECONDS, stretched
from support.reference import assert_same_bits
from support.servers import Server
from support.sessions import eventually

GRID = np.arange(2 * 40 * 50, dtype=np.float32).reshape(2, 40, 50)
MIB = 2**20
WITH_PATH = "import runpy, sys; sys.path.insert(0, {!r}); runpy.run_module({!r}, None, '__main__')"
MISSING = "raise ModuleNotFoundError(\"No module named 'numba'\")"
TOO_OLD = "__version__ = '0.61.2'"


@needs_cpu_device
def test_the_gpu_is_the_default(server, client, http):
    assert "Device: cuda:0 (" in server.output()
    info = client.info()
    assert info["default_device"] == info["devices"][0]["device"] == client.ones(1).device
    assert info["devices"][0]["memory_bytes"] > info["devices"][0]["max_bytes"] > 0
    assert all({"cpu", "cuda:0"} <= {*op["devices"]} for op in http.get("/ops").json()["ops"])
    with pytest.raises(tt.DeviceError) as caught:
        client.ops.copy([1], device="cuda:99")
    assert caught.value.code == "device_unavailable"


@needs_cpu_device
def test_any_view_moves_between_any_two_devices(client):
    devices = [each["device"] for each in client.info()["devices"]]
    views = (
        lambda x: x,
        lambda x: x.T,
        lambda x: x[1, ::-3, 7:],
        lambda x: x[:0],
        lambda x: x[1, 2, 3],
    )
    for source in devices:
        x = client.tensor(GRID, device=source)
        for target in devices:
            for view in views:
                moved = view(x).to_device(target)
                assert moved.device == target
                assert_same_bits(moved.clamp(0).numpy(), np.asarray(view(GRID)))
        assert_same_bits(x[0, 0].expand(3, 50).to("cpu").numpy(), np.tile(GRID[0, 0], (3, 1)))
    on_gpu = client.ones(1)
    assert on_gpu.to_device("cuda") is on_gpu


@needs_cpu_device
def test_mixed_devices_are_refused_by_the_client_and_the_server(client, http):
    with pytest.raises(tt.DeviceError, match="min is cpu") as caught:
        client.ones(1).clamp(client.ones(1, device="cpu"))
    for id, device in (("here", "cuda"), ("there", "cpu")):
        http.put(f"/tensors/{id}", json={"dtype": "float32", "data": [1], "device": device})
    reply = http.post("/ops/clamp", json={"input": {"id": "here"}, "min": {"id": "there"}})
    wire.assert_error(reply, 422, caught.value.code, str(caught.value))
    reply = http.post("/ops/clamp", json={"input": {"id": "here"}, "min": 0, "device": "cpu"})
    wire.assert_error(reply, 422, "device_mismatch")
    http.post("/ops/clamp", json={"input": [1], "min": {"id": "there"}, "store": "follows"})
    assert http.get("/tensors").json()["tensors"]["follows"]["device"] == "cpu"


def test_a_weight_loads_on_whichever_device_uses_it(client, tmp_path):
    save_file({"table": GRID[0]}, tmp_path / "w.safetensors")
    table = client.weights.push("anywhere", tmp_path / "w.safetensors")["table"]
    for each in client.info()["devices"]:
        rows = client.tensor([3, 1], device=each["device"]).embedding(table.T)
        assert rows.device == each["device"]
        assert_same_bits(rows.numpy(), GRID[0].T[[3, 1]])


@stretched
def test_memory_is_capped_and_given_back(stretch, command):
    flags = "--device=cuda", "--max-device-bytes=16MiB", f"--lease-seconds={2 * stretch}"
    with Server(*flags, command=command) as server, tt.connect(server.url) as client:
        kept, dropped = client.full(MIB, 7.0), client.zeros(MIB)
        client.sync()
        with pytest.raises(tt.OutOfMemoryError, match="max-device-bytes") as caught:
            client.ops.copy(np.zeros(2 * MIB, np.float32))
        assert (caught.value.status, kept[-1].item()) == (507, 7)
        del dropped
        eventually(lambda: client.info()["devices"][0]["pooled_bytes"] < 8 * MIB)
        assert kept[0].item() == 7


@pytest.mark.only_on("emulated")
@needs_cpu_device
def test_health_fails_after_an_error_that_poisons_the_context(command):
    with (
        Server("--device=cuda", command=command) as server,
        tt.connect(server.url) as client,
        server.http() as http,
    ):
        server.process.send_signal(signal.SIGUSR1)
        assert http.get("/health/live").status_code == 200
        with pytest.raises(tt.ServerError, match="cudaErrorIllegalAddress"):
            client.ones(1).item()
        for path in ("/health/live", "/health/ready"):
            wire.assert_error(http.get(path), 503, "not_ready", "must restart")
        assert client.ops.clamp([1.0], 2, device="cpu") == 2
        assert client.info()["default_device"] == "cuda:0"


def with_numba(command, folder, source):
    """The command, with `source` in place of the installed Numba."""
    (folder / "numba.py").write_text(source)
    return [*command[:-2], "-c", WITH_PATH.format(str(folder), command[-1])]


@pytest.mark.parametrize(
    ("numba", "why"),
    [(MISSING, "No module named 'numba'"), (TOO_OLD, "0.61.2 is installed")],
    ids=["missing", "too old"],
)
def test_without_numba_it_serves_and_says_why_it_has_no_cpu(command, tmp_path, numba, why):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    oldest = re.search(r"numba>=(\d+\.\d+)", " ".join(project["dependencies"]))[1]
    reason = f"no cpu device: it needs Numba {oldest} or later.*{why}"
    with (
        Server("--device=auto", command=with_numba(command, tmp_path, numba)) as server,
        tt.connect(server.url) as client,
        server.http() as http,
    ):
        assert re.search(reason, server.output())
        samples, kernel = [[1.0, 2, 3, 4, 5]], [[[1.0, 10, 100]]]
        assert client.ops.conv1d(samples, kernel).tolist() == [[321, 432, 543]]
        assert client.tensor(samples).conv1d(kernel)[0, ::-1].tolist() == [543, 432, 321]
        with pytest.raises(tt.DeviceError, match=reason):
            client.ops.conv1d(samples, kernel, device="cpu")
        assert "cpu" not in [each["device"] for each in client.info()["devices"]]
        for path in ("/health/ready", "/metrics", "/ops"):
            assert http.get(path).status_code == 200


def test_without_numba_a_cpu_server_stops_with_one_line(command, tmp_path):
    serve = [*with_numba(command, tmp_path, MISSING), "serve", "--device=cpu", "--port=0"]
    result = subprocess.run(serve, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert result.returncode == 1
    assert re.fullmatch(r"Error: there is no cpu device: it needs Numba .*\n", result.stderr)
