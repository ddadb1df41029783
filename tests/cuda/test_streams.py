"""Copies beside compute, several threads on one GPU, and the emulator's rules for streams."""

import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cupy
import numpy as np
import pytest

import teletensor as tt
from emulator.cuda import EmulatedCuda
from support.batches import run_batch, step
from support.engines import make_engine
from teletensor_service.backends.cuda import error_slots, gpu, staging, transfers
from teletensor_service.engine.stores.sessions import Session

emulated = pytest.mark.only_on("emulated")
CudaError = cupy.cuda.runtime.CUDARuntimeError
LARGE = np.arange(5000, dtype=np.uint32)


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(transfers, "LARGE_UPLOAD_BYTES", 1024)
    monkeypatch.setattr(staging, "BUFFER_BYTES", 4096)


def queue_work_on(backend, storage):
    backend._gpu.fill_bytes(storage, 7)


@emulated
def test_copies_in_and_out_do_not_wait_for_other_work():
    cuda = EmulatedCuda()
    backend = make_engine("cuda", cuda).devices.default
    finished, busy = backend.upload(LARGE), backend.allocate(tt.uint8, 8)
    backend.synchronize()
    queue_work_on(backend, busy)
    uploaded = backend.upload(LARGE[::-1].copy())
    assert np.array_equal(backend.download(finished, 0, LARGE.size), LARGE)
    _, kernels, uploads, downloads = cuda.gpus[0].streams
    assert (kernels.pending, uploads.done > 5, downloads.done) == (1, True, 5)
    assert np.array_equal(backend.download(uploaded, 0, LARGE.size), LARGE[::-1])
    assert backend.download(busy, 0, 8).tolist() == [7] * 8


def test_a_download_waits_for_work_on_a_tail(cuda):
    backend = make_engine("cuda", cuda).devices.default
    tail = backend.tail(whole := backend.upload(np.zeros(32, np.uint8)), 16)
    backend.synchronize()
    queue_work_on(backend, tail)
    assert backend.download(whole, 15, 17).tolist() == [0, 7]


def upload_over_a_busy_block(backend):
    queue_work_on(backend, backend.upload(LARGE))
    return backend.download(backend.upload(LARGE), 0, LARGE.size)


def test_a_freed_upload_is_used_again_only_after_its_work(cuda):
    backend = make_engine("cuda", cuda).devices.default
    for _ in range(8):
        assert np.array_equal(upload_over_a_busy_block(backend), LARGE)
    assert backend.describe()["pooled_bytes"] < 4 * LARGE.nbytes


def test_freed_uploads_make_room_without_costing_the_weights(cuda):
    backend = make_engine("cuda", cuda, max_device_bytes=3 * LARGE.nbytes).devices.default
    weight = backend.upload_constant(LARGE)
    for _ in range(4):
        backend.upload(LARGE)
    assert backend.upload_constant(LARGE) is weight


@emulated
@pytest.mark.parametrize("left_out", ["the kernels' wait", "holding freed blocks", "the epoch"])
def test_the_emulator_notices_each_order_that_is_left_out(monkeypatch, left_out):
    cuda = EmulatedCuda()
    backend = make_engine("cuda", cuda).devices.default
    if left_out == "the kernels' wait":
        monkeypatch.setattr(cuda.runtime, "streamWaitEvent", lambda stream, event: None)
    elif left_out == "holding freed blocks":
        monkeypatch.setattr(gpu._UploadedBlock, "__del__", lambda block: None)
    else:
        backend._gpu.finished_epoch = sys.maxsize
    with pytest.raises(AssertionError, match="nothing orders"):
        upload_over_a_busy_block(backend)


