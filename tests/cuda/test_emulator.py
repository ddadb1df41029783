"""The emulator catches each kind of fault that it is trusted to catch."""

import re
import subprocess
import types

import cupy
import numpy as np
import pytest

import teletensor as tt
from emulator import build
from emulator.cuda import EmulatedCuda
from emulator.signatures import like
from emulator.temporaries import separate_temporaries
from support import reference
from support.engines import call, make_engine, prefer
from support.generate import Strided, row_major
from support.nvidia import INCLUDES, needs_nvidia_tools
from support.tensor_cores import PathRefused, call_on, error_by_norm, sample_call
from teletensor_service.backends.builder import reshaped
from teletensor_service.backends.cuda.compiler import KERNEL_FOLDER
from teletensor_service.backends.cuda.ops import KERNELS

pytestmark = pytest.mark.only_on("emulated")

SOURCE = """
#include "ptx.cuh"
struct alignas(16) Four { float at[4]; };
extern "C" __global__ void __launch_bounds__(32) probe(float* data, long long what) {
  __shared__ float shared[8];
  if (what == 1) data[0] = data[33];
  if (what == 2) data[-1] = 0;
  if (what == 3) data[0] = reinterpret_cast<Four*>(data + 1)->at[threadIdx.x % 4];
  if (what == 4) data[0] = shared[threadIdx.x];
  if (what == 5 && threadIdx.x < 16) __syncthreads();
  if (what == 6) data[int(what) * (1 << 30) + int(threadIdx.x)] = 0;
  __shared__ Four rows[64];
  unsigned words[4];
  if (what == 7 && threadIdx.x < 16) __syncwarp();
  if (what == 8) load_matrices(words, rows + 2 * threadIdx.x);
  if (what == 9) load_matrices(words, data);
  if (what == 10) copy_async<true>(rows, data + 32, true);
  if (what == 11) copy_async<true>(rows, data + 1, true);
  data[threadIdx.x + 1] = 1;
}
"""


@pytest.fixture
def bare():
    cuda = EmulatedCuda(gpus=2)
    cuda.runtime.setDevice(0)
    program, module = cuda.nvrtc.createProgram(SOURCE, "", [], []), cuda.Module()
    cuda.nvrtc.compileProgram(program, [])
    module.load(cuda.nvrtc.getCUBIN(program))
    data = cuda.MemoryPool().malloc(33 * 4)
    return types.SimpleNamespace(cuda=cuda, probe=module.get_function("probe"), data=data)


@pytest.mark.parametrize(
    ("what", "report"),
    [
        (1, "a load out of bounds"),
        (2, "a store out of bounds"),
        (3, "a misaligned access"),
        (4, "an index out of bounds"),
        (5, "waited at a barrier"),
        (6, "an overflow"),
        (7, "only some lanes of a warp"),
        (8, "a bank conflict"),
        (9, "outside shared memory"),
        (10, "a load out of bounds"),
        (11, "a misaligned access"),
    ],
)
def test_faults_in_a_kernel(bare, what, report):
    bare.probe((1,), (32,), (bare.data, 0))
    bare.cuda.runtime.streamSynchronize(0)
    bare.probe((1,), (32,), (bare.data, what))
    with pytest.raises(cupy.cuda.runtime.CUDARuntimeError, match=report):
        bare.cuda.runtime.streamSynchronize(0)


@pytest.mark.parametrize("memory", ["freed", "another GPU's", "null"])
def test_memory_that_is_not_the_kernels(bare, memory):
    bare.cuda.runtime.setDevice(int(memory == "another GPU's"))
    real = bare.cuda.MemoryPool().malloc(1024)
    stale = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(real.ptr, 1024, None, 0), 0)
    if memory == "freed":
        del real
    bare.cuda.runtime.setDevice(0)
    bare.probe((1,), (32,), (None if memory == "null" else stale, 0))
    with pytest.raises(cupy.cuda.runtime.CUDARuntimeError, match="out of bounds"):
        bare.cuda.runtime.streamSynchronize(0)


