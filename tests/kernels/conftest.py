"""The engine in process, with guarded results and poisoned scratch memory."""

import importlib
import importlib.util
import os
import sys
from pathlib import Path

import pytest

import teletensor_service
from support.generate import Strided
from support.guarded import guarded_bytes
from teletensor.spec.layout import Layout, View, as_array
from teletensor.spec.ops import OPS
from teletensor_service.engine import Engine, Limits
from teletensor_service.engine.devices import Devices


def _pretend_vector_unit(description):
    """Load the target module ahead of its package, which sizes its tiles as it is imported."""
    name = "teletensor_service.backends.cpu.native.target"
    assert name not in sys.modules
    path = (
        Path(teletensor_service.__file__).parents[1].joinpath(*name.split(".")).with_suffix(".py")
    )
    spec = importlib.util.spec_from_file_location(name, path)
    sys.modules[name] = target = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(target)
    target.VECTOR_UNIT = description
    target.VECTOR_BYTES, target.VECTOR_REGISTERS = map(int, description.split(","))


def pytest_configure(config):
    if config.getoption("vector_unit"):
        _pretend_vector_unit(config.getoption("vector_unit"))


@pytest.fixture(scope="session")
def engine(pytestconfig):
    cache = Path(os.environ["TELETENSOR_CACHE_DIR"])
    devices = Devices("cpu", cache, pytestconfig.getoption("threads"))
    devices.default.allocate = lambda dtype, n: guarded_bytes(n * dtype.itemsize).view(dtype)
    return Engine(devices, Limits())


@pytest.fixture(scope="session")
def run(engine):
    from teletensor_service.backends.cpu.native import launch, threads

    scratch = guarded_bytes(threads.SCRATCH_BYTES)
    launch._pool._scratch.address = scratch.ctypes.data

    def call(op, **arguments):
        scratch[:] = 0xFF
        for name, value in arguments.items():
            if isinstance(value, Strided):
                arguments[name] = View(value.buffer.dtype, Layout(*value[1:]), value.buffer)
        return as_array(engine.run(engine.prepare(OPS[op], arguments)))

    return call


@pytest.fixture(params=["reference", pytest.param("pytorch", marks=pytest.mark.peers)])
def oracle(request):
    return importlib.import_module(f"support.{request.param}")
