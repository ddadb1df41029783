"""`teletensor serve`: its settings, its start and its end."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import click
import numpy as np
import pytest

import teletensor as tt
from support import wire
from support.caches import cached_kernel, copy_kernels
from support.gated import Gate
from support.patience import PATIENCE_SECONDS
from support.servers import Server
from support.sessions import eventually
from teletensor_service.backends.cache import load_or_compile, turn_to_compile
from teletensor_service.commands.serve import serve


def refusal(*flags, env=None):
    command = [sys.executable, "-m", "teletensor", "serve", *flags]
    result = subprocess.run(
        command,
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert result.returncode != 0
    assert "Traceback" not in result.stderr
    return result.stderr


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_greeting_names_the_device_and_a_call_that_works(server):
    assert re.search(r"Device: cpu .* Why: \w", server.output())
    line = re.search(r"Try: (curl .*)", server.output())[1]
    printed = subprocess.check_output(line, shell=True, env={**os.environ, "no_proxy": "*"})
    assert json.loads(printed)["output"]["data"] == [[321, 432, 543]]


def test_flags_beat_variables_and_limits_hold():
    env = {"TELETENSOR_THREADS": "3", "TELETENSOR_MAX_BODY_BYTES": "1", "TELETENSOR_DEVICE": "CPU"}
    with (
        Server("--max-body-bytes", "100 KiB", "--max-tensor-bytes", "40", env=env) as server,
        server.http() as http,
        tt.connect(server.url) as client,
    ):
        assert "chosen with --device" in server.output()
        assert client.info()["devices"][0]["threads"] == 3
        assert client.ops.copy(np.ones(10, np.float32)).sum() == 10
        with pytest.raises(tt.TooLargeError, match=r"44 bytes.* 40 .*--max-tensor-bytes"):
            client.ops.copy(np.ones(11, np.float32))
        with pytest.raises(tt.TooLargeError, match=r"102400 .*--max-body-bytes"):
            client.ops.copy(np.ones(10**7, np.float32))
        chunked = http.post("/ops/copy", content=iter([b" " * 50_000] * 5))
        wire.assert_error(chunked, 413, "too_large", "--max-body-bytes")
        assert client.ops.copy([1.0]) == 1


@pytest.mark.parametrize(
    ("flag", "text", "value"),
    [
        ("max_work", "1e14", 10**14),
        ("max_work", "2.5E+3", 2500),
        ("max_body_bytes", "1.5 KiB", 1536),
        ("max_convert_seconds", "0.5", 0.5),
        ("max_send_seconds", "0.5", 0.5),
        ("max_send_seconds", "2k", 2000),
    ],
)
def test_numbers_are_read_as_people_write_them(flag, text, value):
    context = serve.make_context("serve", [f"--{flag.replace('_', '-')}", text])
    assert context.params[flag] == value


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("--max-convert-seconds=5m", "number of seconds"),
        ("--max-send-seconds=5s", "number of seconds"),
        ("--shutdown-seconds=30s", "number of seconds"),
        ("--max-work=1e999", "such as"),
    ],
)
def test_minutes_are_not_taken_for_millions_nor_infinity_for_a_size(setting, cause):
    with pytest.raises(click.BadParameter, match=cause):
        serve.make_context("serve", [setting])


def test_bad_settings_end_with_the_cause(server):
    assert "another --host or --port" in refusal("--port", str(server.port))
    assert "use --device cpu" in refusal("--port", "0", "--device", "cuda")
    assert "TELETENSOR_PORT" in refusal(env={"TELETENSOR_PORT": "eighty"})
    assert "such as" in refusal("--max-body-bytes", "2 gigs")


def test_ctrl_c_ends_it_quietly():
    with Server() as server:
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(PATIENCE_SECONDS) == 0
        assert server.output().splitlines()[-1].startswith("Ready")


def test_a_long_op_holds_up_neither_small_ones_nor_a_second_ctrl_c(tmp_path):
    gate, body = Gate(tmp_path), json.dumps({"input": wire.spread(2**20)})
    gate.shut()
    with Server(command=gate.command) as server, server.connect() as waiting, server.http() as http:
        waiting.sendall(
            f"POST /ops/sin HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        eventually(gate.started)
        with tt.connect(server.url) as client:
            assert client.ops.copy([1.0]) == 1
            assert client.ops.copy(np.uint32(7)) == 7
        server.process.send_signal(signal.SIGINT)
        # Two signals that are pending together count as one.
        eventually(lambda: http.get("/health/ready").status_code == 503)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(PATIENCE_SECONDS) != 0


def compiled_files(cache):
    return {path: path.stat().st_mtime_ns for path in cache.rglob("*.code")}


def two_other_dtypes(url):
    """One batch, whose kernel for int32 is compiled before the one for float16."""
    with tt.connect(url) as client:
        return client.tensor([1, 5], dtype=tt.int32).clamp(max=1).half().sum().item()


def every_float32_path(ops):
    ones = lambda *shape: np.ones(shape, np.float32)  # noqa: E731
    assert ops.conv1d(ones(96, 3000), ones(96, 96, 3))[5, 5] == 288
    assert ops.conv1d(ones(300, 8).T, ones(8, 1, 99), groups=8)[5, 5] == 99
    assert ops.clamp(np.arange(3), ones(2, 1), 1.5).tolist() == [[1, 1, 1.5]] * 2
    assert ops.hardtanh_(-2 * ones(40, 40).T).sum() == -1600
    assert ops.embedding(np.zeros(3, np.uint8), ones(1, 2)).sum() == 6
    assert ops.copy_(ones(3), np.float32(2)).sum() == 6


def test_it_is_ready_once_it_has_its_kernels_and_then_the_main_ops_compile_nothing(
    server, tmp_path
):
    with tt.connect(server.url) as client:
        client.ops.sum(np.ones(2, np.float16))
    for_float16 = cached_kernel("sum_tiles_float16").name
    missing = copy_kernels(tmp_path, without="reduce_runs_float32")
    with contextlib.ExitStack() as stack:
        with turn_to_compile(missing):
            server = stack.enter_context(Server("--cache-dir", tmp_path, wait_for="Preparing"))
            with server.http() as http:
                assert http.get("/health/live").status_code == 200
                early = http.get("/health/ready")
        wire.assert_error(early, 503, "not_ready")
        assert early.headers["retry-after"] == "1"
        server.wait_for("Ready")
        assert missing.exists()
        # Whatever it has not loaded by now, it must compile.
        shutil.rmtree(missing.parent)
        with tt.connect(server.url) as client, ThreadPoolExecutor() as pool:
            every_float32_path(client.ops)
            assert not compiled_files(tmp_path)
            # Nor does one queue behind another dtype's compiling, which here waits for our turn.
            with turn_to_compile(missing.with_name(for_float16)):
                compiling = pool.submit(two_other_dtypes, server.url)
                eventually(lambda: compiled_files(tmp_path))
                assert client.ops.clamp(np.ones(10**5, np.float32), 2)[0] == 2
                assert not compiling.done()
            assert compiling.result() == 2


@pytest.mark.usefixtures("server")
def test_a_later_start_compiles_only_what_is_damaged(tmp_path):
    damaged = copy_kernels(tmp_path, without="clamp_range_float32")
    damaged.write_bytes(b"cut short")
    before = compiled_files(tmp_path)
    with Server("--cache-dir", tmp_path) as server, tt.connect(server.url) as client:
        every_float32_path(client.ops)
    assert {path for path, _ in compiled_files(tmp_path).items() ^ before.items()} == {damaged}


def test_of_those_that_want_the_same_kernel_one_compiles_it(tmp_path):
    made, all_started = [], threading.Barrier(4)

    def make():
        made.append(b"code")
        time.sleep(0.1)
        return b"code"

    def want(_):
        all_started.wait()
        return load_or_compile(tmp_path, "kernel", make)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(want, range(4))) == [b"code"] * 4
    assert len(made) == 1


def test_a_lock_that_is_stuck_or_broken_stops_nobody(tmp_path, monkeypatch):
    monkeypatch.setattr("teletensor_service.backends.cache._LONGEST_WAIT_SECONDS", 0.1)
    with turn_to_compile(tmp_path / "stuck"):
        assert load_or_compile(tmp_path, "stuck", lambda: b"code") == b"code"
    (tmp_path / "file").touch()
    assert load_or_compile(tmp_path / "file", "broken", lambda: b"code") == b"code"
