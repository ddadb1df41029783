"""One client's life. Its numbers are small integers, so every right answer is exact."""

import gzip
import json
import random
import socket
import threading
import time
from collections.abc import Callable, MutableSequence
from typing import Any, NoReturn

import httpx
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import save

import teletensor as tt
from support.servers import HTTPX_OPTIONS

from .changes import WEIGHTS, WIDTH

# The places in a client's counts.
REQUESTS, CHECKED, REFUSED, CANCELLED, WRONG, UNEXPECTED, COUNTS = range(7)

_VAST = {"dtype": "float32", "shape": [2**40], "strides": [0], "data": [1]}
_OUTSIDE = {"dtype": "float32", "shape": [3], "strides": [2], "data": [1, 2]}
# The method, the path, httpx's arguments, and the error's code.
_BAD_REQUESTS: list[tuple[str, str, dict[str, Any], str]] = [
    ("POST", "/ops/copy", {"content": b'{"input": [1,'}, "malformed_request"),
    ("POST", "/ops/copy", {"content": b"[" * 100_000}, "malformed_request"),
    ("POST", "/ops/copy", {"json": {"input": _VAST}}, "too_large"),
    ("POST", "/ops/copy", {"json": {"input": _OUTSIDE}}, "invalid_layout"),
    ("POST", "/ops/copy", {"json": {"input": {"id": "none"}}}, "unknown_tensor"),
    ("POST", "/ops/matmul", {"json": {"input": [1], "other": [1, 2]}}, "shape_mismatch"),
    ("POST", "/ops/embedding", {"json": {"ids": [1], "table": [[1]]}}, "index_out_of_range"),
    ("POST", "/run", {"json": {"steps": [{"op": "none", "args": {}}]}}, "unknown_op"),
    ("POST", "/run", {"headers": {"content-encoding": "gzip"}}, "malformed_request"),
    ("POST", "/v2/models/copy/infer", {"json": {"inputs": [{}]}}, "invalid_argument"),
    ("PUT", "/weights/broken", {"content": bytes(2**20)}, "invalid_argument"),
    ("GET", "/tensors", {"headers": {"x-session-id": "none"}}, "session_gone"),
    ("GET", "/info", {"headers": {"authorization": "Bearer wrong"}}, "unauthorized"),
]


