"""What NVRTC makes of the kernels that must be fast, read with NVIDIA's disassembler."""

import functools
import re

import cupy
import pytest

import teletensor as tt
from support.nvidia import cute_struct, loops, needs_nvidia_tools
from teletensor.spec.layout import Layout, View
from teletensor.spec.ops import OPS
from teletensor_service.backends.builder import Builder, Target
from teletensor_service.backends.cuda.compiler import Program, compile_program
from teletensor_service.backends.cuda.ops import KERNELS
from teletensor_service.backends.cuda.ops.tensor_cores import ATTENTION_PATHS, CONV_PATHS
from teletensor_service.backends.fusion import FusedStep, Fusion
from teletensor_service.backends.launches import Buffer

pytestmark = needs_nvidia_tools
nvrtc = cupy.cuda.nvrtc

# The element type and the precision that give each type of operand.
TYPES = {
    "float16": (tt.float16, "highest"),
    "bfloat16": (tt.bfloat16, "highest"),
    "tf32": (tt.float32, "high"),
    "rounded": (tt.float32, "medium"),
}
CASES = [
    pytest.param(architecture, name, marks=pytest.mark.targets)
    if architecture < 90 or name == "rounded"
    else (architecture, name)
    for architecture in (75, 80, 90)
    for name in TYPES
    if architecture >= 80 or name == "float16"
]


def tensor(dtype, *shape):
    return View(dtype, Layout.row_major(shape), Buffer(0))


def launches_of(path, architecture, precision, op, has_epilogue=False, **arguments):
    """Those of the path, if it is offered. The epilogue is `gelu(result + residual)`."""
    is_ampere = architecture >= 80
    features = {"has_bfloat16": is_ampere, "has_tf32": is_ampere, "precision": precision}
    b = Builder(Target(KERNELS, 132, 256, algorithm=path, architecture=architecture, **features))
    declared, parsed, meta = OPS[op].bind(arguments)
    dtype, shape = meta.result.dtype, meta.result.shape
    out, residual = tensor(dtype, *shape), tensor(dtype, *shape)
    steps = (
        FusedStep("add", dtype, ((~0, dtype), (~1, dtype))),
        FusedStep("gelu", dtype, ((0, dtype),)),
    )
    epilogue = Fusion(steps, (out, residual), shape) if has_epilogue else None
    operands = [parsed.get(name) for name in declared.operand_names(parsed)]
    KERNELS[op].describe(b, out, *operands, meta.result.params, epilogue=epilogue)
    return [each for path in getattr(b.launches[0].function, "fast", ()) for each in path.launches]


@functools.cache
def compiled(program, architecture):
    """Its cubin. No kernel in it may use local memory."""
    cubin, log = compile_program(nvrtc, program, f"sm_{architecture}", "--ptxas-options=-v")
    assert "warning" not in log
    usage = set(re.findall(r"(\d+) bytes (?:stack frame|spill)", log))
    assert usage == {"0"}, f"{log}\n{program.generated}"
    return cubin


def main_loop(launches, architecture, folder):
    packing, product, *_ = (each.function for each in launches)
    compiled(packing.program, architecture)
    found = loops(compiled(product.program, architecture), product.name, folder)
    (loop,) = (each for each in found if each["HMMA"])
    assert loop["LDSM"]
    assert bool(loop["LDGSTS"]) == (architecture >= 80)
    assert loop["BAR"] == 1
    return loop


@pytest.mark.parametrize(("architecture", "operand"), CASES)
@pytest.mark.parametrize("path", CONV_PATHS)
def test_a_convolution_runs_on_tensor_cores_without_spills(tmp_path, path, architecture, operand):
    dtype, precision = TYPES[operand]
    tensors = {"input": tensor(dtype, 8, 128, 8192), "kernel": tensor(dtype, 128, 128, 7)}
    for has_epilogue in (False, True) if operand == "float16" else (False,):
        launches = launches_of(path, architecture, precision, "conv1d", has_epilogue, **tensors)
        loop = main_loop(launches, architecture, tmp_path)
        assert loop["HMMA"] / loop.total() > (0.35 if path == "mma_128x128" else 0.15)


