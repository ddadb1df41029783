"""softmax, log_softmax and layer_norm."""

import functools
from collections.abc import Sequence
from typing import Any

from teletensor.spec.dtypes import FLOATS
from teletensor.spec.layout import Layout
from teletensor.spec.ops import normalize as ops

from ...builder import Builder, reshaped
from ...dims import ceil_div, merged_dims
from ...launches import Tensor
from ..dtypes import COMPUTE_DTYPES, cast_if_needed
from ..functions import Function, programs
from ..structs import DTYPE_NUMBERS, struct
from ..thread_groups import BLOCK_THREADS, choose_groups
from ..walks import walk_fields
from .registry import KERNELS

_PROGRAMS = programs("normalize.cu", FLOATS, COMPUTE_DTYPES.__getitem__)


def _launch_over_rows(
    b: Builder,
    name: str,
    out: Tensor,
    input: Tensor,
    dim: int,
    others: Sequence[Tensor | None],
    *values: Any,
) -> None:
    """Give a thread group to each line along `dim`. `out` is row-major, and as large as `input`."""
    shape, strides = input.shape or (1,), input.layout.strides or (0,)
    out_strides, length = Layout.row_major(shape).strides, shape[dim]
    starts = merged_dims((*shape[:dim], 1, *shape[dim + 1 :]), out_strides, strides)
    rows = input.layout.numel() // length
    groups = choose_groups(
        rows, length, abs(strides[dim]) <= abs(starts[0][2]), b.target.processors
    )
    dtypes = DTYPE_NUMBERS[out.dtype], DTYPE_NUMBERS[input.dtype]
    fields = struct(walk_fields(starts), groups, length, out_strides[dim], strides[dim], dtypes)
    function = Function(_PROGRAMS[out.dtype], name, BLOCK_THREADS)
    b.launch(function, (ceil_div(rows, groups.per_block),), (out, input, *others), fields, *values)


def _softmax(b: Builder, out: Tensor, input: Tensor, dim: int, *, is_log: bool) -> None:
    _launch_over_rows(b, "softmax", out, cast_if_needed(b, input, out.dtype), dim, (), int(is_log))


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
    affine = [each and b.row_major(each) for each in (weight, bias)]
    dtypes = (DTYPE_NUMBERS[(each or out).dtype] for each in affine)
    _launch_over_rows(b, "layer_norm", out, input, input.ndim - 1, affine, *dtypes, norm.eps)