class Visitor:
    def __init__(self, url: str, key: str, name: str, seed: int, counts: MutableSequence[int]):
        """`name` is that of its weight set. Other owners' clients use the same one."""
        self._key, self._name, self._seed, self._counts = key, name, seed, counts
        self._rng, self._numbers = random.Random(seed), np.random.default_rng(seed)
        self._client = tt.connect(url, api_key=key)
        self._http = httpx.Client(
            base_url=url,
            headers={"authorization": f"Bearer {key}"},
            event_hooks={"response": [lambda reply: self._count(REQUESTS)]},
            **HTTPX_OPTIONS,
        )
        self._expected = self._array(256, 256)
        self._kept = self._client.tensor(self._expected)
        self._compiled = tt.compile(lambda x: (x @ self._kept).clamp(-99, 99) + x)

    def run(self, pause_seconds: float) -> NoReturn:
        shares: dict[Callable[[], None], int] = {
            self._convolve: 6,
            self._chain: 6,
            self._update: 6,
            self._spoil: 1,
            self._call_compiled: 4,
            self._call_model: 6,
            self._cancel: 1,
            self._use_weights: 1,
            self._post_json: 3,
            self._infer: 3,
            self._err: 6,
            self._hang_up: 1,
        }
        counted = 0
        while True:
            (self._act,) = self._rng.choices(list(shares), list(shares.values()))
            try:
                self._act()
            except Exception as error:
                self._complain(UNEXPECTED, repr(error))
            self._counts[REQUESTS] += self._client.stats.requests - counted
            counted = self._client.stats.requests
            time.sleep(self._rng.uniform(0, 2 * pause_seconds))

    def _count(self, place: int) -> None:
        self._counts[place] += 1

    def _complain(self, place: int, text: str) -> None:
        self._count(place)
        print(f"client {self._seed}, {self._act.__name__}: {text[:300]}", flush=True)

    def _check(self, got: Any, expected: Any) -> None:
        self._count(CHECKED)
        if not np.array_equal(got, expected):
            self._complain(WRONG, f"got {got}, not {expected}")

    def _check_code(self, got: str | None, expected: str) -> None:
        if got == expected:
            self._count(REFUSED)
        else:
            self._complain(WRONG, f"got the error {got}, not {expected}")

    def _size(self, bits: int) -> int:
        return int(2 ** self._rng.uniform(0, bits))

    def _array(self, *shape: int) -> Any:
        return self._numbers.integers(-4, 5, shape, np.int8).astype(np.float32)

    def _convolve(self) -> None:
        channels, stride = self._size(2), self._size(2)
        signal, taps = self._array(channels, 8 + self._size(17)), self._array(2, channels, 3)
        windows = sliding_window_view(np.pad(signal, [(0, 0), (1, 1)]), 3, 1)[:, ::stride]
        got = self._client.ops.conv1d(signal, taps, padding=1, stride=stride)
        self._check(got, np.einsum("ilk,oik->ol", windows, taps))

    def _chain(self) -> None:
        terms = self._size(8)
        left, right = self._array(self._size(9), terms), self._array(self._size(9), terms)
        got = (self._client.tensor(left) @ self._client.tensor(right).t()).clamp(-9, 9) + 1
        self._check(got.numpy(), np.clip(left @ right.T, -9, 9) + 1)

    def _update(self) -> None:
        """What a session has held for long stays as it was, but for one row."""
        row, values = self._rng.randrange(256), self._array(256)
        self._kept[row] = self._expected[row] = values
        self._check(self._kept.t().numpy(), self._expected.T)

    def _spoil(self) -> None:
        code = None
        try:
            tt.embedding(self._client.tensor(np.array([256])), self._kept).numpy()
        except tt.Error as error:
            code = error.code
        self._check_code(code, "index_out_of_range")

    def _call_compiled(self) -> None:
        """It reads the kept tensor, which changes between its calls."""
        x = self._array(2 ** self._rng.randrange(6), 256)
        got = self._compiled(self._client.tensor(x))
        self._check(got.numpy(), np.clip(x @ self._expected, -99, 99) + x)

    def _call_model(self) -> None:
        """The model may be replaced at any time, but one version makes the whole answer."""
        x, model = self._array(self._size(2), 8, WIDTH), self._client.models.open("net")
        got = np.asarray(model(self._client.tensor(x) if self._rng.random() < 0.5 else x)["y"])
        since = self._client.models.open("net").version
        weight = WEIGHTS[model.version]
        if not np.array_equal(got[0, 0], x[0, 0] @ weight):
            weight = WEIGHTS[since]
        self._check(got, x @ weight)

    def _cancel(self) -> None:
        """The cancel may come before, in or after the batch. Earlier tensors outlast it."""
        self._client.sync()
        result = self._kept
        for _ in range(50):
            result = result @ self._client.eye(256)
        timer = threading.Timer(self._rng.uniform(0, 0.03), self._client.cancel)
        timer.start()
        try:
            self._check(result.numpy(), self._expected)
        except tt.ConflictError as error:
            self._check_code(error.code, "cancelled")
            self._count(CANCELLED)
        finally:
            timer.join()
        self._check(self._kept.numpy(), self._expected)

    def _use_weights(self) -> None:
        table = self._array(self._size(14), 64)
        self._http.put(f"/weights/{self._name}", content=save({"w": table})).raise_for_status()
        ids, weights = self._numbers.integers(0, len(table), 9), self._client.weights
        got = self._client.ops.embedding(ids, weights.open(self._name)["w"])
        self._check(got, table[ids])

    def _post_json(self) -> None:
        values = self._array(self._size(14))
        body, headers = json.dumps({"input": values.tolist(), "max": 1}).encode(), {}
        if self._rng.random() < 0.5:
            body, headers = gzip.compress(body, 1), {"content-encoding": "gzip"}
        reply = self._http.post("/ops/clamp?format=list", content=body, headers=headers)
        self._check(reply.raise_for_status().json()["output"]["data"], np.minimum(values, 1))

    def _infer(self) -> None:
        values = self._array(self._size(19))
        input = {"name": "input", "datatype": "FP32", "shape": values.shape}
        input["parameters"] = {"binary_data_size": values.nbytes}
        head = json.dumps({"inputs": [input], "parameters": {"binary_data_output": True}}).encode()
        length = "inference-header-content-length"
        reply = self._http.post(
            "/v2/models/neg/infer",
            content=head + values.tobytes(),
            headers={length: str(len(head))},
        ).raise_for_status()
        self._check(np.frombuffer(reply.content[int(reply.headers[length]) :], "f4"), -values)

    def _err(self) -> None:
        method, path, options, code = self._rng.choice(_BAD_REQUESTS)
        self._check_code(self._http.request(method, path, **options).json().get("code"), code)

    def _hang_up(self) -> None:
        """In the middle of a body, or before a large reply. A kill seldom lands just there."""
        body = json.dumps({"input": {**_VAST, "shape": [2**20]}}).encode()
        start, missing = self._rng.choice(
            [("POST /ops/copy", 0), ("PUT /tensors/cut", 2**22), ("PUT /weights/cut", 2**22)]
        )
        head = f"{start} HTTP/1.1\r\nAuthorization: Bearer {self._key}\r\n"
        head += f"Content-Length: {len(body) + missing}\r\n\r\n"
        with socket.create_connection(("127.0.0.1", self._http.base_url.port)) as connection:
            connection.sendall(head.encode() + body)
            time.sleep(self._rng.uniform(0, 0.02))
        self._count(REQUESTS)
