"""The engine in process, with guarded results and poisoned scratch memory."""

import dataclasses
import functools
import importlib
import importlib.util
import sys
from pathlib import Path

import pytest

import teletensor_service
from emulator.temporaries import separate_temporaries
from support.engines import call, make_engine
from support.guarded import guarded_bytes
from teletensor_service.planner.support import UnsupportedError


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
def engine(pytestconfig, device, cuda):
    if device == "emulated":
        return separate_temporaries(make_engine("cuda", cuda))
    if device != "cpu":
        return make_engine(device)
    engine = make_engine("cpu", threads=pytestconfig.getoption("threads"))
    engine.devices.default.allocate = lambda dtype, n: guarded_bytes(n * dtype.itemsize).view(dtype)
    engine.devices.default.allocate_arena = guarded_bytes
    return engine


def _call_or_skip(engine, op, **arguments):
    try:
        return call(engine, op, **arguments)
    except UnsupportedError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def run(engine, device):
    if device == "webgpu":
        return functools.partial(_call_or_skip, engine)
    if device != "cpu":
        return functools.partial(call, engine)
    from teletensor_service.backends.cpu.native import threads

    scratch = guarded_bytes(threads.SCRATCH_BYTES)
    engine.devices.default.pool.scratch.address = scratch.ctypes.data

    def poisoned(op, **arguments):
        scratch[:] = 0xFF
        return call(engine, op, **arguments)

    return poisoned


@pytest.fixture
def replan(engine, monkeypatch):
    """Calling it forgets the cached plans, so that a patched planning constant takes effect."""
    backend = engine.devices.default
    return lambda: monkeypatch.setattr(backend, "target", dataclasses.replace(backend.target))


@pytest.fixture(scope="session")
def scaled(device):
    """An amount of work, of which the emulator and a software driver get less."""
    return lambda amount: amount // 32 if device in ("emulated", "webgpu") else amount


@pytest.fixture(scope="session")
def pytorch():
    """For tests that are marked `peers`."""
    return importlib.import_module("support.pytorch")


# A GPU that agrees with the first, as the CPU does, agrees with the second too.
_BY_PYTORCH = pytest.param("pytorch", marks=[pytest.mark.peers, pytest.mark.only_on("cpu")])


@pytest.fixture(params=["reference", _BY_PYTORCH])
def oracle(request):
    return importlib.import_module(f"support.{request.param}")