@pytest.mark.parametrize(("architecture", "operand"), CASES)
@pytest.mark.parametrize("path", ATTENTION_PATHS)
def test_attention_runs_on_tensor_cores_without_spills(tmp_path, path, architecture, operand):
    dtype, precision = TYPES[operand]
    # On 132 multiprocessors, these lengths take blocks of five, six and four warps.
    cases = [(64, 1500, None), (64, 2000, tt.float32), (32, 1300, None), (128, 2000, tt.bool)]
    for width, length, mask in cases[: 1 if operand in ("bfloat16", "rounded") else None]:
        tensors = dict.fromkeys(("query", "key", "value"), tensor(dtype, 6, length, width))
        tensors |= {"attn_mask": tensor(mask, length, length)} if mask else {}
        op = "scaled_dot_product_attention"
        launches = launches_of(path, architecture, precision, op, **tensors)
        if launches or not mask:
            loop = main_loop(launches, architecture, tmp_path)
            assert mask or width < 64 or loop["HMMA"] / loop.total() > 0.1


@pytest.mark.parametrize(
    ("kernel", "share"), [("depthwise_window", 0.8), ("filter", 0.85), ("depthwise_32bit", 0.3)]
)
def test_a_depthwise_main_loop_is_rich_in_multiply_adds(tmp_path, kernel, share):
    found = loops(compiled(Program("conv.cu", tt.float32), 90), kernel, tmp_path)
    assert max(each["FFMA"] / each.total() for each in found) > share


PROBE = """
#define CUTE_HOST_DEVICE __device__
#define CUTE_ARCH_MMA_SM75_ENABLED
#define CUTE_ARCH_MMA_SM80_ENABLED
#define CUTE_ARCH_LDSM_SM75_ACTIVATED
#define cast_smem_ptr_to_uint __cvta_generic_to_shared
using uint32_t = unsigned;
using uint128_t = Pack<unsigned, 4>;
{declared}
extern "C" __global__ void probe(float* sums, const unsigned* words) {{
  __shared__ uint128_t rows[32];
  float c[4] = {{sums[0], sums[1], sums[2], sums[3]}};
  unsigned a[4] = {{words[0], words[1], words[2], words[3]}}, b0 = words[4], b1 = words[5];
  {call};
  for (int i = 0; i < 4; ++i) sums[i] = c[i], sums[4 + i] = __uint_as_float(a[i]);
}}
"""
C, A = "c[0], c[1], c[2], c[3]", "a[0], a[1], a[2], a[3]"
INSTRUCTIONS = {
    "mma_half(c, a, b0, b1)": f"SM80_16x8x16_F32F16F16F32_TN::fma({C}, {A}, b0, b1, {C})",
    "mma_bfloat(c, a, b0, b1)": f"SM80_16x8x16_F32BF16BF16F32_TN::fma({C}, {A}, b0, b1, {C})",
    "mma_tf32(c, a, b0, b1)": f"SM80_16x8x8_F32TF32TF32F32_TN::fma({C}, {A}, b0, b1, {C})",
    "mma_half_k8(c, a[0], a[1], b0)": f"SM75_16x8x8_F32F16F16F32_TN::fma({C}, a[0], a[1], b0, {C})",
    "load_matrices(a, rows + b0)": f"SM75_U32x4_LDSM_N::copy(rows[b0], {A})",
}


@pytest.mark.parametrize(("ours", "theirs"), INSTRUCTIONS.items(), ids=lambda each: each[:13])
def test_our_inline_assembly_compiles_to_what_nvidias_does(ours, theirs):
    """The emulator replaces ptx.cuh, so only this checks the order of its operands."""
    declared = cute_struct(theirs.partition("::")[0])
    programs = (
        Program("probe", tt.float32, PROBE.format(declared=declared, call=call))
        for call in (ours, theirs)
    )
    first, second = (compile_program(nvrtc, each, "sm_80")[0] for each in programs)
    assert first == second
