"""What conv1d and conv2d share: the fast paths that they offer beside their plain kernels."""

from teletensor.spec.dtypes import DType, is_float
from teletensor.spec.layout import View
from teletensor.spec.ops.conv2d import Conv2dGeometry

from ...builder import Builder, Target, reshaped, strided
from ...fusion import Fusion
from ...launches import Tensor
from ..compiler import FAST_DTYPES
from ..cublaslt import CUBLASLT, product_paths
from ..fast_paths import Describe, choose
from .fused import apply_epilogue
from .tensor_cores import CONV_PATHS, conv_paths


def path_names(dtype: DType) -> tuple[str, ...]:
    return CONV_PATHS * (dtype in FAST_DTYPES) + (CUBLASLT,) * is_float(dtype)


def choose_convolution(
    b: Builder,
    op: str,
    out: Tensor,
    operands: tuple[Tensor, Tensor, Tensor | None],
    g: Conv2dGeometry,
    epilogue: Fusion | None,
    plain: Describe,
) -> None:
    """Plan `plain` and then the epilogue, or a fast path that does both.

    The operands are the input, the weight and the bias. conv1d's are images of one row.
    """

    def then_epilogue(describe: Describe) -> Describe:
        def both(b: Builder) -> None:
            describe(b)
            apply_epilogue(b, out, epilogue)

        return both

    input, weight, bias = operands
    # An input of one sample may lack that dimension.
    input = View(
        input.dtype, input.layout.broadcast_to((g.batch, *input.shape[-3:])), input.storage
    )
    products = _as_product(b.target, out, input, weight, bias, g)
    choose(
        b,
        op,
        sizes=(g.groups, g.positions, g.out_channels, g.terms),
        tensors=(out, input, weight, bias, *(epilogue.operands if epilogue else ())),
        plain=then_epilogue(plain),
        fast=conv_paths(b.target, out, input, weight, bias, g, epilogue)
        | {name: then_epilogue(describe) for name, describe in products.items()},
        variant=tuple((a.taps > 1, a.stride > 1, a.dilation > 1, a.left > 0) for a in g.axes),
        amplifies_rounding=epilogue is not None,
    )


def _as_product(
    target: Target,
    out: Tensor,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    g: Conv2dGeometry,
) -> dict[str, Describe]:
    """cuBLASLt's path, if each output reads just its own position of all the channels."""
    is_pointwise = all(
        (a.taps, a.stride, a.left, a.out_length) == (1, 1, 0, a.length) for a in g.axes
    )
    (sample, channel, down, across), (h, w) = input.layout.strides, g.axes
    if not is_pointwise or g.groups > 1 or (h.length > 1 and down != w.length * across):
        return {}
    plane = h.length * w.length
    left = strided(weight, [*zip(weight.shape[:2], weight.layout.strides, strict=False)])
    right = strided(input, [(g.batch, sample), (g.in_channels, channel), (plane, across)])
    column = bias and strided(bias, [(g.out_channels, bias.layout.strides[0]), (1, 0)])
    return product_paths(target, reshaped(out, g.batch, g.out_channels, plane), left, right, column)