def test_threads_share_gpus_and_each_gets_its_own_results_and_errors(device, monkeypatch):
    monkeypatch.setattr(error_slots, "SLOTS", 5)
    engine = make_engine("cuda", EmulatedCuda(gpus=2) if device == "emulated" else None)
    gpus = [name for name in engine.devices.backends if name != "cpu"]

    def work(seed):
        rng = np.random.default_rng(seed)
        for _ in range(25):
            table = rng.integers(99, size=(rng.choice([3, 200]), 2))
            index, (source, target) = int(rng.choice([1, 2, 900 + seed])), rng.choice(gpus, 2)
            ids, rows = ({"dtype": "int64", "data": e} for e in ([index], table.tolist()))
            steps = [
                step("copy", "x", input=rows) | {"device": str(source)},
                step("copy", "x", input="x") | {"device": str(target)},
                step("embedding", "y", ids=ids, table="x"),
            ]
            outputs, errors = run_batch(engine, Session("s"), steps=steps, fetch=[{"id": "y"}])
            if index < len(table):
                assert (outputs, errors) == ([table[[index]].tolist()], [])
            else:
                assert (outputs, str(index) in errors[0]["error"]) == ([None], True)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)


@pytest.fixture
def bare():
    cuda = EmulatedCuda()
    (runtime := cuda.runtime).setDevice(0)
    pool = cuda.MemoryPool()
    stream, other = (runtime.streamCreateWithFlags(runtime.streamNonBlocking) for _ in range(2))
    event, data = runtime.eventCreateWithFlags(runtime.eventDisableTiming), pool.malloc(8)
    return SimpleNamespace(**locals())


def captured_fill(bare):
    bare.runtime.streamBeginCapture(bare.stream)
    bare.runtime.memsetAsync(bare.data.ptr, 1, 8, bare.stream)
    return bare.runtime.graphInstantiate(bare.runtime.streamEndCapture(bare.stream))


def wait_for_a_captured_event(bare):
    bare.runtime.eventRecord(bare.event, bare.stream)
    bare.runtime.eventSynchronize(bare.event)


def wait_for_work_outside(bare):
    bare.runtime.eventRecord(bare.event, bare.other)
    bare.runtime.streamWaitEvent(bare.stream, bare.event)


@emulated
@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda bare: bare.runtime.streamSynchronize(bare.stream), "StreamCaptureUnsupported"),
        (lambda bare: bare.runtime.graphLaunch(bare.graph, bare.stream), "CaptureUnsupported"),
        (lambda bare: bare.pool.malloc(2**20), "StreamCaptureUnsupported"),
        (lambda bare: bare.runtime.hostAlloc(8, 0), "StreamCaptureUnsupported"),
        (wait_for_a_captured_event, "CapturedEvent"),
        (wait_for_work_outside, "StreamCaptureIsolation"),
    ],
)
def test_what_cuda_forbids_during_a_capture_fails_and_invalidates_it(bare, call, error):
    runtime, bare.graph = bare.runtime, captured_fill(bare)
    runtime.streamBeginCapture(bare.stream, runtime.streamCaptureModeThreadLocal)
    with pytest.raises(CudaError, match=error):
        call(bare)
    with pytest.raises(CudaError, match="StreamCaptureInvalidated"):
        runtime.memsetAsync(bare.data.ptr, 1, 8, bare.stream)
    with pytest.raises(CudaError, match="StreamCaptureInvalidated"):
        runtime.streamEndCapture(bare.stream)
    captured_fill(bare)


@emulated
def test_the_default_stream_cannot_be_captured(bare):
    with pytest.raises(CudaError, match="StreamCaptureUnsupported"):
        bare.runtime.streamBeginCapture(0)


@emulated
def test_a_capture_runs_nothing_and_its_graph_needs_its_memory(bare):
    graph, (_, stream, _) = captured_fill(bare), bare.cuda.gpus[0].streams
    assert stream.pending == 0
    bare.runtime.graphLaunch(graph, bare.stream)
    assert stream.pending == 1
    del bare.data
    with pytest.raises(AssertionError, match="holds no 8 bytes"):
        bare.runtime.graphLaunch(graph, bare.stream)
    bare.runtime.graphExecDestroy(graph)
    with pytest.raises(CudaError, match="InvalidResourceHandle"):
        bare.runtime.graphLaunch(graph, bare.stream)
