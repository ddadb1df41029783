"""The Dockerfile's own steps, outside Docker. Needs the package index."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

import teletensor as tt
from support import stored_models as models
from support.caches import copy_kernels
from support.deployment import KEY, ROOT, SECRET, Container, new_address, request, run, tool
from support.dockerfile import Builder
from support.patience import PATIENCE_SECONDS
from teletensor.spec import VERSION

pytestmark = pytest.mark.deploy

COMPILE_A_KERNEL = """
import cupy
from teletensor.spec.dtypes import float32
from teletensor_service.backends.cuda.compiler import Program, compile_program

print(compile_program(cupy.cuda.nvrtc, Program("clamp.cu", float32), "sm_80")[0][1:4].decode())
"""
# The bindings would not call the library without a driver.
LOAD_CUBLASLT = """
import ctypes
import nvmath.bindings.cublasLt
from cuda.pathfinder import load_nvidia_dynamic_lib

print(ctypes.CDLL(load_nvidia_dynamic_lib("cublasLt").abs_path).cublasLtGetVersion() // 10000)
"""


@pytest.fixture(scope="module")
def builder():
    # The image's user cannot enter pytest's folders.
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Builder(Path(folder))


def inside(image, **env):
    """The options for a process in the container, which has no home to write to."""
    env = {**image["ENV"], "HOME": "/", "TELETENSOR_HOST": new_address(), **env}
    return {"env": env, "cwd": image["WORKDIR"], **image["USER"]}


def test_hadolint_passes():
    run(tool("hadolint"), "--failure-threshold", "info", ROOT / "Dockerfile")


@pytest.mark.usefixtures("keyed_server")
def test_the_cpu_target_serves_a_conv1d_and_a_model_as_its_user(builder, monkeypatch):
    image = builder.enter("cpu")
    cache = Path(image["ENV"]["TELETENSOR_CACHE_DIR"])
    assert {str(cache), image["ENV"]["TELETENSOR_DATA_DIR"]} == set(image["VOLUME"])
    assert not any(builder.root.rglob("cupy"))
    missing = copy_kernels(cache, without="clamp_range_float32")
    run("chown", "-R", f"--reference={cache}", cache)
    options = inside(image, TELETENSOR_API_KEY=KEY, TELETENSOR_PORT="8000")
    assert image["CMD"] == ["serve"]
    assert image["LABEL"]["org.opencontainers.image.version"] == VERSION
    with monkeypatch.context() as patch:
        # Server adds our variables to the image's.
        patch.setattr(os, "environ", {})
        server = Container(command=image["ENTRYPOINT"], **options)
    with server:
        assert os.stat(f"/proc/{server.process.pid}").st_uid != 0
        run(*image["HEALTHCHECK"], **options)
        with tt.connect(server.url, api_key=SECRET, timeout=PATIENCE_SECONDS) as client:
            client.weights.push("taps", {"kernel": np.float32([[[1, 10, 100]]])})
            kernel = client.weights.open("taps")["kernel"]
            assert client.ops.conv1d([[1, 2, 3, 4, 5]], kernel).tolist() == [[321, 432, 543]]
            model = client.models.push("double", models.DOUBLE)
            assert model(models.ROWS)["y"].tolist() == models.scaled(2)
        assert missing.exists()
        assert request(server.url, "GET", "/status").status_code == 200
        server.process.terminate()
        assert server.process.wait(PATIENCE_SECONDS) == 0


def test_the_cuda_target_compiles_a_kernel(builder):
    image = builder.enter("cuda")
    # The server sets this itself before it imports CuPy.
    assert run("python", "-c", COMPILE_A_KERNEL, **inside(image, CUPY_CACHE_DIR="/")) == "ELF\n"


def test_the_cuda_target_has_cublaslt_and_its_bindings(builder):
    assert run("python", "-c", LOAD_CUBLASLT, **inside(builder.enter("cuda"))) == "12\n"


def test_the_cuda_target_exits_without_a_gpu(builder):
    image = builder.enter("cuda")
    options = inside(image, TELETENSOR_API_KEY=KEY, CUDA_VISIBLE_DEVICES="")
    command = image["ENTRYPOINT"] + image["CMD"]
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=PATIENCE_SECONDS, **options
    )
    assert result.returncode == 1
    assert re.search("no NVIDIA driver|finds no GPU", result.stderr)


def test_every_package_in_the_image_is_pinned(builder):
    builder.enter("cuda")
    pins = (ROOT / "constraints.txt").read_text().lower().replace("-", "_").replace("==", "-")
    installed = {each.stem.lower() for each in builder.root.rglob("site-packages/*.dist-info")}
    assert [each.partition("-")[0] for each in installed - set(pins.split())] == ["teletensor"]
