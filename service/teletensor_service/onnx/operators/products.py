"""Matrix products."""

from teletensor.spec.errors import ShapeError
from teletensor.spec.value import Value

from .registry import operator


@operator("MatMul")
def matmul(a: Value, b: Value) -> Value:
    return a @ b


@operator("Gemm")
def gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    if b.ndim != 2:
        raise ShapeError(f"B must be a matrix; got {list(b.shape)}")
    input, weight = a.t() if transA else a, b if transB else b.mT
    c, columns = c if beta else None, len(weight)
    if alpha == 1 and c is None:
        return input.linear(weight)
    if alpha == beta == 1 and c is not None and c.shape in ((columns,), (1, columns)):
        return input.linear(weight, c.view(columns))
    total = input.linear(weight)
    total = total if alpha == 1 else total * alpha
    if c is not None:
        total = total + (c if beta == 1 else c * beta).expand(total.shape)
    return total.to_dtype(a.dtype)


@operator("Einsum")
def einsum(*operands: Value, equation: str) -> Value:
    return operands[0].einsum(equation, list(operands))
