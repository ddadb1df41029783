"""The WebGPU device, on whatever adapter there is. Most of these tests need `--device webgpu`."""

import functools
import os

import pytest

import teletensor as tt
from support.engines import call, make_engine
from support.servers import Server
from teletensor_service.backends.webgpu.adapters import best_adapter, load_wgpu


@pytest.fixture(scope="session")
def adapter():
    """Mesa's software driver takes half as long over a shader if LLVM does not optimize it."""
    os.environ.setdefault("GALLIVM_PERF", "nopt")
    try:
        return best_adapter(load_wgpu().gpu.enumerate_adapters_sync())
    except tt.DeviceError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.fixture(scope="session")
def engine(adapter):
    return make_engine("webgpu")


@pytest.fixture(scope="session")
def run(engine):
    return functools.partial(call, engine)


@pytest.fixture(scope="session")
def server(adapter, tmp_path_factory):
    """The models spend longer in their shaders than on compiling them, so these are optimized."""
    flags = "--device", "webgpu", "--data-dir", tmp_path_factory.mktemp("data")
    with Server(*flags, env={"GALLIVM_PERF": ""}) as running:
        yield running
