# Generated from the ops' declarations by `make generate`. Do not edit.
# fmt: off

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, Self, TypeAlias, TypeVar, overload

from numpy.typing import ArrayLike

Operand: TypeAlias = OpMethods | ArrayLike
DTypeLike: TypeAlias = Any
_Result = TypeVar("_Result")

class Aminmax(NamedTuple, Generic[_Result]):
    min: _Result
    max: _Result

class Max(NamedTuple, Generic[_Result]):
    values: _Result
    indices: _Result

class Min(NamedTuple, Generic[_Result]):
    values: _Result
    indices: _Result

class Sort(NamedTuple, Generic[_Result]):
    values: _Result
    indices: _Result

class OpMethods:
    def abs(self, *, device: str | None = None) -> Self:
        """The magnitude of each element."""

    def add(self, other: Operand, alpha: float = 1, *, device: str | None = None) -> Self:
        """`input + alpha * other`."""

    def addmm(
        self,
        mat1: Operand,
        mat2: Operand,
        beta: float = 1,
        alpha: float = 1,
        *,
        device: str | None = None,
    ) -> Self:
        """`beta * input + alpha * mm(mat1, mat2)`. With a `beta` of 0, `input` is ignored."""

    def addmv(
        self,
        mat: Operand,
        vec: Operand,
        beta: float = 1,
        alpha: float = 1,
        *,
        device: str | None = None,
    ) -> Self:
        """As `addmm`, for `mv(mat, vec)`."""

    def alpha_dropout(
        self,
        p: float = 0.5,
        training: bool = False,
        seed: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """`dropout` to SELU's least value, scaled and shifted to keep a mean 0 and a variance 1."""

    def amax(
        self,
        dim: int | Sequence[int] | None = None,
        keepdim: bool = False,
        *,
        device: str | None = None,
    ) -> Self:
        """The greatest element over `dim`, as for `sum`. Any NaN gives NaN."""

    def amin(
        self,
        dim: int | Sequence[int] | None = None,
        keepdim: bool = False,
        *,
        device: str | None = None,
    ) -> Self:
        """The least element over `dim`, as for `sum`. Any NaN gives NaN."""

    def aminmax(
        self,
        dim: int | None = None,
        keepdim: bool = False,
        *,
        device: str | None = None,
    ) -> Aminmax[Self]:
        """The least and the greatest element over one dimension, or by default over all."""

    def argmax(
        self,
        dim: int | None = None,
        keepdim: bool = False,
        *,
        device: str | None = None,
    ) -> Self:
        """The index along `dim` of the first NaN, else of the first greatest element."""

    def argmin(
        self,
        dim: int | None = None,
        keepdim: bool = False,
        *,
        device: str | None = None,
    ) -> Self:
        """As `argmax`, for the least element."""

    def argsort(
        self,
        dim: int = -1,
        descending: bool = False,
        stable: bool = False,
        *,
        device: str | None = None,
    ) -> Self:
        """The indices that put `input` in order along `dim`, as for `sort`."""

    def baddbmm(
        self,
        batch1: Operand,
        batch2: Operand,
        beta: float = 1,
        alpha: float = 1,
        *,
        device: str | None = None,
    ) -> Self:
        """As `addmm`, for `bmm(batch1, batch2)`."""

    def batch_norm(
        self,
        running_mean: Operand | None = None,
        running_var: Operand | None = None,
        weight: Operand | None = None,
        bias: Operand | None = None,
        training: bool = False,
        momentum: float = 0.1,
        eps: float = 1e-05,
        *,
        device: str | None = None,
    ) -> Self:
        """`(input - mean) / sqrt(variance + eps) * weight + bias`, with one of each for a
        channel."""

    def bernoulli(
        self,
        p: float | None = None,
        seed: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """1 with the probability in each element of `input`, and otherwise 0."""

    def binary_cross_entropy(
        self,
        target: Operand,
        weight: Operand | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        *,
        device: str | None = None,
    ) -> Self:
        """`-weight * (target * log(input) + (1 - target) * log(1 - input))`, reduced as in
        `mse_loss`."""

    def binary_cross_entropy_with_logits(
        self,
        target: Operand,
        weight: Operand | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        pos_weight: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """`binary_cross_entropy` of `sigmoid(input)`. `pos_weight` scales the `target` term."""

    def bmm(self, mat2: Operand, *, device: str | None = None) -> Self:
        """`matmul` of two batches of as many matrices."""

    @classmethod
    def cat(cls, tensors: Sequence[Operand], dim: int = 0, *, device: str | None = None) -> Self:
        """The tensors, end to end along `dim`. Other sizes match; dtypes promote."""

    def clamp(
        self,
        min: Operand | None = None,
        max: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """Limit each element to `[min, max]`."""

    def clamp_(
        self,
        min: Operand | None = None,
        max: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """`clamp`, written through the layout of `input`, whose shape and dtype stay."""

    @classmethod
    def column_stack(cls, tensors: Sequence[Operand], *, device: str | None = None) -> Self:
        """`cat` along the second dimension. A vector is a column."""

    def conv1d(
        self,
        kernel: Operand,
        bias: Operand | None = None,
        stride: int | Sequence[int] = 1,
        padding: int | str | Sequence[int] = 0,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
        *,
        device: str | None = None,
    ) -> Self:
        """Cross-correlate `input` with `kernel`. Reverse FIR taps to match `np.convolve`."""

    def conv1d_weight(
        self,
        weight_size: int | Sequence[int],
        grad_output: Operand,
        stride: int | Sequence[int] = 1,
        padding: int | str | Sequence[int] = 0,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
        *,
        device: str | None = None,
    ) -> Self:
        """The gradient for a `conv1d` kernel of `weight_size`, from that of the result."""

    def conv_transpose1d(
        self,
        kernel: Operand,
        bias: Operand | None = None,
        stride: int | Sequence[int] = 1,
        padding: int | str | Sequence[int] = 0,
        output_padding: int | Sequence[int] = 0,
        groups: int = 1,
        dilation: int | Sequence[int] = 1,
        *,
        device: str | None = None,
    ) -> Self:
        """The transpose of `conv1d`, which is the gradient for its input."""

    def copy(self, *, device: str | None = None) -> Self:
        """The logical elements of `input`, row-major, bit for bit."""

    def copy_(self, src: Operand, *, device: str | None = None) -> Self:
        """Write `src` through the layout of `input`, leaving the rest of its buffer alone."""

    def cos(self, *, device: str | None = None) -> Self:
        """The cosine of each element, in radians."""

    def cross(self, other: Operand, dim: int | None = None, *, device: str | None = None) -> Self:
        """The cross product along a dimension of size 3, by default the first."""

    def cross_entropy(
        self,
        target: Operand,
        weight: Operand | None = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
        *,
        device: str | None = None,
    ) -> Self:
        """`nll_loss` of the `log_softmax` over the classes."""

    def cumsum(
        self,
        dim: int,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """For each element, the sum of it and all before it along `dim`. Dtypes are as for
        `sum`."""

    def diag(self, diagonal: int = 0, *, device: str | None = None) -> Self:
        """A matrix's diagonal, or the matrix that has a vector as its diagonal."""

    def diag_embed(
        self,
        offset: int = 0,
        dim1: int = -2,
        dim2: int = -1,
        *,
        device: str | None = None,
    ) -> Self:
        """Matrices in `dim1` and `dim2` that are zero, but for the last dimension on a diagonal."""

    def diagflat(self, offset: int = 0, *, device: str | None = None) -> Self:
        """The matrix that has all the elements of `input` on one diagonal."""

    def div(
        self,
        other: Operand,
        rounding_mode: str | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """`input / other`."""

    def dot(self, tensor: Operand, *, device: str | None = None) -> Self:
        """The sum of the products of two vectors' elements."""

    def dropout(
        self,
        p: float = 0.5,
        training: bool = True,
        seed: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """Zero each element with probability `p`, and divide the others by `1 - p`."""

    def dropout1d(
        self,
        p: float = 0.5,
        training: bool = True,
        seed: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """`dropout` of whole channels of `[N, C, L]` or `[C, L]`."""

    def dropout2d(
        self,
        p: float = 0.5,
        training: bool = True,
        seed: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """`dropout` of whole channels of `[N, C, ...]`."""

    def dropout3d(
        self,
        p: float = 0.5,
        training: bool = True,
        seed: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """`dropout` of whole channels of `[N, C, D, H, W]`, or of `[C, ...]` for any other rank."""

    @classmethod
    def dstack(cls, tensors: Sequence[Operand], *, device: str | None = None) -> Self:
        """`cat` along the third dimension, which vectors and matrices are given."""

    @classmethod
    def einsum(
        cls,
        operands: Sequence[Operand],
        equation: str,
        *,
        device: str | None = None,
    ) -> Self:
        """The sum of products that the subscripts describe, as in `"bij,bjk->bik"`."""

    def embedding(self, table: Operand, *, device: str | None = None) -> Self:
        """Look up one row of `table` for each id, giving `ids.shape + [hidden]`."""

    def eq(self, other: Operand, *, device: str | None = None) -> Self:
        """Whether `input` equals `other`."""

    def exp(self, *, device: str | None = None) -> Self:
        """e to the power of each element."""

    def feature_alpha_dropout(
        self,
        p: float = 0.5,
        training: bool = False,
        seed: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """`alpha_dropout` of whole channels of `[N, C, ...]`."""

    def fliplr(self, *, device: str | None = None) -> Self:
        """`flip` of the second dimension."""

    def flipud(self, *, device: str | None = None) -> Self:
        """`flip` of the first dimension."""

    def gather(self, dim: int, index: Operand, *, device: str | None = None) -> Self:
        """For each element of `index`, that of `input` at the same place but along `dim`."""

    def ge(self, other: Operand, *, device: str | None = None) -> Self:
        """Whether `input` is at least `other`."""

    def gelu(self, approximate: str = "none", *, device: str | None = None) -> Self:
        """`input` times the normal distribution's CDF, or with `"tanh"` its usual approximation."""

    def group_norm(
        self,
        num_groups: int,
        weight: Operand | None = None,
        bias: Operand | None = None,
        eps: float = 1e-05,
        *,
        device: str | None = None,
    ) -> Self:
        """As `batch_norm`, by the mean and the variance of each sample's group of channels."""

    def gt(self, other: Operand, *, device: str | None = None) -> Self:
        """Whether `input` is greater than `other`."""

    def hardtanh(
        self,
        min_val: float = -1,
        max_val: float = 1,
        *,
        device: str | None = None,
    ) -> Self:
        """Limit each element to `[min_val, max_val]`, keeping the dtype."""

    def hardtanh_(
        self,
        min_val: float = -1,
        max_val: float = 1,
        *,
        device: str | None = None,
    ) -> Self:
        """`hardtanh`, written through the layout of `input`."""

    @classmethod
    def hstack(cls, tensors: Sequence[Operand], *, device: str | None = None) -> Self:
        """`cat` along the second dimension, or along the only one."""

    def huber_loss(
        self,
        target: Operand,
        reduction: str = "mean",
        delta: float = 1.0,
        *,
        device: str | None = None,
    ) -> Self:
        """Half the squared difference up to `delta`, and linear beyond; reduced as in
        `mse_loss`."""

    def index_add(
        self,
        dim: int,
        index: Operand,
        source: Operand,
        alpha: float = 1,
        *,
        device: str | None = None,
    ) -> Self:
        """`input`, with `alpha` times each slice of `source` added along `dim` at `index`."""

    def index_add_(
        self,
        dim: int,
        index: Operand,
        source: Operand,
        alpha: float = 1,
        *,
        device: str | None = None,
    ) -> Self:
        """`index_add`, written through the layout of `input`."""

    def index_copy(
        self,
        dim: int,
        index: Operand,
        source: Operand,
        *,
        device: str | None = None,
    ) -> Self:
        """`input`, with its slices along `dim` at `index` replaced by those of `source`."""

    def index_copy_(
        self,
        dim: int,
        index: Operand,
        source: Operand,
        *,
        device: str | None = None,
    ) -> Self:
        """`index_copy`, written through the layout of `input`."""

    def index_reduce(
        self,
        dim: int,
        index: Operand,
        source: Operand,
        reduce: str,
        include_self: bool = True,
        *,
        device: str | None = None,
    ) -> Self:
        """As `index_add`, but the slices that reach one place are reduced, as by
        `scatter_reduce`."""

    def index_select(self, dim: int, index: Operand, *, device: str | None = None) -> Self:
        """The slices of `input` along `dim` that the vector `index` names. None may be negative."""

    def inner(self, other: Operand, *, device: str | None = None) -> Self:
        """The `dot` of each row of `input` with each row of `other`, along their last
        dimensions."""

    def instance_norm(
        self,
        running_mean: Operand | None = None,
        running_var: Operand | None = None,
        weight: Operand | None = None,
        bias: Operand | None = None,
        use_input_stats: bool = True,
        momentum: float = 0.1,
        eps: float = 1e-05,
        *,
        device: str | None = None,
    ) -> Self:
        """As `batch_norm`, but with `use_input_stats`, by those of each channel of each sample."""

    def kl_div(
        self,
        target: Operand,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        log_target: bool = False,
        *,
        device: str | None = None,
    ) -> Self:
        """`target * (log(target) - input)`. `"batchmean"` divides its sum by `len(input)`."""

    def kron(self, other: Operand, *, device: str | None = None) -> Self:
        """The Kronecker product: a block of `other` for each element of `input`."""

    def l1_loss(
        self,
        target: Operand,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        *,
        device: str | None = None,
    ) -> Self:
        """`abs(input - target)`, reduced as in `mse_loss`."""

    def layer_norm(
        self,
        normalized_shape: int | Sequence[int],
        weight: Operand | None = None,
        bias: Operand | None = None,
        eps: float = 1e-05,
        *,
        device: str | None = None,
    ) -> Self:
        """`(input - mean) / sqrt(variance + eps) * weight + bias`, over the last dimensions."""

    def le(self, other: Operand, *, device: str | None = None) -> Self:
        """Whether `input` is at most `other`."""

    def linear(
        self,
        weight: Operand,
        bias: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """`input @ weight.T + bias`."""

    def log(self, *, device: str | None = None) -> Self:
        """The natural logarithm of each element."""

    def log_softmax(
        self,
        dim: int,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """The logarithm of `softmax`, without its underflow."""

    def logical_and(self, other: Operand, *, device: str | None = None) -> Self:
        """Whether neither `input` nor `other` is zero."""

    def logical_not(self, *, device: str | None = None) -> Self:
        """Whether each element is zero."""

    def logical_or(self, other: Operand, *, device: str | None = None) -> Self:
        """Whether `input` or `other` is not zero."""

    def logical_xor(self, other: Operand, *, device: str | None = None) -> Self:
        """Whether just one of `input` and `other` is zero."""

    def lt(self, other: Operand, *, device: str | None = None) -> Self:
        """Whether `input` is less than `other`."""

    def masked_fill(self, mask: Operand, value: Operand, *, device: str | None = None) -> Self:
        """`input`, with `value` wherever the bool `mask` is true. The two broadcast."""

    def matmul(self, other: Operand, *, device: str | None = None) -> Self:
        """The matrix product over the last two dimensions. The others broadcast."""

    @overload
    def max(
        self,
        dim: int,
        keepdim: bool = False,
        other: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Max[Self]:
        """The greatest element; or with `dim`, the greatest along it and their indices."""
    @overload
    def max(
        self,
        *,
        keepdim: bool = False,
        other: Operand | None = None,
        device: str | None = None,
    ) -> Self:
        """The greatest element; or with `dim`, the greatest along it and their indices."""
    @overload
    def max(self, other: Operand, *, device: str | None = None) -> Self:
        """The greatest element; or with `dim`, the greatest along it and their indices."""

    def maximum(self, other: Operand, *, device: str | None = None) -> Self:
        """The greater of `input` and `other`. NaN in either gives NaN."""

    def mean(
        self,
        dim: int | Sequence[int] | None = None,
        keepdim: bool = False,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """The mean over `dim`, as for `sum`. Integers need a float `dtype`."""

    @overload
    def min(
        self,
        dim: int,
        keepdim: bool = False,
        other: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Min[Self]:
        """As `max`, for the least element."""
    @overload
    def min(
        self,
        *,
        keepdim: bool = False,
        other: Operand | None = None,
        device: str | None = None,
    ) -> Self:
        """As `max`, for the least element."""
    @overload
    def min(self, other: Operand, *, device: str | None = None) -> Self:
        """As `max`, for the least element."""

    def minimum(self, other: Operand, *, device: str | None = None) -> Self:
        """The lesser of `input` and `other`. NaN in either gives NaN."""

    def mm(self, mat2: Operand, *, device: str | None = None) -> Self:
        """`matmul` of two matrices."""

    def mse_loss(
        self,
        target: Operand,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        *,
        device: str | None = None,
    ) -> Self:
        """`(input - target) ** 2`: its mean, its sum, or with `"none"` each element."""

    def msort(self, *, device: str | None = None) -> Self:
        """The elements in order along the first dimension."""

    def mul(self, other: Operand, *, device: str | None = None) -> Self:
        """The product of `input` and `other`."""

    def multinomial(
        self,
        num_samples: int,
        replacement: bool = False,
        seed: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """Indices into a vector of weights, or into each row of a matrix, drawn in their
        proportions."""

    def mv(self, vec: Operand, *, device: str | None = None) -> Self:
        """`matmul` of a matrix and a vector."""

    def ne(self, other: Operand, *, device: str | None = None) -> Self:
        """Whether `input` differs from `other`, as NaN always does."""

    def neg(self, *, device: str | None = None) -> Self:
        """Each element with the other sign."""

    def nll_loss(
        self,
        target: Operand,
        weight: Operand | None = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: str = "mean",
        *,
        device: str | None = None,
    ) -> Self:
        """Minus the log-probability of each target's class, times that class's `weight`."""

    def normal(
        self,
        std: Operand = 1.0,
        size: int | Sequence[int] | None = None,
        dtype: DTypeLike | None = None,
        seed: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """Normal numbers with this mean and standard deviation, which are numbers or tensors."""

    def one_hot(self, num_classes: int = -1, *, device: str | None = None) -> Self:
        """For each class in `input`, an int64 row of `num_classes` zeros with a 1 at that class."""

    def outer(self, vec2: Operand, *, device: str | None = None) -> Self:
        """The matrix of the products of two vectors' elements. Dtypes promote."""

    def pad(
        self,
        pad: int | Sequence[int],
        mode: str = "constant",
        value: float | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """Add elements before and after some dimensions, or remove them (negative amounts)."""

    def pow(self, exponent: Operand, *, device: str | None = None) -> Self:
        """`input` to the power of `exponent`."""

    def relu(self, *, device: str | None = None) -> Self:
        """Zero in place of each negative element."""

    def remainder(self, other: Operand, *, device: str | None = None) -> Self:
        """What floor division leaves, with the sign of `other`."""

    def rms_norm(
        self,
        normalized_shape: int | Sequence[int],
        weight: Operand | None = None,
        eps: float | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """`input / sqrt(mean(input ** 2) + eps) * weight`, over the last dimensions."""

    def roll(
        self,
        shifts: int | Sequence[int],
        dims: int | Sequence[int] = (),
        *,
        device: str | None = None,
    ) -> Self:
        """Shift the elements along each of `dims`, or else as if flat. They wrap round."""

    def rot90(
        self,
        k: int = 1,
        dims: int | Sequence[int] = (0, 1),
        *,
        device: str | None = None,
    ) -> Self:
        """`input`, turned `k` quarter turns from the first of `dims` toward the second."""

    def rsqrt(self, *, device: str | None = None) -> Self:
        """One over the square root of each element."""

    def scaled_dot_product_attention(
        self,
        key: Operand,
        value: Operand,
        attn_mask: Operand | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        scale: float | None = None,
        enable_gqa: bool = False,
        seed: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """`softmax(query @ key.mT * scale + attn_mask) @ value`, without holding all the scores."""

    def scatter(
        self,
        dim: int,
        index: Operand,
        src: Operand,
        reduce: str | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """`input`, with each element of `src` written at its own place, but along `dim` at
        `index`."""

    def scatter_(
        self,
        dim: int,
        index: Operand,
        src: Operand,
        reduce: str | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """`scatter`, written through the layout of `input`."""

    def scatter_add(
        self,
        dim: int,
        index: Operand,
        src: Operand,
        *,
        device: str | None = None,
    ) -> Self:
        """As `scatter`, but the elements are added."""

    def scatter_add_(
        self,
        dim: int,
        index: Operand,
        src: Operand,
        *,
        device: str | None = None,
    ) -> Self:
        """`scatter_add`, written through the layout of `input`."""

    def scatter_reduce(
        self,
        dim: int,
        index: Operand,
        src: Operand,
        reduce: str,
        include_self: bool = True,
        *,
        device: str | None = None,
    ) -> Self:
        """As `scatter`, but all the elements that reach one place are reduced."""

    def sigmoid(self, *, device: str | None = None) -> Self:
        """`1 / (1 + exp(-input))`."""

    def silu(self, *, device: str | None = None) -> Self:
        """`input * sigmoid(input)`."""

    def sin(self, *, device: str | None = None) -> Self:
        """The sine of each element, in radians."""

    def smooth_l1_loss(
        self,
        target: Operand,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        beta: float = 1.0,
        *,
        device: str | None = None,
    ) -> Self:
        """`huber_loss` with `beta` as its `delta`, divided by `beta`. For 0 it is `l1_loss`."""

    def softmax(
        self,
        dim: int,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """`exp(input)`, scaled to add up to 1 along `dim`, after a cast to `dtype`."""

    def softplus(
        self,
        beta: float = 1.0,
        threshold: float = 20.0,
        *,
        device: str | None = None,
    ) -> Self:
        """`log(1 + exp(beta * input)) / beta`, or `input` where `beta * input` is above
        `threshold`."""

    def sort(
        self,
        dim: int = -1,
        descending: bool = False,
        stable: bool = False,
        *,
        device: str | None = None,
    ) -> Sort[Self]:
        """The elements in order along `dim`, and their indices. NaN is greater than all else."""

    def sqrt(self, *, device: str | None = None) -> Self:
        """The square root of each element."""

    @classmethod
    def stack(cls, tensors: Sequence[Operand], dim: int = 0, *, device: str | None = None) -> Self:
        """Tensors of one shape, side by side along a new dimension `dim`. Dtypes promote."""

    def sub(self, other: Operand, alpha: float = 1, *, device: str | None = None) -> Self:
        """`input - alpha * other`."""

    def sum(
        self,
        dim: int | Sequence[int] | None = None,
        keepdim: bool = False,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """The sum over `dim`, which is one dimension, several, or by default all."""

    def tanh(self, *, device: str | None = None) -> Self:
        """The hyperbolic tangent of each element."""

    def to_dtype(self, dtype: DTypeLike, *, device: str | None = None) -> Self:
        """The logical elements of `input` in another dtype."""

    def trace(self, *, device: str | None = None) -> Self:
        """The sum of a matrix's diagonal."""

    def tril(self, diagonal: int = 0, *, device: str | None = None) -> Self:
        """The matrices in the last two dimensions, with zeros above a diagonal."""

    def triu(self, diagonal: int = 0, *, device: str | None = None) -> Self:
        """As `tril`, but with zeros below the diagonal."""

    @classmethod
    def vstack(cls, tensors: Sequence[Operand], *, device: str | None = None) -> Self:
        """`cat` along the first dimension. A vector is a row."""
