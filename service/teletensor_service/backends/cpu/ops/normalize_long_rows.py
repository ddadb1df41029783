"""softmax and layer_norm of rows that are too long for one task, which could not pause."""

from teletensor.spec.ops.normalize import Norm

from ...builder import Builder, reshaped
from ...launches import Tensor

# One thread takes about 30 ms for a row of this many elements.
LONGEST_ROW = 2**25


def softmax_in_steps(b: Builder, out: Tensor, input: Tensor, dim: int, is_log: bool) -> None:
    shifted = b.call("sub", input=input, other=b.call("amax", input=input, dim=dim, keepdim=True))
    whole = b.call("sum", input=b.call("exp", out, input=shifted), dim=dim, keepdim=True)
    if is_log:
        b.call("sub", out, input=shifted, other=b.call("log", input=whole))
    else:
        b.call("div", out, input=b.copy(shifted, out), other=whole)


def layer_norm_in_steps(
    b: Builder, out: Tensor, input: Tensor, weight: Tensor | None, bias: Tensor | None, norm: Norm
) -> None:
    def mean(rows: Tensor) -> Tensor:
        return b.call("mean", input=rows, dim=1, keepdim=True)

    rows = reshaped(b.row_major(input), out.layout.numel() // norm.width, norm.width)
    rough = b.call("sub", out, input=rows, other=mean(rows))
    # The second mean makes up for the rounding of the first.
    centred = b.call("sub", input=rough, other=mean(rough))
    variance = mean(b.call("mul", out, input=centred, other=centred))
    spread = b.call("sqrt", input=b.call("add", input=variance, other=norm.eps))
    result = b.call("div", out, input=centred, other=spread)
    for op, operand in (("mul", weight), ("add", bias)):
        if operand is not None:
            flat = reshaped(b.row_major(operand), norm.width)
            b.call(op, out, input=b.copy(centred, result), other=flat)
