import contextlib
import functools
import os
import signal
import sys
from pathlib import Path

import pytest

import teletensor as tt
from support.servers import Server

# Tests compile into the checkout, where later runs and the servers that they start find the code.
os.environ["TELETENSOR_CACHE_DIR"] = str(Path(__file__).parents[1] / ".cache" / "kernels")
# A server that is given no --data-dir must not see the developer's own weights.
os.environ["XDG_DATA_HOME"] = str(Path(__file__).parents[1] / ".cache" / "data")
os.environ["TELETENSOR_DEVICE"] = "cpu"
for name in ("TELETENSOR_URL", "TELETENSOR_API_KEY", "TELETENSOR_DATA_DIR", "TELETENSOR_CA_FILE"):
    os.environ.pop(name, None)
# Without bytecode, each of the many processes that the tests start takes three times as long.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# A shell starts a background job with SIGINT ignored, and the processes that tests interrupt would
# inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        choices=["cpu", "emulated", "cuda", "webgpu"],
        default="cpu",
        help="for tests/kernels and the shared server; tests/cuda needs emulated or cuda",
    )
    parser.addoption("--threads", type=int, default=3, help="threads for the kernel tests")
    parser.addoption(
        "--vector-unit",
        metavar="BYTES,REGISTERS",
        help="tile the kernels for another processor's vectors; LLVM maps them onto this one's",
    )


def pytest_configure(config):
    if config.getoption("device") == "emulated":
        from emulator import cublaslt

        # This must come before any test imports CuPy.
        cublaslt.library()


def pytest_ignore_collect(collection_path, config):
    has_cuda = config.getoption("device") in ("emulated", "cuda")
    return (collection_path.name == "cuda" and not has_cuda) or None


def pytest_collection_modifyitems(config, items):
    def suits(item):
        return all(config.getoption("device") in m.args for m in item.iter_markers("only_on"))

    config.hook.pytest_deselected(items=[item for item in items if not suits(item)])
    items[:] = filter(suits, items)


@pytest.fixture(scope="session")
def device(pytestconfig):
    return pytestconfig.getoption("device")


@pytest.fixture(scope="session")
def cuda(device):
    """What stands in for CuPy, if anything."""
    if device != "emulated":
        return None
    from emulator.cuda import EmulatedCuda

    return EmulatedCuda()


@pytest.fixture(scope="session")
def command(device):
    """`teletensor`, with two emulated GPUs if that is the device."""
    if device != "emulated":
        return [sys.executable, "-m", "teletensor"]
    path = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    variables = f"PYTHONPATH={os.pathsep.join(path)}", "EMULATED_GPUS=2"
    return ["env", *variables, sys.executable, "-m", "emulator"]


@pytest.fixture(scope="session")
def server(command, device, tmp_path_factory):
    flags = [] if device == "cpu" else ["--device", "webgpu" if device == "webgpu" else "auto"]
    with Server(*flags, "--data-dir", tmp_path_factory.mktemp("data"), command=command) as running:
        yield running


@pytest.fixture(scope="session")
def server_with(tmp_path_factory):
    """`server_with(*flags)` is a CPU server, shared by the tests that give the same flags."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def shared(*flags):
            return stack.enter_context(
                Server(*flags, "--data-dir", tmp_path_factory.mktemp("data"))
            )

        yield shared


@pytest.fixture
def http(server):
    with server.http() as client:
        yield client


@pytest.fixture
def client(server):
    with tt.connect(server.url) as connected:
        yield connected