@pytest.mark.parametrize(
    ("launch", "report"),
    [
        (lambda data: ((1,), (32,), (data, 0.0)), "takes"),
        (lambda data: ((1,), (32,), (data, np.int32(0))), "takes"),
        (lambda data: ((1,), (32,), (data, np.zeros(1))), "takes"),
        (lambda data: ((1,), (32,), (data.ptr, 0)), "takes"),
        (lambda data: ((1,), (32,), (data,)), "takes"),
        (lambda data: ((1,), (64,), (data, 0)), "a block of"),
        (lambda data: ((0,), (32,), (data, 0)), "a grid of"),
        (lambda data: ((2**31,), (32,), (data, 0)), "a grid of"),
        (lambda data: ((1, 65536), (32,), (data, 0)), "a grid of"),
    ],
)
def test_faults_in_a_launch(bare, launch, report):
    with pytest.raises(AssertionError, match=report):
        bare.probe(*launch(bare.data))


def test_calls_that_cupy_would_not_take(bare):
    with pytest.raises(AssertionError, match="ptr"):
        bare.cuda.runtime.memsetAsync(bare.data, 0, 4, 0)
    with pytest.raises(AssertionError, match="size"):
        bare.cuda.runtime.memsetAsync(bare.data.ptr, 0, -4, 0)
    with pytest.raises(AssertionError, match="memsetAsync"):
        like(cupy.cuda.runtime.memsetAsync)(lambda self, ptr, size, value, stream: None)
    with pytest.raises(AssertionError, match="not emulated"):
        bare.cuda.runtime.deviceSynchronize()


def test_an_allocation_replaces_those_that_a_dropped_gpu_left_in_its_place():
    machine, memory = build.machine(), np.empty(1024, np.uint8)
    start = memory.ctypes.data
    machine.add_allocation(start + 256, 16, 0)
    machine.add_allocation(start, 1024, 0)
    assert machine.is_allocated(start + 512, 512, 0)
    machine.remove_allocation(start)


def test_a_piece_pins_the_block_that_it_was_cut_from(bare):
    pool = bare.cuda.MemoryPool()
    pool.malloc(2**20)
    piece = pool.malloc(1)
    pool.free_all_blocks()
    assert (pool.used_bytes(), pool.total_bytes()) == (512, 2**20)
    del piece
    pool.free_all_blocks()
    assert pool.total_bytes() == 0


def test_functions_that_never_run_are_listed():
    cuda = EmulatedCuda()
    make_engine("cuda", cuda)
    assert dict(cuda.gpus[0].launches) == {"copy_packed": 0, "copy_single": 0, "transpose": 0}


def test_overrunning_a_temporary_into_the_next(monkeypatch):
    def overrun(b, out, input, params):
        short, following = b.temporary(out.dtype, (63,)), b.temporary(out.dtype, (64,))
        b.copy(following, b.copy(reshaped(short, 64), input))
        b.copy(out, following)

    monkeypatch.setitem(KERNELS, "copy", KERNELS["copy"]._replace(describe=overrun))
    assert call(make_engine("cuda", EmulatedCuda()), "copy", input=[1.0] * 64).all()
    with pytest.raises(tt.ServerError, match="a store out of bounds"):
        call(separate_temporaries(make_engine("cuda", EmulatedCuda())), "copy", input=[1.0] * 64)


ATTENTION = "scaled_dot_product_attention"
MMA_PATHS = {"mma_conv.cu": "mma_64x64", "mma_attention.cu": "mma_attention_16"}
BARRIERS = [
    (path.name, found.start())
    for path in sorted(KERNEL_FOLDER.glob("*.cu*"))
    for found in re.finditer(rb"__syncthreads\(\);", path.read_bytes())
]


def is_attention_right(engine):
    """Each block meets several tiles of keys."""
    query, key, value = np.random.default_rng(0).standard_normal((3, 2, 200, 32), np.float32)
    errors = []
    for algorithm, queries in (("query_tiles", 130), ("each_query", 9)):
        asking = query[:, :queries]
        operands = {"query": row_major(asking), "key": row_major(key), "value": row_major(value)}
        weights = np.exp(asking @ key.transpose(0, 2, 1) / 32**0.5)
        want = weights / weights.sum(-1, keepdims=True) @ value
        with prefer(engine, algorithm):
            errors.append(np.abs(call(engine, ATTENTION, **operands) - want).max())
    return np.max(errors) < 1e-4


def is_product_right(engine, path, dtype=np.float16):
    """The check before a path's first use is what notices a wrong one."""
    op, tensors, want = sample_call(path, dtype)
    try:
        return error_by_norm(call_on(engine, path, op, "high", **tensors), want) < 1e-3
    except PathRefused as refusal:
        if "plain kernel" not in str(refusal):
            raise
        return False


