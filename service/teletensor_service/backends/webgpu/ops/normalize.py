"""softmax, log_softmax and layer_norm."""

import functools
from collections.abc import Mapping
from typing import Any

from teletensor.spec.dtypes import float32
from teletensor.spec.ops import normalize as ops

from ...builder import Builder, reshaped
from ...launches import Tensor
from ..elements import converted
from ..rows import Rows, launch_rows, share_rows
from ..shaders import wgsl
from ..walks import dense, walk_over
from .registry import KERNELS

# One workgroup takes a whole row. A longer row than this is left to the reductions, which cut it.
LONGEST_ROW = 2**16
_SOFTMAX = """
fn term(at: Offsets, k: i32) -> f32 {{ return {term}; }}
fn finish(at: Offsets, k: i32, value: f32, below: f32, total: f32) {{
  store_out(at.out + k * p.out_step, {result});
}}
"""
SHARE = "exp_f32(below) / total"


def launch_softmax(
    b: Builder, rows: Rows, term: str, result: str, values: Mapping[str, float], **pointers: Any
) -> None:
    """`term` and `result` are expressions in the arguments of softmax.wgsl's two functions."""
    body = wgsl("softmax") + _SOFTMAX.format(term=term, result=result)
    launch_rows(b, body, ["higher", "add_f32"], rows, values, **pointers)


def _lines(b: Builder, input: Tensor, dim: int) -> tuple[Rows, dict[str, float]]:
    """The lines along `dim`, and the strides along them of the input and of a row-major result."""
    shape, strides = input.shape or (1,), input.layout.strides or (0,)
    walk = walk_over((*shape[:dim], 1, *shape[dim + 1 :]), out=dense(shape), input=strides)
    rows = share_rows(b, walk, shape[dim], is_along_rows=abs(strides[dim]) <= abs(walk.dims[0][2]))
    return rows, {"step": strides[dim], "out_step": dense(shape)[dim]}


def _softmax(b: Builder, out: Tensor, input: Tensor, dim: int, *, is_log: bool) -> None:
    rows, steps = _lines(b, input, dim)
    if rows.terms > LONGEST_ROW:
        b.copy(out, long_softmax(b, b.cast(b.cast(input, out.dtype), float32), dim, is_log=is_log))
        return
    term = converted("load_input(at.input + k * p.step)", input.dtype, out.dtype)
    result = "sub_f32(below, log_f32(total))" if is_log else SHARE
    launch_softmax(b, rows, term, result, steps, writes={"out": out}, reads={"input": input})


def long_softmax(b: Builder, x: Tensor, dim: int, *, is_log: bool) -> Tensor:
    below = b.call("sub", input=x, other=b.call("amax", input=x, dim=dim, keepdim=True))
    powers = b.call("exp", input=below)
    total = b.call("sum", input=powers, dim=dim, keepdim=True)
    if is_log:
        return b.call("sub", input=below, other=b.call("log", input=total))
    return b.call("div", input=powers, other=total)


KERNELS.register(ops.softmax)(functools.partial(_softmax, is_log=False))
KERNELS.register(ops.log_softmax)(functools.partial(_softmax, is_log=True))


@KERNELS.register(ops.layer_norm)
def layer_norm(
    b: Builder,
    out: Tensor,
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    norm: ops.Norm,
) -> None:
    if input.shape[-1] != norm.width:
        input = reshaped(b.row_major(input), input.layout.numel() // norm.width, norm.width)
    given = {"weight": weight, "bias": bias}
    affine = {name: reshaped(b.row_major(each), norm.width) for name, each in given.items() if each}
    if norm.width > LONGEST_ROW:
        b.copy(reshaped(out, *input.shape), _long_norm(b, b.cast(input, float32), affine, norm.eps))
        return
    rows, steps = _lines(b, input, input.ndim - 1)
    result = "normal * load_weight(k)" if weight else "normal"
    result += " + load_bias(k)" if bias else ""
    pointers = {"writes": {"out": out}, "reads": {"input": input, **affine}}
    body = wgsl("layer_norm", affine=result)
    launch_rows(b, body, ["added"], rows, {**steps, "eps": norm.eps}, **pointers)


def _long_norm(b: Builder, x: Tensor, affine: dict[str, Tensor], eps: float) -> Tensor:
    """The mean is taken off twice, as in layer_norm.wgsl."""
    for _ in range(2):
        x = b.call("sub", input=x, other=b.call("mean", input=x, dim=-1, keepdim=True))
    variance = b.call("mean", input=b.call("mul", input=x, other=x), dim=-1, keepdim=True)
    x = b.call("div", input=x, other=b.call("sqrt", input=b.call("add", input=variance, other=eps)))
    for name, each in affine.items():
        x = b.call("mul" if name == "weight" else "add", input=x, other=each)
    return x
