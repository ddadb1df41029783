"""Fusions. Each gets a kernel of its own, whose source is generated here."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from teletensor.spec.declare.formulas import MOST_OPERANDS
from teletensor.spec.dtypes import NAMES, DType, float64, int64, is_float

from ...builder import Builder, reshaped
from ...fusion import CAST, FusedStep, Fusion
from ...launches import Tensor
from ..compiler import Program
from ..dtypes import COMPUTE_DTYPES
from ..walks import launch_walk, walk_over
from .registry import KERNELS

_SOURCE = """
#include "expressions.cuh"
#include "walk.cuh"

template <int LANES>
__device__ void fused({parameters}, const Walk<{views}>& walk{numbers}) {{
  struct Loaded {{ {packs} }};
  const auto load = [&](const Place<{views}>& at) {{ return Loaded{{{loads}}}; }};
  fill<LANES>(out, walk, load, [&](const Loaded& in) {{
    Pack<Element, LANES> pack;
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane) {{
{steps}
    }}
    return pack;
  }});
}}

WALK_KERNELS(fused, {lanes}, ({parameters}, const __grid_constant__ Walk<{views}> walk{numbers}),
             {arguments})
"""


def fused(b: Builder, out: Tensor, fusion: Fusion) -> None:
    tensors = [each for each in fusion.operands if not is_number(each)]
    numbers = [by_value(each) for each in fusion.operands if is_number(each)]
    lanes = 2 if max(each.dtype.itemsize for each in (out, *tensors)) == 8 else 4
    operands = tuple((each.dtype, is_number(each)) for each in fusion.operands)
    program = Program("fused", out.dtype, _source(fusion.steps, operands, lanes))
    walk = walk_over(lanes, out.layout, *(each.layout for each in tensors))
    launch_walk(b, program, "fused", walk, (out, *tensors), *numbers)


KERNELS.fused = fused


def apply_epilogue(b: Builder, out: Tensor, epilogue: Fusion | None) -> None:
    """As a launch of its own, for a kernel that has stored its result without it."""
    if epilogue:
        fused(b, reshaped(out, *epilogue.shape), epilogue)


def is_number(operand: Tensor) -> bool:
    return not operand.ndim and isinstance(operand.storage, np.ndarray)


def by_value(number: Tensor) -> Any:
    """As an argument it costs no transfer, and another value compiles nothing."""
    return number.storage[number.layout.offset].astype(float64 if is_float(number.dtype) else int64)


def step_lines(steps: Sequence[FusedStep], operands: Sequence[str]) -> list[str]:
    """Statements that put step n's result in `vn`, given an expression for each operand."""
    values = {~n: each for n, each in enumerate(operands)}
    lines = []
    for number, (formula, dtype, arguments) in enumerate(steps):
        terms = [f"widened(converted<{NAMES[to]}>(widened({values[n]})))" for n, to in arguments]
        result = terms[0]
        if formula != CAST:
            padded = ", ".join(terms + ["0"] * (MOST_OPERANDS - len(terms)))
            result = f"formula_{formula}<{NAMES[COMPUTE_DTYPES[arguments[-1][1]]]}>({padded})"
        lines.append(f"const auto v{number} = converted<{NAMES[dtype]}>({result});")
        values[number] = f"v{number}"
    return lines


@functools.lru_cache(maxsize=1024)
def _source(steps: Sequence[FusedStep], operands: Sequence[tuple[DType, bool]], lanes: int) -> str:
    tensors = [(f"x{n}", NAMES[dtype]) for n, (dtype, is_n) in enumerate(operands) if not is_n]
    numbers = [(f"x{n}", is_float(dtype)) for n, (dtype, is_n) in enumerate(operands) if is_n]
    values = [
        f"converted<{NAMES[dtype]}>(x{n})" if is_n else f"in.x{n}.at[lane]"
        for n, (dtype, is_n) in enumerate(operands)
    ]
    lines = [*step_lines(steps, values), f"pack.at[lane] = v{len(steps) - 1};"]
    return _SOURCE.format(
        parameters=", ".join(["Element* out", *(f"const {kind}* {x}" for x, kind in tensors)]),
        numbers="".join(f", {'float64' if is_real else 'int64'} {x}" for x, is_real in numbers),
        arguments=", ".join(["out", *dict(tensors), "walk", *dict(numbers)]),
        views=1 + len(tensors),
        packs=" ".join(f"Pack<{kind}, LANES> {x};" for x, kind in tensors),
        loads=", ".join(
            f"load_unit<LANES>({x} + at.offset[{n}], walk.dims[0].step[{n}], at.lanes)"
            for n, (x, _) in enumerate(tensors, 1)
        ),
        steps="\n".join(f"      {line}" for line in lines),
        lanes=lanes,
    )
