"""PyTorch's other products, which are all made of `matmul` and `mul`."""

from ..composite import composite
from ..declare.kinds import Dim, Scalar, check_same_dtype
from ..dtypes import NAMES, NUMBERS, is_float
from ..errors import ArgumentError, ShapeError
from ..gradients import widened, zeros_like
from ..layout import broadcast_shapes, dimension
from ..value import Value

_SQUARE, _VECTOR = [[1.0, 2.0], [3.0, 4.0]], [1.0, 10.0]


def _check_ranks(**operands: tuple[Value, int]) -> None:
    """Each has its rank, all have one dtype, and those of rank 3 have one batch size."""
    check_same_dtype(**{name: each._view for name, (each, _) in operands.items()})
    for name, (each, rank) in operands.items():
        if each.ndim != rank:
            raise ShapeError(f"{name} must have {rank} dimensions; got {list(each.shape)}")
    if len(sizes := {len(each) for each, rank in operands.values() if rank == 3}) > 1:
        raise ShapeError(f"the batch sizes must be equal; got {sorted(sizes)}")


@composite(example={"input": _SQUARE, "mat2": _SQUARE}, dtypes=NUMBERS)
def mm(input: Value, mat2: Value) -> Value:
    """`matmul` of two matrices."""
    _check_ranks(input=(input, 2), mat2=(mat2, 2))
    return input @ mat2


@composite(example={"input": [_SQUARE], "mat2": [_SQUARE]}, dtypes=NUMBERS)
def bmm(input: Value, mat2: Value) -> Value:
    """`matmul` of two batches of as many matrices."""
    _check_ranks(input=(input, 3), mat2=(mat2, 3))
    return input @ mat2


@composite(example={"input": _SQUARE, "vec": _VECTOR}, dtypes=NUMBERS)
def mv(input: Value, vec: Value) -> Value:
    """`matmul` of a matrix and a vector."""
    _check_ranks(input=(input, 2), vec=(vec, 1))
    return input @ vec


@composite(
    example={"input": _VECTOR, "tensor": _VECTOR}, dtypes=NUMBERS, aliases={"other": "tensor"}
)
def dot(input: Value, tensor: Value) -> Value:
    """The sum of the products of two vectors' elements."""
    _check_ranks(input=(input, 1), tensor=(tensor, 1))
    return input @ tensor


@composite(example={"input": _SQUARE, "other": _VECTOR}, dtypes=NUMBERS)
def inner(input: Value, other: Value) -> Value:
    """The `dot` of each row of `input` with each row of `other`, along their last dimensions."""
    if not input.ndim or not other.ndim:
        return input * other
    rows = other.flatten(0, -2) if other.ndim > 1 else other
    return input.linear(rows).view(input.shape[:-1] + other.shape[:-1])


@composite(example={"input": _VECTOR, "vec2": [1, 2, 3]})
def outer(input: Value, vec2: Value) -> Value:
    """The matrix of the products of two vectors' elements. Dtypes promote."""
    if input.ndim != 1 or vec2.ndim != 1:
        raise ShapeError(f"both must be vectors; got {list(input.shape)} and {list(vec2.shape)}")
    return input[:, None] * vec2


def _scaled_sum(input: Value, product: Value, beta: float, alpha: float) -> Value:
    """As in BLAS, with a `beta` of 0 not even a NaN in `input` shows."""
    if broadcast_shapes(input=input.shape, product=product.shape) != product.shape:
        raise ShapeError(f"input {list(input.shape)} does not broadcast to {list(product.shape)}")
    if not is_float(input.dtype):
        if not (abs(beta) < 2**63 and abs(alpha) < 2**63):
            raise ArgumentError(
                f"beta and alpha must fit {NAMES[input.dtype]}; got {beta}, {alpha}"
            )
        # For integer operands, PyTorch truncates the two factors too.
        beta, alpha = int(beta), int(alpha)
    added = widened(input) if beta else (zeros_like(input) != 0).where_cond(widened(input), 0)
    total = (added if beta == 1 else added * beta) + (product if alpha == 1 else product * alpha)
    return total.to_dtype(input.dtype)


@composite(example={"input": _VECTOR, "mat1": _SQUARE, "mat2": _SQUARE}, dtypes=NUMBERS)
def addmm(input: Value, mat1: Value, mat2: Value, beta: Scalar = 1, alpha: Scalar = 1) -> Value:
    """`beta * input + alpha * mm(mat1, mat2)`. With a `beta` of 0, `input` is ignored."""
    _check_ranks(input=(input, input.ndim % 3), mat1=(mat1, 2), mat2=(mat2, 2))
    if alpha == beta == 1 and input.shape == mat2.shape[1:] and mat1.shape[1] == len(mat2):
        return mat1.linear(mat2.T, input)
    return _scaled_sum(input, widened(mat1) @ widened(mat2), beta, alpha)


@composite(example={"input": _VECTOR, "mat": _SQUARE, "vec": _VECTOR}, dtypes=NUMBERS)
def addmv(input: Value, mat: Value, vec: Value, beta: Scalar = 1, alpha: Scalar = 1) -> Value:
    """As `addmm`, for `mv(mat, vec)`."""
    check_same_dtype(input=input._view, mat=mat._view, vec=vec._view)
    return _scaled_sum(input, widened(mat).mv(widened(vec)), beta, alpha)


@composite(example={"input": _VECTOR, "batch1": [_SQUARE], "batch2": [_SQUARE]}, dtypes=NUMBERS)
def baddbmm(
    input: Value, batch1: Value, batch2: Value, beta: Scalar = 1, alpha: Scalar = 1
) -> Value:
    """As `addmm`, for `bmm(batch1, batch2)`."""
    check_same_dtype(input=input._view, batch1=batch1._view, batch2=batch2._view)
    return _scaled_sum(input, widened(batch1).bmm(widened(batch2)), beta, alpha)


@composite(example={"input": _SQUARE, "other": _VECTOR})
def kron(input: Value, other: Value) -> Value:
    """The Kronecker product: a block of `other` for each element of `input`."""
    rank = max(input.ndim, other.ndim)
    first, second = ((1,) * (rank - each.ndim) + each.shape for each in (input, other))
    blocks = input.view([n for size in first for n in (size, 1)])
    product = blocks * other.view([n for size in second for n in (1, size)])
    return product.view([a * b for a, b in zip(first, second, strict=True)])


@composite(example={"input": [1, 0, 0], "other": [0, 1, 0]}, dtypes=NUMBERS)
def cross(input: Value, other: Value, dim: Dim | None = None) -> Value:
    """The cross product along a dimension of size 3, by default the first."""
    check_same_dtype(input=input._view, other=other._view)
    a, b = Value.broadcast_tensors(widened(input), widened(other))
    at = next((d for d, n in enumerate(a.shape) if n == 3), 0) if dim is None else dim
    if not a.ndim or a.shape[dimension(a.shape, at)] != 3:
        raise ShapeError(f"the dimension must have size 3; got {list(a.shape)}")
    a, b = a.unbind(at), b.unbind(at)
    parts = [a[n - 2] * b[n - 1] - a[n - 1] * b[n - 2] for n in range(3)]
    return input.stack(parts, at).to_dtype(input.dtype)


@composite(example={"input": _SQUARE})
def trace(input: Value) -> Value:
    """The sum of a matrix's diagonal."""
    _check_ranks(input=(input, 2))
    return input.diagonal().sum()
