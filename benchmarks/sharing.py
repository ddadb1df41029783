"""One owner's work beside another owner's endless large ops, and how soon those can be stopped."""

import contextlib
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator

import numpy as np

import teletensor as tt
from harness import table_head, table_row, verdict
from server import served
from teletensor.models.whisper import Whisper
from whisper import MODEL, recordings

ROUNDS, SMALL_CALLS = 3, 200
# It is given a client, and returns what queues one large op.
Load = Callable[[tt.Client], Callable[[], tt.Tensor]]


def _matmul(client: tt.Client, scale: float = 1.0) -> Callable[[], tt.Tensor]:
    left, right = client.rand(4096, 4096) * scale, client.rand(4096, 4096)
    return lambda: left @ right


def _attention(client: tt.Client) -> Callable[[], tt.Tensor]:
    query, key, value = (client.randn(1, 1, 2**16, 64) for _ in range(3))
    return lambda: tt.scaled_dot_product_attention(query, key, value)


LOADS: dict[str, Load] = {
    "matmul of 4096 x 4096": _matmul,
    "attention over 65,536 tokens": _attention,
    "matmul of subnormal numbers": lambda client: _matmul(client, 1e-39),
}


@contextlib.contextmanager
def _endless(client: tt.Client, op: Callable[[], tt.Tensor], stops: list[float]) -> Iterator[None]:
    """Adds to `stops` the seconds from `cancel` to the reply of the batch that it has stopped."""
    is_wanted = True

    def repeat() -> None:
        with contextlib.suppress(tt.ConflictError):
            while is_wanted:
                _result = op()
                client.sync()

    (thread := threading.Thread(target=repeat)).start()
    time.sleep(0.2)
    try:
        yield
    finally:
        is_wanted, start = False, time.perf_counter()
        while thread.is_alive():
            client.cancel()
            thread.join(0.05)
        stops.append(time.perf_counter() - start)


def _seconds(work: Callable[[], object], count: int, pause: float = 0) -> list[float]:
    times = []
    for _ in range(count):
        time.sleep(pause)
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return times


def _small_ops(client: tt.Client) -> list[float]:
    x = client.ones(64)
    for _ in range(1000):
        x = x * 1.0001
    return x.tolist()


def _small_calls(client: tt.Client) -> Callable[[], object]:
    """In turn, a clamp of 64 KiB, and a product that is large enough to wait for the worker."""
    rng = np.random.default_rng(0)
    square, turn = rng.random((128, 128), np.float32), iter(range(10**9))
    calls = lambda: client.ops.clamp(square, 0.5), lambda: client.ops.matmul(square, square)
    return lambda: calls[next(turn) % 2]()


def beside_large_ops(loads: dict[str, Load] = LOADS) -> None:
    columns = "Whisper, times alone", "1,000 small ops, times alone", "Small call, p99 ms"
    table_head("Beside another owner's endless ops", "Op", *columns, "Cancel, worst ms")
    rows = []
    with (
        tempfile.TemporaryDirectory() as data,
        served("--device=cpu", f"--data-dir={data}", "--api-key=a:a", "--api-key=b:b") as server,
        tt.connect(server.url, api_key="a") as ours,
        tt.connect(server.url, api_key="b") as theirs,
    ):
        whisper, samples, small_call = Whisper(ours, MODEL), recordings()[0], _small_calls(ours)
        works = (lambda: whisper.transcribe(samples), 1), (lambda: _small_ops(ours), 7)
        for work in (*(each for each, _ in works), small_call):
            _seconds(work, 3)
        for name, load in loads.items():
            op, stops, ratios = load(theirs), list[float](), []
            for _ in range(ROUNDS):
                alone = [statistics.median(_seconds(*each)) for each in works]
                with _endless(theirs, op, stops):
                    shared = [statistics.median(_seconds(*each)) for each in works]
                ratios.append(np.divide(shared, alone))
            with _endless(theirs, op, stops):
                latency = np.percentile(_seconds(small_call, SMALL_CALLS, pause=0.003), 99)
            rows.append([*np.median(ratios, axis=0), latency * 1e3, max(stops) * 1e3])
            table_row(name, *rows[-1])
    print()
    for what, worst, most in zip(
        (*columns, "Cancel, ms"), np.max(rows, axis=0), (2.5, 2.5, 50, 100), strict=True
    ):
        verdict(what, worst, most=most)
