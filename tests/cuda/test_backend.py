"""Choosing a device, transfers, waiting, and memory."""

import gc
import re
import sys

import cupy
import numpy as np
import pytest

import teletensor as tt
from emulator.cuda import EmulatedCuda
from emulator.modules import Module
from support.batches import run_batch, step
from support.cpu_device import needs_cpu_device
from support.engines import call, make_engine
from support.generate import row_major
from support.reference import assert_same_bits
from teletensor_service.backends.cuda import backend, error_slots, staging
from teletensor_service.backends.cuda.compiler import Compiler
from teletensor_service.engine.stores.sessions import Session

MIB = 2**20
emulated = pytest.mark.only_on("emulated")


def zeros(store, mebibytes):
    tensor = {"dtype": "float32", "shape": [mebibytes * MIB // 4], "strides": [0], "data": [0]}
    return step("copy", store, input=tensor)


def no_driver(monkeypatch):
    if cupy.cuda.runtime.driverGetVersion():
        pytest.skip("this machine has a driver")


def old_driver(monkeypatch):
    def refuse():
        raise cupy.cuda.runtime.CUDARuntimeError(35)

    cuda = EmulatedCuda()
    cuda.runtime.getDeviceCount = refuse
    return cuda


def no_nvrtc(monkeypatch):
    def refuse():
        raise RuntimeError("libnvrtc.so is missing")

    cuda = EmulatedCuda()
    cuda.nvrtc.getVersion = refuse
    return cuda


def broken_nvrtc(monkeypatch):
    def refuse(handle, options):
        raise cuda.nvrtc.NVRTCError("failed to open libnvrtc-builtins.so")

    cuda = EmulatedCuda()
    cuda.nvrtc.compileProgram = refuse
    monkeypatch.setattr(backend, "usable_folder", lambda *_: None)
    return cuda


def refused_code(monkeypatch):
    def refuse(module, code):
        raise cupy.cuda.runtime.CUDARuntimeError(222)

    monkeypatch.setattr(Compiler, "code", lambda *_: b"")
    monkeypatch.setattr(Module, "load", refuse)
    return EmulatedCuda()


@needs_cpu_device
@pytest.mark.parametrize(
    ("machine", "words"),
    [
        (lambda m: m.setitem(sys.modules, "cupy", None), r"CuPy is not installed.*\[cuda\]"),
        (no_driver, "no NVIDIA driver; install"),
        (old_driver, "only CUDA 12.8.*upgrade"),
        (no_nvrtc, r"libnvrtc.*\[cuda\]"),
        (broken_nvrtc, "NVRTC cannot compile for cuda:0.*libnvrtc-builtins"),
        (refused_code, "cuda:0 cannot be used.*UnsupportedPtxVersion"),
        (lambda m: EmulatedCuda(gpus=0), "finds no GPU.*CUDA_VISIBLE_DEVICES"),
        (lambda m: EmulatedCuda(architecture=61), "capability is 6.1; use a GPU of 7.5"),
    ],
)
def test_without_a_usable_gpu_auto_says_why_and_cuda_fails(monkeypatch, machine, words):
    cuda = machine(monkeypatch)
    with pytest.raises(tt.DeviceError, match=words):
        make_engine("cuda", cuda)
    devices = make_engine("auto", cuda).devices
    assert list(devices.backends) == ["cpu"]
    with pytest.raises(tt.DeviceError, match=words) as caught:
        devices.find("cuda")
    assert (caught.value.code, devices.reason in str(caught.value)) == ("device_unavailable", True)


@emulated
@needs_cpu_device
def test_a_gpu_is_left_alone_until_it_is_wanted():
    cuda = EmulatedCuda(gpus=2)
    make_engine("cpu", cuda)
    assert not cuda.gpus[0].is_started
    engine = make_engine("auto", cuda)
    for compilation in engine.float32_compilations():
        compilation.run()
    engine.devices.give_memory_back()
    assert [each.describe()["device"] for each in engine.devices.backends.values()] == [
        "cuda:0",
        "cuda:1",
        "cpu",
    ]
    assert [gpu.is_started for gpu in cuda.gpus] == [True, False]


def test_transfers_of_any_size_in_any_order(cuda, monkeypatch):
    monkeypatch.setattr(staging, "BUFFER_BYTES", 4096)
    gpu, rng, held = make_engine("cuda", cuda).devices.default, np.random.default_rng(0), []
    for _ in range(400):
        elements = rng.integers(256, size=rng.choice([0, 1, 700, 4096, 20_001]), dtype=np.uint8)
        held.append((gpu.upload(elements), elements.copy()))
        elements[:] = 0
        if rng.random() < 0.2:
            storage, want = held[rng.integers(len(held))]
            start, stop = sorted(rng.integers(want.size + 1, size=2).tolist())
            assert np.array_equal(gpu.download(storage, start, stop), want[start:stop])
    assert all(np.array_equal(gpu.download(each, 0, each.size), want) for each, want in held)


@emulated
def test_a_batch_waits_for_the_gpu_once():
    cuda = EmulatedCuda()
    engine, steps = make_engine("cuda", cuda), [step("copy", "x", input=[[1.0, 2], [3, 4]])]
    for _ in range(51):
        steps += [
            step("embedding", "x", ids=[1, 0], table="x"),
            step("conv1d", "x", input="x", kernel=[[[1], [0]], [[0], [1]]]),
            step("clamp_", input="x", min=[2, 0]),
        ]
    session = Session("s")
    assert run_batch(engine, session, steps=steps) == ([], [])
    assert cuda.gpus[0].waits == 1
    assert run_batch(engine, session, fetch=[{"id": "x"}]) == ([[[3, 4], [2, 2]]], [])


@needs_cpu_device
@pytest.mark.parametrize("slots", [error_slots.SLOTS, 2])
def test_bad_ids_spoil_what_they_spoil_on_the_cpu(cuda, monkeypatch, slots):
    monkeypatch.setattr(error_slots, "SLOTS", slots)
    engines, codes = (make_engine("cpu"), make_engine("cuda", cuda)), set()
    for seed in range(60):
        rng, names = np.random.default_rng(seed), "abcd"
        ids = {"dtype": "int64", "data": [1, 0]}
        steps = [step("copy", name, input=ids) for name in names]
        for _ in range(12):
            x, y, z = map(str, rng.choice(list(names), 3))
            table = {"id": y, "shape": [2, 1]}
            steps += [
                [
                    step(
                        "embedding",
                        z,
                        ids=ids | {"data": [0, int(rng.integers(-1, 9))]},
                        table=table,
                    )
                ],
                [step("embedding", z, ids={"id": x, "shape": [2]}, table=table)],
                [step("clamp", z, input={"id": x, "shape": [2]}, min=int(rng.integers(3)))],
                [step("copy_", input={"id": z, "shape": [2]}, src={"id": x, "shape": [2]})],
                [step("copy", z, input=ids)],
                [
                    step("copy", z, input=x) | {"device": "cpu"},
                    step(
                        "embedding",
                        z,
                        ids={"id": z, "shape": [2]},
                        table=ids | {"data": [[0], [1]]},
                    ),
                    step("copy", z, input=z) | {"device": "DEFAULT"},
                ],
            ][rng.integers(6)]
        results = []
        for engine in engines:
            default = {"device": engine.devices.default.device}
            own = [each | default if each.get("device") == "DEFAULT" else each for each in steps]
            fetch = [{"id": name} for name in names]
            results.append(run_batch(engine, Session("s"), steps=own, fetch=fetch))
        assert results[1] == results[0]
        codes |= {each is None for each in results[0][0]}
    assert codes == {True, False}


def test_out_of_memory_spoils_one_step_and_loses_nothing(cuda):
    engine, session = make_engine("cuda", cuda, max_device_bytes=8 * MIB), Session("s")
    steps = [step("copy", "kept", input=[7]), zeros("a", 5), zeros("b", 5), zeros("c", 2)]
    outputs, (error,) = run_batch(engine, session, steps=steps, fetch=[{"id": "kept"}])
    assert (outputs, error["step"], error["code"]) == ([[7]], 2, "out_of_memory")
    assert re.search(r"\d+ pooled .*--max-device-bytes", error["error"])
    chain = [zeros("a", 3), *(step("clamp", "a", input="a", min=n) for n in range(5))]
    run_batch(engine, session, free=["a", "b", "c"])
    fetch = [{"id": "a", "shape": [1]}, {"id": "kept"}]
    assert run_batch(engine, session, steps=chain, fetch=fetch) == ([[4], [7]], [])


def test_a_small_tensor_does_not_pin_a_large_freed_block(cuda):
    gpu = make_engine("cuda", cuda, max_device_bytes=8 * MIB).devices.default
    gpu.allocate(tt.uint8, 6 * MIB)
    small = gpu.allocate(tt.uint8, 512)
    gpu.allocate(tt.uint8, 7 * MIB)
    gpu.give_memory_back()
    assert gpu.describe()["pooled_bytes"] == small.size


def test_tensors_of_all_sizes_share_one_cap(cuda):
    gpu = make_engine("cuda", cuda, max_device_bytes=8 * MIB).devices.default
    held = [gpu.allocate(tt.uint8, each * MIB) for each in (1, 2, 5)]
    with pytest.raises(tt.OutOfMemoryError):
        gpu.allocate(tt.uint8, 1)
    del held[1]
    held.append(gpu.allocate(tt.uint8, MIB))
    assert gpu.describe()["pooled_bytes"] == 7 * MIB


@emulated
def test_free_blocks_go_before_weights_when_the_driver_runs_out():
    cuda = EmulatedCuda(memory_bytes=8 * MIB)
    gpu = make_engine("cuda", cuda, max_device_bytes=64 * MIB).devices.default
    weight = np.zeros(MIB, np.uint8)
    loaded = gpu.upload_constant(weight)
    gpu.allocate(tt.uint8, 3 * MIB)
    gpu.allocate(tt.uint8, 6 * MIB)
    assert gpu.upload_constant(weight) is loaded


def test_weights_are_kept_until_memory_runs_out_or_they_end(cuda):
    engine = make_engine("cuda", cuda, max_device_bytes=8 * MIB)
    gpu, weight = engine.devices.default, np.arange(MIB, dtype=np.float32)
    assert gpu.upload_constant(weight) is gpu.upload_constant(weight)
    assert gpu.describe()["used_bytes"] == 4 * MIB
    assert call(engine, "copy", input=row_major(np.ones(3 * MIB // 4, np.float32))).all()
    assert gpu.describe()["used_bytes"] == 0
    assert gpu.download(gpu.upload_constant(weight), 5, 6) == 5
    del weight
    gc.collect()
    assert gpu.describe()["used_bytes"] == 0 < gpu.describe()["pooled_bytes"]
    gpu.give_memory_back()
    assert gpu.describe()["pooled_bytes"] == 0


@emulated
@needs_cpu_device
@pytest.mark.parametrize("status", [226, 700, 702, 710, 719, 810, 911, 999])
def test_a_fatal_error_fails_the_device_and_no_step_runs_twice(status):
    cuda = EmulatedCuda()
    engine, session = make_engine("cuda", cuda), Session("s")
    run_batch(engine, session, steps=[step("copy", "n", input=[[0, 1]]) | {"device": "cpu"}])
    steps = [
        step("conv1d", "sum", input="n", kernel=[[[1, 1]]]),
        step("copy_", input={"id": "n", "shape": [1, 1]}, src="sum"),
        step("clamp", "x", input=[1], min=0),
    ]
    cuda.planted_errors.append(status)
    with pytest.raises(tt.ServerError, match="must restart"):
        run_batch(engine, session, steps=steps, seq=1)
    assert "cuda:0 has failed" in engine.devices.fault()
    outputs, errors = run_batch(
        engine, session, steps=steps, seq=1, fetch=[{"id": "n"}, {"id": "x"}]
    )
    assert (outputs, errors[0]["code"]) == ([[[1, 1]], None], "internal")


def refuse_once(monkeypatch, runtime, name, status):
    def refuse(*arguments):
        monkeypatch.undo()
        raise cupy.cuda.runtime.CUDARuntimeError(status)

    monkeypatch.setattr(runtime, name, refuse)


@emulated
@pytest.mark.parametrize(
    ("status", "error"), [(1, tt.ServerError), (2, tt.OutOfMemoryError), (999, tt.ServerError)]
)
def test_an_error_that_the_gpu_survives_fails_only_its_call(monkeypatch, status, error):
    cuda = EmulatedCuda()
    engine = make_engine("cuda", cuda)
    refuse_once(monkeypatch, cuda.runtime, "memcpyAsync", status)
    with pytest.raises(error, match="cudaError"):
        call(engine, "clamp", input=[1.0], min=2)
    assert engine.devices.fault() is None
    assert call(engine, "clamp", input=[1.0], min=2) == 2


@emulated
def test_a_gpu_that_cannot_start_does_not_fail_the_server(monkeypatch):
    def busy(device):
        raise cupy.cuda.runtime.CUDARuntimeError(46)

    cuda = EmulatedCuda(gpus=2)
    devices = make_engine("cuda", cuda).devices
    monkeypatch.setattr(cuda.runtime, "setDevice", busy)
    with pytest.raises(tt.ServerError, match=r"cuda:1 refused a call.*DevicesUnavailable"):
        devices.find("cuda:1").synchronize()
    assert devices.fault() is None


@pytest.mark.parametrize("device_name", [pytest.param("cpu", marks=needs_cpu_device), "cuda"])
def test_index_add_keeps_subnormals(cuda, device_name):
    """Every pair of numbers around the subnormals, and around the kernel's change of method."""
    powers = np.ldexp(np.float32(1), np.arange(-149, -95))
    sizes = np.concatenate([powers, np.nextafter(powers, 0), np.nextafter(powers, 1)])
    input, source = (each.ravel() for each in np.meshgrid(*[np.append(sizes, -sizes)] * 2))
    operands = {"input": input, "index": np.arange(input.size), "source": source}
    views = {name: row_major(each) for name, each in operands.items()}
    got = call(make_engine(device_name, cuda), "index_add", dim=0, **views)
    assert_same_bits(got, input + source)
