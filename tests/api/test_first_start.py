"""The first start of a server, which compiles kernels on all of its cores."""

import contextlib
import shutil
import signal
from pathlib import Path

import pytest

import teletensor as tt
from support.caches import cached_kernel, copy_kernels
from support.patience import PATIENCE_SECONDS
from support.servers import Server
from support.sessions import eventually
from teletensor_service.backends import host
from teletensor_service.backends.cache import turn_to_compile

pytestmark = [
    pytest.mark.usefixtures("server"),
    pytest.mark.skipif(
        host.usable_cpus() < 2 or host.usable_memory_bytes() < 2**31, reason="no room for a child"
    ),
]

# The server comes to the first before clamp's kernel, and a child comes to the second before it.
EARLY, LATE = "map_range_uint8", "sum_tiles_float32"


@contextlib.contextmanager
def compiled_elsewhere(folder, name):
    """Stands for another process, which takes the whole block to compile this kernel."""
    finished = cached_kernel(name)
    (entry := folder / finished.name).unlink(missing_ok=True)
    with turn_to_compile(entry):
        yield
        shutil.copy(finished, entry)


def start(cache):
    return Server("--cache-dir", cache, "--threads", "2", wait_for="Preparing")


def children_using(cache):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            found += [path] * (f"main()\0{cache}\0".encode() in path.read_bytes())
    return found


def test_a_child_compiles_what_nobody_has_begun_while_the_server_is_busy(tmp_path):
    missing = copy_kernels(tmp_path, without="clamp_range_float32")
    with contextlib.ExitStack() as stack:
        with compiled_elsewhere(missing.parent, EARLY), compiled_elsewhere(missing.parent, LATE):
            server = stack.enter_context(start(tmp_path))
            eventually(missing.exists)
            assert not (missing.parent / cached_kernel(LATE).name).exists()
            with server.http() as http:
                assert http.get("/health/live").status_code == 200
                assert http.get("/health/ready").status_code == 503
        made = missing.stat().st_mtime_ns
        server.wait_for("Ready")
        with tt.connect(server.url) as client:
            assert client.ops.clamp([-3.0, 0.5, 3.0], -1, 1).tolist() == [-1, 0.5, 1]
        assert missing.stat().st_mtime_ns == made


def test_children_are_as_few_as_the_threads_allow_and_end_with_the_server(tmp_path):
    folder = copy_kernels(tmp_path, without=EARLY).parent
    for entry in folder.glob("*_float32-*.code"):
        entry.unlink()
    with contextlib.ExitStack() as stack:
        with compiled_elsewhere(folder, EARLY):
            server = stack.enter_context(start(tmp_path))
            eventually(lambda: children_using(tmp_path))
            assert len(children_using(tmp_path)) == 1
            server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(PATIENCE_SECONDS) == 0
    eventually(lambda: not children_using(tmp_path))
    assert not list(folder.glob("convolve_by_winograd_float32-*.code"))
