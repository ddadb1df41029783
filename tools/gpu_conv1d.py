"""Start a server on CUDA, and have it low-pass filter a WAV file through POST /ops/conv1d.

    python tools/gpu_conv1d.py talk.wav python -m teletensor

It exits with 1 unless the result is NumPy's. tools/gpu_check.py runs it.
"""

import base64
import json
import statistics
import sys
import time
import wave

import httpx
import numpy as np
from gpu_server import served
from numpy.typing import NDArray

TAPS = 1025
CUTOFF_HZ = 1000
REQUESTS = 5
# Relative to the result's norm, as in the self-test.
TOLERANCE = 1e-5


def read_wav(path: str) -> tuple[NDArray[np.float32], int]:
    """The 16-bit samples as (channels, 1, frames), and their rate."""
    with wave.open(path) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), np.int16) / np.float32(2**15)
        return samples.reshape(-1, 1, sound.getnchannels()).T, sound.getframerate()


def low_pass(rate_hz: int) -> NDArray[np.float32]:
    taps = np.sinc(2 * CUTOFF_HZ / rate_hz * (np.arange(TAPS) - TAPS // 2)) * np.blackman(TAPS)
    return (taps / taps.sum()).astype(np.float32)


def encoded(array: NDArray[np.float32]) -> dict[str, object]:
    data = base64.b64encode(array.tobytes()).decode()
    return {"dtype": "float32", "shape": array.shape, "data": data}


def filter_wav(http: httpx.Client, path: str) -> None:
    samples, rate_hz = read_wav(path)
    taps = low_pass(rate_hz)
    operands = {"input": encoded(samples), "kernel": encoded(taps[None, None])}
    body, seconds = json.dumps({**operands, "padding": TAPS // 2, "device": "cuda"}), []
    for _ in range(REQUESTS):
        began = time.perf_counter()
        reply = http.post("/ops/conv1d", content=body)
        seconds.append(time.perf_counter() - began)
        if reply.is_error:
            sys.exit(f"error: conv1d gave {reply.status_code}: {reply.text}")
    output = reply.json()["output"]
    got = np.frombuffer(base64.b64decode(output["data"]), np.float32).reshape(output["shape"])
    padded = np.pad(samples[:, 0].astype(np.float64), [(0, 0), (TAPS // 2, TAPS // 2)])
    exact = np.array([[np.correlate(channel, taps)] for channel in padded])
    error = np.linalg.norm(got - exact) / np.linalg.norm(exact)
    print(
        f"conv1d of {list(samples.shape)} samples at {rate_hz} Hz by {TAPS} taps: off by "
        f"{error:.1e}.\nRound trip as JSON: {seconds[0] * 1e3:.1f} ms at first, then a median of "
        f"{statistics.median(seconds[1:]) * 1e3:.1f} ms.\n"
        f"Server-Timing: {reply.headers['server-timing']}"
    )
    if got.shape != exact.shape or not error <= TOLERANCE:
        sys.exit("error: the result differs from NumPy's")


def main() -> None:
    path, *teletensor = sys.argv[1:]
    with (
        served(teletensor) as url,
        httpx.Client(base_url=url, timeout=None, trust_env=False) as http,
    ):
        filter_wav(http, path)
        print(http.get("/info").json()["devices"])


if __name__ == "__main__":
    main()