def is_right(engine, file):
    if file in MMA_PATHS:
        return is_product_right(engine, MMA_PATHS[file])
    if file == "attention.cu":
        return is_attention_right(engine)
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((2, 3000), np.float32), rng.standard_normal((1, 2, 40), np.float32)
    if file == "copy.cu":
        got = call(engine, "copy", input=Strided(x.ravel(), (100, 60), (1, 100), 0))
        return np.array_equal(got, x.reshape(60, 100).T)
    if file == "thread_groups.cuh":
        return np.allclose(call(engine, "sum", input=row_major(x), dim=1), x.sum(1), atol=1e-3)
    if file == "scan.cu":
        return np.allclose(
            call(engine, "cumsum", input=row_major(x), dim=1), x.cumsum(1), atol=1e-3
        )
    if file == "order.cu":
        return np.array_equal(
            call(engine, "argsort", input=row_major(x[0, :500])), x[0, :500].argsort()
        )
    if file == "conv2d.cu":
        image, taps = x.reshape(1, 60, 10, 10), x.ravel()[: 10 * 60 * 9].reshape(10, 60, 3, 3)
        got = call(engine, "conv2d", input=row_major(image), weight=row_major(taps))
        windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3), (2, 3))
        return np.allclose(got, np.einsum("nchwij,ocij->nohw", windows, taps), atol=1e-3)
    if file == "matmul.cu":
        a, b = x.reshape(60, 100), x.reshape(100, 60)
        got = call(engine, "matmul", input=row_major(a), other=row_major(b))
        return np.allclose(got, a @ b, atol=1e-4)
    algorithm = {"conv_dense.cuh": "dense_16x128", "conv_filter.cuh": "filter"}[file]
    with prefer(engine, algorithm):
        got = call(engine, "conv1d", input=row_major(np.tile(x, (20, 1, 1))), kernel=row_major(w))
    return np.allclose(got, reference.conv1d(x, w), atol=1e-4)


@pytest.mark.parametrize(("file", "position"), BARRIERS)
def test_each_barrier_is_missed(tmp_path, file, position):
    def without_it(name, text):
        return (
            text[:position] + text[position + len("__syncthreads();") :] if name == file else text
        )

    assert is_right(make_engine("cuda", EmulatedCuda()), file)
    assert not is_right(make_engine("cuda", EmulatedCuda(edit=without_it), cache=tmp_path), file)


@pytest.mark.parametrize(
    ("file", "path", "dtype", "right", "wrong"),
    [
        pytest.param(
            *("mma.cuh", "mma_64x64", np.float16),
            "mma_half(sums, left, b0, b1)",
            "mma_half(sums, {left[0], left[2], left[1], left[3]}, b0, b1)",
            id="two left registers swapped",
        ),
        pytest.param(
            *("mma.cuh", "mma_64x64", np.float32),
            *("mma_tf32(sums, left, b0, b1)", "mma_tf32(sums, left, b1, b0)"),
            id="two right registers swapped",
        ),
        pytest.param(
            *("mma_attention.cu", "mma_attention_16", np.float32),
            *("column / 2 + column % 2 * 4", "column"),
            id="TF32 scores taken for a 16-bit fragment",
        ),
        pytest.param(
            *("mma_conv.cu", "mma_64x64", np.float16),
            *("wait_for_copies<STAGES - 2>", "wait_for_copies<STAGES - 1>"),
            id="a copy not waited for",
        ),
    ],
)
def test_a_mistake_with_tensor_cores_is_caught(tmp_path, file, path, dtype, right, wrong):
    def with_mistake(name, text):
        assert name != file or right.encode() in text
        return text.replace(right.encode(), wrong.encode()) if name == file else text

    assert is_product_right(make_engine("cuda", EmulatedCuda()), path, dtype)
    mistaken = make_engine("cuda", EmulatedCuda(edit=with_mistake), cache=tmp_path)
    assert not is_product_right(mistaken, path, dtype)


@needs_nvidia_tools
def test_the_fragment_layouts_are_those_of_nvidias_headers(tmp_path):
    """To write layouts.h again, run the same program."""
    program, source = tmp_path / "layouts", build.HERE / "layouts.cpp"
    subprocess.run(["g++", "-std=c++17", "-w", *INCLUDES, source, "-o", program], check=True)
    printed = subprocess.run([program], capture_output=True, text=True, check=True).stdout
    assert printed == (build.HERE / "layouts.h").read_text()
