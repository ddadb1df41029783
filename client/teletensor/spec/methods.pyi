# Generated from the ops' declarations by `make generate`. Do not edit.
# fmt: off

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, Self, TypeAlias, TypeVar, overload

from numpy.typing import ArrayLike

Operand: TypeAlias = OpMethods | ArrayLike
DTypeLike: TypeAlias = Any
_Result = TypeVar("_Result")

class AdaptiveMaxPool1D(NamedTuple, Generic[_Result]):
    values: _Result
    indices: _Result

class AdaptiveMaxPool2D(NamedTuple, Generic[_Result]):
    values: _Result
    indices: _Result

class AdaptiveMaxPool3D(NamedTuple, Generic[_Result]):
    values: _Result
    indices: _Result

class Aminmax(NamedTuple, Generic[_Result]):
    min: _Result
    max: _Result

class Cummax(NamedTuple, Generic[_Result]):
    values: _Result
    indices: _Result

class Cummin(NamedTuple, Generic[_Result]):
    values: _Result
    indices: _Result

class Kthvalue(NamedTuple, Generic[_Result]):
    values: _Result
    indices: _Result

class Max(NamedTuple, Generic[_Result]):
    values: _Result
    indices: _Result

class MaxPool1D(NamedTuple, Generic[_Result]):
    values: _Result
    indices: _Result

class MaxPool2D(NamedTuple, Generic[_Result]):
    values: _Result
    indices: _Result

class MaxPool3D(NamedTuple, Generic[_Result]):
    values: _Result
    indices: _Result

class Median(NamedTuple, Generic[_Result]):
    values: _Result
    indices: _Result

class Min(NamedTuple, Generic[_Result]):
    values: _Result
    indices: _Result

class Nanmedian(NamedTuple, Generic[_Result]):
    values: _Result
    indices: _Result

class Sort(NamedTuple, Generic[_Result]):
    values: _Result
    indices: _Result

class StdMean(NamedTuple, Generic[_Result]):
    std: _Result
    mean: _Result

class Topk(NamedTuple, Generic[_Result]):
    values: _Result
    indices: _Result

class Unique(NamedTuple, Generic[_Result]):
    values: _Result
    inverse_indices: _Result
    counts: _Result

class UniqueConsecutive(NamedTuple, Generic[_Result]):
    values: _Result
    inverse_indices: _Result
    counts: _Result

class VarMean(NamedTuple, Generic[_Result]):
    var: _Result
    mean: _Result

class OpMethods:
    def _resize_dim(
        self,
        dim: int,
        size: int,
        mode: str = "linear",
        step: float | None = None,
        align_corners: bool = False,
        transposed: bool = False,
        *,
        device: str | None = None,
    ) -> Self:
        """One pass of `interpolate`: any one dimension, resampled to `size`."""

    def _pool_dim(
        self,
        dim: int,
        size: int,
        kernel_size: int,
        stride: int = 1,
        padding: int = 0,
        count_include_pad: bool = True,
        divisor: int | None = None,
        transposed: bool = False,
        *,
        device: str | None = None,
    ) -> Self:
        """One pass of average pooling: the means of the first `size` windows along any one
        dimension."""

    def _real_fft(self, dim: int = -1, *, device: str | None = None) -> Self:
        """The discrete Fourier transform along `dim`, as `view_as_real(torch.fft.rfft(input))`."""

    def abs(self, *, device: str | None = None) -> Self:
        """The magnitude of each element."""

    def acos(self, *, device: str | None = None) -> Self:
        """The inverse of `cos`, from 0 to pi."""

    def acosh(self, *, device: str | None = None) -> Self:
        """The inverse of `cosh` that is not negative."""

    def adaptive_avg_pool1d(
        self,
        output_size: int | Sequence[int | None],
        *,
        device: str | None = None,
    ) -> Self:
        """As `adaptive_avg_pool2d`, over the last dimension."""

    def adaptive_avg_pool2d(
        self,
        output_size: int | Sequence[int | None],
        *,
        device: str | None = None,
    ) -> Self:
        """The means of windows that cover the last two dimensions, so that they get
        `output_size`."""

    def adaptive_avg_pool3d(
        self,
        output_size: int | Sequence[int | None],
        *,
        device: str | None = None,
    ) -> Self:
        """As `adaptive_avg_pool2d`, over the last three dimensions."""

    @overload
    def adaptive_max_pool1d(
        self,
        output_size: int | Sequence[int | None],
        return_indices: bool,
        *,
        device: str | None = None,
    ) -> AdaptiveMaxPool1D[Self]:
        """As `adaptive_max_pool2d`, over the last dimension."""
    @overload
    def adaptive_max_pool1d(
        self,
        output_size: int | Sequence[int | None],
        *,
        device: str | None = None,
    ) -> Self:
        """As `adaptive_max_pool2d`, over the last dimension."""

    @overload
    def adaptive_max_pool2d(
        self,
        output_size: int | Sequence[int | None],
        return_indices: bool,
        *,
        device: str | None = None,
    ) -> AdaptiveMaxPool2D[Self]:
        """As `max_pool2d`, over the windows of `adaptive_avg_pool2d`."""
    @overload
    def adaptive_max_pool2d(
        self,
        output_size: int | Sequence[int | None],
        *,
        device: str | None = None,
    ) -> Self:
        """As `max_pool2d`, over the windows of `adaptive_avg_pool2d`."""

    @overload
    def adaptive_max_pool3d(
        self,
        output_size: int | Sequence[int | None],
        return_indices: bool,
        *,
        device: str | None = None,
    ) -> AdaptiveMaxPool3D[Self]:
        """As `adaptive_max_pool2d`, over the last three dimensions."""
    @overload
    def adaptive_max_pool3d(
        self,
        output_size: int | Sequence[int | None],
        *,
        device: str | None = None,
    ) -> Self:
        """As `adaptive_max_pool2d`, over the last three dimensions."""

    def add(self, other: Operand, alpha: float = 1, *, device: str | None = None) -> Self:
        """`input + alpha * other`."""

    def addcdiv(
        self,
        tensor1: Operand,
        tensor2: Operand,
        value: float = 1,
        *,
        device: str | None = None,
    ) -> Self:
        """`input + value * tensor1 / tensor2`."""

    def addcmul(
        self,
        tensor1: Operand,
        tensor2: Operand,
        value: float = 1,
        *,
        device: str | None = None,
    ) -> Self:
        """`input + value * tensor1 * tensor2`."""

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

    def all(
        self,
        dim: int | Sequence[int] | None = None,
        keepdim: bool = False,
        *,
        device: str | None = None,
    ) -> Self:
        """As `any`, for whether no element is zero."""

    def allclose(
        self,
        other: Operand,
        rtol: float = 1e-05,
        atol: float = 1e-08,
        equal_nan: bool = False,
        *,
        device: str | None = None,
    ) -> Self:
        """Whether `isclose` holds for all elements. A `Tensor`'s method gives a bool."""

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

    def any(
        self,
        dim: int | Sequence[int] | None = None,
        keepdim: bool = False,
        *,
        device: str | None = None,
    ) -> Self:
        """Whether some element over `dim` is not zero. The result is bool, or uint8 for uint8."""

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

    def argwhere(self, size: int | None = None, *, device: str | None = None) -> Self:
        """The same as `nonzero`."""

    def asin(self, *, device: str | None = None) -> Self:
        """The inverse of `sin`, from -pi / 2 to pi / 2."""

    def asinh(self, *, device: str | None = None) -> Self:
        """The inverse of `sinh`."""

    def atan(self, *, device: str | None = None) -> Self:
        """The inverse of `tan`, from -pi / 2 to pi / 2."""

    def atan2(self, other: Operand, *, device: str | None = None) -> Self:
        """The angle of the point whose y is `input` and whose x is `other`, from -pi to pi."""

    def atanh(self, *, device: str | None = None) -> Self:
        """The inverse of `tanh`."""

    def avg_pool1d(
        self,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] | None = None,
        padding: int | Sequence[int] = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        *,
        device: str | None = None,
    ) -> Self:
        """As `avg_pool2d`, over the last dimension."""

    def avg_pool2d(
        self,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] | None = None,
        padding: int | Sequence[int] = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """The mean of each window of `[batch, channels, height, width]`, or of that without
        `batch`."""

    def avg_pool3d(
        self,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] | None = None,
        padding: int | Sequence[int] = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """As `avg_pool2d`, over the last three dimensions."""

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

    def bincount(
        self,
        weights: Operand | None = None,
        minlength: int = 0,
        size: int | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """How often each integer from 0 occurs in the vector `input`, or the sum of its
        `weights`."""

    def bitwise_and(self, other: Operand, *, device: str | None = None) -> Self:
        """`input & other`."""

    def bitwise_left_shift(self, other: Operand, *, device: str | None = None) -> Self:
        """`input << other`. A negative `other` shifts all the bits out."""

    def bitwise_not(self, *, device: str | None = None) -> Self:
        """`~input`: every bit of an integer inverted, or a bool's opposite."""

    def bitwise_or(self, other: Operand, *, device: str | None = None) -> Self:
        """`input | other`."""

    def bitwise_right_shift(self, other: Operand, *, device: str | None = None) -> Self:
        """`input >> other`. The sign stays. A negative `other` shifts all bits out."""

    def bitwise_xor(self, other: Operand, *, device: str | None = None) -> Self:
        """`input ^ other`."""

    def bmm(self, mat2: Operand, *, device: str | None = None) -> Self:
        """`matmul` of two batches of as many matrices."""

    def bucketize(
        self,
        boundaries: Operand,
        out_int32: bool = False,
        right: bool = False,
        *,
        device: str | None = None,
    ) -> Self:
        """The bucket of each element among sorted `boundaries`, as `searchsorted` finds it."""

    @classmethod
    def cat(cls, tensors: Sequence[Operand], dim: int = 0, *, device: str | None = None) -> Self:
        """The tensors, end to end along `dim`. Other sizes match; dtypes promote."""

    def cdist(
        self,
        x2: Operand,
        p: float = 2.0,
        compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
        *,
        device: str | None = None,
    ) -> Self:
        """The `p`-norm distance from each row of `x1` to each row of `x2`. Batches broadcast."""

    def ceil(self, *, device: str | None = None) -> Self:
        """Each element rounded up to a whole number."""

    def celu(self, alpha: float = 1.0, inplace: bool = False, *, device: str | None = None) -> Self:
        """`input` above zero, else `alpha * (exp(input / alpha) - 1)`."""

    def channel_shuffle(self, groups: int, *, device: str | None = None) -> Self:
        """`[batch, channels, ...]`, with the first channel of each group first, and so on."""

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

    def clamp_max(self, max: Operand, *, device: str | None = None) -> Self:
        """As `minimum`, but where the two are equal, the whole gradient goes to `input`."""

    def clamp_min(self, min: Operand, *, device: str | None = None) -> Self:
        """As `maximum`, but where the two are equal, the whole gradient goes to `input`."""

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

    def conv2d(
        self,
        weight: Operand,
        bias: Operand | None = None,
        stride: int | Sequence[int] = 1,
        padding: int | str | Sequence[int] = 0,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
        *,
        device: str | None = None,
    ) -> Self:
        """Cross-correlate images with `weight`."""

    def conv2d_weight(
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
        """The gradient for a `conv2d` weight of `weight_size`, from that of the result."""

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

    def conv_transpose2d(
        self,
        weight: Operand,
        bias: Operand | None = None,
        stride: int | Sequence[int] = 1,
        padding: int | str | Sequence[int] = 0,
        output_padding: int | Sequence[int] = 0,
        groups: int = 1,
        dilation: int | Sequence[int] = 1,
        *,
        device: str | None = None,
    ) -> Self:
        """The transpose of `conv2d`, which is the gradient for its input."""

    def copy(self, *, device: str | None = None) -> Self:
        """The logical elements of `input`, row-major, bit for bit."""

    def copy_(self, src: Operand, *, device: str | None = None) -> Self:
        """Write `src` through the layout of `input`, leaving the rest of its buffer alone."""

    def copysign(self, other: Operand, *, device: str | None = None) -> Self:
        """The magnitude of `input`, with the sign of `other`."""

    def cos(self, *, device: str | None = None) -> Self:
        """The cosine of each element, in radians."""

    def cosh(self, *, device: str | None = None) -> Self:
        """The hyperbolic cosine of each element."""

    def cosine_similarity(
        self,
        x2: Operand,
        dim: int = 1,
        eps: float = 1e-08,
        *,
        device: str | None = None,
    ) -> Self:
        """The cosine of the angle between vectors along `dim`. A norm counts as at least `eps`."""

    def count_nonzero(
        self,
        dim: int | Sequence[int] | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """How many elements over `dim` are not zero."""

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

    def cummax(self, dim: int, *, device: str | None = None) -> Cummax[Self]:
        """For each element, the greatest of it and all before it along `dim`, and that one's
        index."""

    def cummin(self, dim: int, *, device: str | None = None) -> Cummin[Self]:
        """As `cummax`, for the least element."""

    def cumprod(
        self,
        dim: int,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """As `cumsum`, for the product."""

    def cumsum(
        self,
        dim: int,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """For each element, the sum of it and all before it along `dim`. Dtypes are as for
        `sum`."""

    def deg2rad(self, *, device: str | None = None) -> Self:
        """Degrees as radians."""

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

    def diff(
        self,
        n: int = 1,
        dim: int = -1,
        prepend: Operand | None = None,
        append: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """Each element less the one before it along `dim`, taken `n` times. Bools give `!=`."""

    def dist(self, other: Operand, p: float = 2, *, device: str | None = None) -> Self:
        """The `norm` of `input - other`."""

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
        equation: str,
        operands: Sequence[Operand],
        *,
        device: str | None = None,
    ) -> Self:
        """The sum of products that the subscripts describe, as in `"bij,bjk->bik"`."""

    def elu(self, alpha: float = 1.0, inplace: bool = False, *, device: str | None = None) -> Self:
        """`input` above zero, else `alpha * (exp(input) - 1)`."""

    def embedding(
        self,
        table: Operand,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        *,
        device: str | None = None,
    ) -> Self:
        """Look up one row of `table` for each id, giving `ids.shape + [hidden]`."""

    def eq(self, other: Operand, *, device: str | None = None) -> Self:
        """Whether `input` equals `other`."""

    def equal(self, other: Operand, *, device: str | None = None) -> Self:
        """Whether both have the same shape and equal elements. A `Tensor`'s method gives a bool."""

    def erf(self, *, device: str | None = None) -> Self:
        """The error function of each element."""

    def erfc(self, *, device: str | None = None) -> Self:
        """`1 - erf(input)`, which keeps its accuracy far above zero."""

    def erfinv(self, *, device: str | None = None) -> Self:
        """The inverse of `erf`."""

    def exp(self, *, device: str | None = None) -> Self:
        """e to the power of each element."""

    def exp2(self, *, device: str | None = None) -> Self:
        """2 to the power of each element."""

    def expm1(self, *, device: str | None = None) -> Self:
        """`exp(input) - 1`, which keeps its accuracy near zero."""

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

    def float_power(self, exponent: Operand, *, device: str | None = None) -> Self:
        """`pow` in float64, whatever the operands' dtypes."""

    def floor(self, *, device: str | None = None) -> Self:
        """Each element rounded down to a whole number."""

    def floor_divide(self, other: Operand, *, device: str | None = None) -> Self:
        """`div` with `rounding_mode="floor"`."""

    def fmax(self, other: Operand, *, device: str | None = None) -> Self:
        """The greater of `input` and `other`. NaN in just one of them is passed over."""

    def fmin(self, other: Operand, *, device: str | None = None) -> Self:
        """The lesser of `input` and `other`. NaN in just one of them is passed over."""

    def fmod(self, other: Operand, *, device: str | None = None) -> Self:
        """What division toward zero leaves, with the sign of `input`."""

    def frac(self, *, device: str | None = None) -> Self:
        """`input - trunc(input)`."""

    def gather(self, dim: int, index: Operand, *, device: str | None = None) -> Self:
        """For each element of `index`, that of `input` at the same place but along `dim`."""

    def ge(self, other: Operand, *, device: str | None = None) -> Self:
        """Whether `input` is at least `other`."""

    def gelu(self, approximate: str = "none", *, device: str | None = None) -> Self:
        """`input` times the normal distribution's CDF, or with `"tanh"` its usual approximation."""

    def glu(self, dim: int = -1, *, device: str | None = None) -> Self:
        """The first half of `input` along `dim`, times the sigmoid of the second half."""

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

    def hardshrink(self, lambd: float = 0.5, *, device: str | None = None) -> Self:
        """Zero in place of each element whose magnitude is at most `lambd`."""

    def hardsigmoid(self, inplace: bool = False, *, device: str | None = None) -> Self:
        """`relu6(input + 3) / 6`."""

    def hardswish(self, inplace: bool = False, *, device: str | None = None) -> Self:
        """`input * hardsigmoid(input)`."""

    def hardtanh(
        self,
        min_val: float = -1,
        max_val: float = 1,
        inplace: bool = False,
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

    def heaviside(self, values: Operand, *, device: str | None = None) -> Self:
        """1 where `input` is positive, `values` where it is zero, and 0 elsewhere."""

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

    def hypot(self, other: Operand, *, device: str | None = None) -> Self:
        """`sqrt(input ** 2 + other ** 2)`, without overflow on the way."""

    def im2col(
        self,
        kernel_size: int | Sequence[int],
        dilation: int | Sequence[int] = 1,
        padding: int | Sequence[int] = 0,
        stride: int | Sequence[int] = 1,
        *,
        device: str | None = None,
    ) -> Self:
        """What each window of a `conv2d` would read, as `[batch, channels * taps, windows]`."""

    def index(
        self,
        indices: Sequence[Operand],
        dims: int | Sequence[int] | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """`input[indices]`, for integer tensors that broadcast. A negative index counts from the
        end."""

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

    def index_fill(
        self,
        dim: int,
        index: Operand,
        value: Operand,
        *,
        device: str | None = None,
    ) -> Self:
        """`input`, with `value` in its slices along `dim` at `index`, which may count from the
        end."""

    def index_put(
        self,
        indices: Sequence[Operand],
        values: Operand,
        accumulate: bool = False,
        dims: int | Sequence[int] | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """`input`, with `values` written or added to the elements that the op `index` would
        read."""

    def index_put_(
        self,
        indices: Sequence[Operand],
        values: Operand,
        accumulate: bool = False,
        dims: int | Sequence[int] | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """`index_put`, written through the layout of `input`."""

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

    def interpolate(
        self,
        size: int | Sequence[int] | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
        antialias: bool = False,
        *,
        device: str | None = None,
    ) -> Self:
        """Resize the one to three dimensions after `[batch, channels]`, to `size` or by
        `scale_factor`."""

    def isclose(
        self,
        other: Operand,
        rtol: float = 1e-05,
        atol: float = 1e-08,
        equal_nan: bool = False,
        *,
        device: str | None = None,
    ) -> Self:
        """Whether `abs(input - other) <= atol + rtol * abs(other)`."""

    def isfinite(self, *, device: str | None = None) -> Self:
        """Whether each element is neither infinite nor NaN."""

    def isin(
        self,
        test_elements: Operand,
        assume_unique: bool = False,
        invert: bool = False,
        *,
        device: str | None = None,
    ) -> Self:
        """Whether each of `elements` is among `test_elements`, or with `invert`, whether it is
        not."""

    def isinf(self, *, device: str | None = None) -> Self:
        """Whether each element is infinite."""

    def isnan(self, *, device: str | None = None) -> Self:
        """Whether each element is NaN."""

    def isneginf(self, *, device: str | None = None) -> Self:
        """Whether each element is minus infinity."""

    def isposinf(self, *, device: str | None = None) -> Self:
        """Whether each element is plus infinity."""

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

    def kthvalue(
        self,
        k: int,
        dim: int = -1,
        keepdim: bool = False,
        *,
        device: str | None = None,
    ) -> Kthvalue[Self]:
        """The element that `sort` puts in place `k` along `dim`, counted from 1, and its index."""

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

    def leaky_relu(
        self,
        negative_slope: float = 0.01,
        inplace: bool = False,
        *,
        device: str | None = None,
    ) -> Self:
        """`input` above zero, else `negative_slope * input`."""

    def lerp(self, end: Operand, weight: Operand, *, device: str | None = None) -> Self:
        """`input + weight * (end - input)`. A weight of 1 gives exactly `end`."""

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

    def log10(self, *, device: str | None = None) -> Self:
        """The logarithm of each element, to base 10."""

    def log1p(self, *, device: str | None = None) -> Self:
        """`log(1 + input)`, which keeps its accuracy near zero."""

    def log2(self, *, device: str | None = None) -> Self:
        """The logarithm of each element, to base 2."""

    def log_softmax(
        self,
        dim: int,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """The logarithm of `softmax`, without its underflow."""

    def logaddexp(self, other: Operand, *, device: str | None = None) -> Self:
        """`log(exp(input) + exp(other))`, without overflow."""

    def logaddexp2(self, other: Operand, *, device: str | None = None) -> Self:
        """`log2(exp2(input) + exp2(other))`, without overflow."""

    def logcumsumexp(self, dim: int, *, device: str | None = None) -> Self:
        """`log(cumsum(exp(input)))` along `dim`, without its overflow."""

    def logical_and(self, other: Operand, *, device: str | None = None) -> Self:
        """Whether neither `input` nor `other` is zero."""

    def logical_not(self, *, device: str | None = None) -> Self:
        """Whether each element is zero."""

    def logical_or(self, other: Operand, *, device: str | None = None) -> Self:
        """Whether `input` or `other` is not zero."""

    def logical_xor(self, other: Operand, *, device: str | None = None) -> Self:
        """Whether just one of `input` and `other` is zero."""

    def logit(self, eps: float | None = None, *, device: str | None = None) -> Self:
        """`log(input / (1 - input))`. With `eps`, `input` is first limited to `[eps, 1 - eps]`."""

    def logsigmoid(self, *, device: str | None = None) -> Self:
        """`log(sigmoid(input))`, without overflow."""

    def logsumexp(
        self,
        dim: int | Sequence[int],
        keepdim: bool = False,
        *,
        device: str | None = None,
    ) -> Self:
        """`log(sum(exp(input)))` over `dim`, without its overflow. Integers give float32."""

    def lt(self, other: Operand, *, device: str | None = None) -> Self:
        """Whether `input` is less than `other`."""

    def masked_fill(self, mask: Operand, value: Operand, *, device: str | None = None) -> Self:
        """`input`, with `value` wherever the bool `mask` is true. The two broadcast."""

    def masked_scatter(self, mask: Operand, source: Operand, *, device: str | None = None) -> Self:
        """`input`, with the elements of `source` in turn wherever the bool `mask` is true."""

    def masked_select(
        self,
        mask: Operand,
        size: int | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """A vector of the elements of `input` where the bool `mask` is true. The two broadcast."""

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

    @overload
    def max_pool1d(
        self,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] | None = None,
        padding: int | Sequence[int] = 0,
        dilation: int | Sequence[int] = 1,
        ceil_mode: bool = False,
        *,
        return_indices: bool,
        device: str | None = None,
    ) -> MaxPool1D[Self]:
        """As `max_pool2d`, over the last dimension."""
    @overload
    def max_pool1d(
        self,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] | None = None,
        padding: int | Sequence[int] = 0,
        dilation: int | Sequence[int] = 1,
        ceil_mode: bool = False,
        *,
        device: str | None = None,
    ) -> Self:
        """As `max_pool2d`, over the last dimension."""

    @overload
    def max_pool2d(
        self,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] | None = None,
        padding: int | Sequence[int] = 0,
        dilation: int | Sequence[int] = 1,
        ceil_mode: bool = False,
        *,
        return_indices: bool,
        device: str | None = None,
    ) -> MaxPool2D[Self]:
        """The maximum of each window of `[batch, channels, height, width]`, or of that without
        `batch`."""
    @overload
    def max_pool2d(
        self,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] | None = None,
        padding: int | Sequence[int] = 0,
        dilation: int | Sequence[int] = 1,
        ceil_mode: bool = False,
        *,
        device: str | None = None,
    ) -> Self:
        """The maximum of each window of `[batch, channels, height, width]`, or of that without
        `batch`."""

    @overload
    def max_pool3d(
        self,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] | None = None,
        padding: int | Sequence[int] = 0,
        dilation: int | Sequence[int] = 1,
        ceil_mode: bool = False,
        *,
        return_indices: bool,
        device: str | None = None,
    ) -> MaxPool3D[Self]:
        """As `max_pool2d`, over the last three dimensions."""
    @overload
    def max_pool3d(
        self,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] | None = None,
        padding: int | Sequence[int] = 0,
        dilation: int | Sequence[int] = 1,
        ceil_mode: bool = False,
        *,
        device: str | None = None,
    ) -> Self:
        """As `max_pool2d`, over the last three dimensions."""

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
    def median(self, dim: int, keepdim: bool = False, *, device: str | None = None) -> Median[Self]:
        """The middle element, or the lesser of two; with `dim`, those along it and their
        indices."""
    @overload
    def median(self, *, keepdim: bool = False, device: str | None = None) -> Self:
        """The middle element, or the lesser of two; with `dim`, those along it and their
        indices."""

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

    def mish(self, inplace: bool = False, *, device: str | None = None) -> Self:
        """`input * tanh(softplus(input))`."""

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

    def nan_to_num(
        self,
        nan: float = 0.0,
        posinf: float | None = None,
        neginf: float | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """Replace NaN and the infinities; those by default with the dtype's greatest and least."""

    def nanmean(
        self,
        dim: int | Sequence[int] | None = None,
        keepdim: bool = False,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """As `mean`, of the elements that are not NaN."""

    @overload
    def nanmedian(
        self,
        dim: int,
        keepdim: bool = False,
        *,
        device: str | None = None,
    ) -> Nanmedian[Self]:
        """As `median`, of the elements that are not NaN."""
    @overload
    def nanmedian(self, *, keepdim: bool = False, device: str | None = None) -> Self:
        """As `median`, of the elements that are not NaN."""

    def nanquantile(
        self,
        q: Operand,
        dim: int | None = None,
        keepdim: bool = False,
        interpolation: str = "linear",
        *,
        device: str | None = None,
    ) -> Self:
        """As `quantile`, of the elements that are not NaN."""

    def nansum(
        self,
        dim: int | Sequence[int] | None = None,
        keepdim: bool = False,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """As `sum`, with zero for each NaN."""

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

    def nonzero(self, size: int | None = None, *, device: str | None = None) -> Self:
        """A row of coordinates for each element that is not zero, in row-major order."""

    def nonzero_static(self, size: int, fill_value: int = -1, *, device: str | None = None) -> Self:
        """The first `size` rows of `nonzero`, with rows of `fill_value` for any that are
        missing."""

    def norm(
        self,
        p: float | str = "fro",
        dim: int | Sequence[int] | None = None,
        keepdim: bool = False,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """`sum(abs(input) ** p) ** (1 / p)` over `dim`, after a cast to `dtype`."""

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

    def normalize(
        self,
        p: float = 2.0,
        dim: int | Sequence[int] = 1,
        eps: float = 1e-12,
        *,
        device: str | None = None,
    ) -> Self:
        """`input` over its `p`-norm along `dim`, or over `eps` where that is more."""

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

    def pairwise_distance(
        self,
        x2: Operand,
        p: float = 2.0,
        eps: float = 1e-06,
        keepdim: bool = False,
        *,
        device: str | None = None,
    ) -> Self:
        """The `p`-norm of `x1 - x2 + eps` along the last dimension."""

    def pixel_shuffle(self, upscale_factor: int, *, device: str | None = None) -> Self:
        """`[..., c * r * r, h, w]` as `[..., c, h * r, w * r]`: r * r channels fill each square."""

    def pixel_unshuffle(self, downscale_factor: int, *, device: str | None = None) -> Self:
        """The inverse of `pixel_shuffle`."""

    def positive(self, *, device: str | None = None) -> Self:
        """Each element as it is."""

    def pow(self, exponent: Operand, *, device: str | None = None) -> Self:
        """`input` to the power of `exponent`."""

    def prelu(self, weight: Operand, *, device: str | None = None) -> Self:
        """`leaky_relu` whose slope is `weight`: one for all, or one for each channel of dimension
        1."""

    def prod(
        self,
        dim: int | None = None,
        keepdim: bool = False,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """The product over one dimension, or by default over all. Dtypes are as for `sum`."""

    def put(
        self,
        index: Operand,
        source: Operand,
        accumulate: bool = False,
        *,
        device: str | None = None,
    ) -> Self:
        """`input`, with the elements of `source` written or added to those that `take` would
        read."""

    def quantile(
        self,
        q: Operand,
        dim: int | None = None,
        keepdim: bool = False,
        interpolation: str = "linear",
        *,
        device: str | None = None,
    ) -> Self:
        """The value that a share `q` of the elements along `dim` lie below. Any NaN gives NaN."""

    def rad2deg(self, *, device: str | None = None) -> Self:
        """Radians as degrees."""

    def reciprocal(self, *, device: str | None = None) -> Self:
        """One over each element."""

    def relu(self, inplace: bool = False, *, device: str | None = None) -> Self:
        """Zero in place of each negative element."""

    def relu6(self, inplace: bool = False, *, device: str | None = None) -> Self:
        """Each element limited to `[0, 6]`."""

    def remainder(self, other: Operand, *, device: str | None = None) -> Self:
        """What floor division leaves, with the sign of `other`."""

    def repeat_interleave(
        self,
        repeats: Operand | None = None,
        dim: int | None = None,
        output_size: int | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """Each slice of `input` along `dim`, `repeats` times in a row. No `dim` flattens it
        first."""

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

    def round(self, decimals: int = 0, *, device: str | None = None) -> Self:
        """Each element rounded to `decimals` places, with ties going to the even digit."""

    def rsqrt(self, *, device: str | None = None) -> Self:
        """One over the square root of each element."""

    def rsub(self, other: Operand, alpha: float = 1, *, device: str | None = None) -> Self:
        """`other - alpha * input`."""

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

    def searchsorted(
        self,
        input: Operand,
        out_int32: bool = False,
        right: bool = False,
        side: str | None = None,
        sorter: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """For each element of `input`, how many in the last dimension of `sorted_sequence` are
        less."""

    def selu(self, inplace: bool = False, *, device: str | None = None) -> Self:
        """About `1.0507 * elu(input, 1.6733)`, which keeps a mean of 0 and a variance of 1."""

    def sigmoid(self, *, device: str | None = None) -> Self:
        """`1 / (1 + exp(-input))`."""

    def sign(self, *, device: str | None = None) -> Self:
        """1 for a positive element, -1 for a negative one, and 0 for zero or NaN."""

    def signbit(self, *, device: str | None = None) -> Self:
        """Whether each element has a minus sign, as -0.0 does."""

    def silu(self, inplace: bool = False, *, device: str | None = None) -> Self:
        """`input * sigmoid(input)`."""

    def sin(self, *, device: str | None = None) -> Self:
        """The sine of each element, in radians."""

    def sinc(self, *, device: str | None = None) -> Self:
        """`sin(pi * input) / (pi * input)`, and 1 at zero."""

    def sinh(self, *, device: str | None = None) -> Self:
        """The hyperbolic sine of each element."""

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

    def softmin(
        self,
        dim: int,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """`softmax` of `-input`."""

    def softplus(
        self,
        beta: float = 1.0,
        threshold: float = 20.0,
        *,
        device: str | None = None,
    ) -> Self:
        """`log(1 + exp(beta * input)) / beta`, or `input` where `beta * input` is above
        `threshold`."""

    def softshrink(self, lambd: float = 0.5, *, device: str | None = None) -> Self:
        """Each element moved toward zero by `lambd`, but not past it."""

    def softsign(self, *, device: str | None = None) -> Self:
        """`input / (1 + abs(input))`."""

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

    def square(self, *, device: str | None = None) -> Self:
        """Each element times itself."""

    @classmethod
    def stack(cls, tensors: Sequence[Operand], dim: int = 0, *, device: str | None = None) -> Self:
        """Tensors of one shape, side by side along a new dimension `dim`. Dtypes promote."""

    def std(
        self,
        dim: int | Sequence[int] | None = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        correction: float | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """The square root of `var`."""

    def std_mean(
        self,
        dim: int | Sequence[int] | None = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        correction: float | None = None,
        *,
        device: str | None = None,
    ) -> StdMean[Self]:
        """`std` and `mean`."""

    def stft(
        self,
        n_fft: int,
        hop_length: int | None = None,
        win_length: int | None = None,
        window: Operand | None = None,
        center: bool = True,
        pad_mode: str = "reflect",
        normalized: bool = False,
        onesided: bool | None = None,
        return_complex: bool | None = None,
        align_to_window: bool | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """The short-time Fourier transform of `[L]` or `[N, L]`, as `[..., frequencies, frames,
        2]`."""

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

    def take(self, index: Operand, *, device: str | None = None) -> Self:
        """The elements of the flattened `input` at `index`, which may count from the end."""

    def take_along_dim(
        self,
        indices: Operand,
        dim: int | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """As `gather`, but the other dimensions broadcast, and an index may count from the end."""

    def tan(self, *, device: str | None = None) -> Self:
        """The tangent of each element, in radians."""

    def tanh(self, *, device: str | None = None) -> Self:
        """The hyperbolic tangent of each element."""

    def tanhshrink(self, *, device: str | None = None) -> Self:
        """`input - tanh(input)`."""

    def threshold(
        self,
        threshold: float,
        value: float,
        inplace: bool = False,
        *,
        device: str | None = None,
    ) -> Self:
        """`value` in place of each element that is at most `threshold`."""

    def to_dtype(self, dtype: DTypeLike, *, device: str | None = None) -> Self:
        """The logical elements of `input` in another dtype."""

    def topk(
        self,
        k: int,
        dim: int = -1,
        largest: bool = True,
        sorted: bool = True,
        *,
        device: str | None = None,
    ) -> Topk[Self]:
        """The `k` largest elements along `dim`, or else the smallest, and their indices."""

    def trace(self, *, device: str | None = None) -> Self:
        """The sum of a matrix's diagonal."""

    def tril(self, diagonal: int = 0, *, device: str | None = None) -> Self:
        """The matrices in the last two dimensions, with zeros above a diagonal."""

    def triu(self, diagonal: int = 0, *, device: str | None = None) -> Self:
        """As `tril`, but with zeros below the diagonal."""

    def trunc(self, *, device: str | None = None) -> Self:
        """Each element rounded toward zero."""

    def unique(
        self,
        sorted: bool = True,
        return_inverse: bool = False,
        return_counts: bool = False,
        dim: int | None = None,
        size: int | None = None,
        *,
        device: str | None = None,
    ) -> Any:
        """The distinct elements, or slices along `dim`, in ascending order. Each NaN is
        distinct."""

    def unique_consecutive(
        self,
        return_inverse: bool = False,
        return_counts: bool = False,
        dim: int | None = None,
        size: int | None = None,
        *,
        device: str | None = None,
    ) -> Any:
        """As `unique`, but nothing is sorted, so only equal neighbours become one."""

    def var(
        self,
        dim: int | Sequence[int] | None = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        correction: float | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """The variance over `dim`: the squared distances from the mean, over `count -
        correction`."""

    def var_mean(
        self,
        dim: int | Sequence[int] | None = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        correction: float | None = None,
        *,
        device: str | None = None,
    ) -> VarMean[Self]:
        """`var` and `mean`."""

    @classmethod
    def vstack(cls, tensors: Sequence[Operand], *, device: str | None = None) -> Self:
        """`cat` along the first dimension. A vector is a row."""

    def xlogy(self, other: Operand, *, device: str | None = None) -> Self:
        """`input * log(other)`, or 0 where `input` is 0 and `other` is not NaN."""

    arcsin = asin
    arccos = acos
    arctan = atan
    arctan2 = atan2
    arcsinh = asinh
    arccosh = acosh
    arctanh = atanh
    absolute = abs
    clip = clamp
    divide = div
    fix = trunc
    greater = gt
    greater_equal = ge
    less = lt
    less_equal = le
    multiply = mul
    negative = neg
    not_equal = ne
    sgn = sign
    subtract = sub
    true_divide = div
    clip_ = clamp_

class InPlaceMethods:
    def abs_(self, *, device: str | None = None) -> Self:
        """`abs`, written through this tensor's layout."""

    def acos_(self, *, device: str | None = None) -> Self:
        """`acos`, written through this tensor's layout."""

    def acosh_(self, *, device: str | None = None) -> Self:
        """`acosh`, written through this tensor's layout."""

    def add_(self, other: Operand, alpha: float = 1, *, device: str | None = None) -> Self:
        """`add`, written through this tensor's layout."""

    def addcdiv_(
        self,
        tensor1: Operand,
        tensor2: Operand,
        value: float = 1,
        *,
        device: str | None = None,
    ) -> Self:
        """`addcdiv`, written through this tensor's layout."""

    def addcmul_(
        self,
        tensor1: Operand,
        tensor2: Operand,
        value: float = 1,
        *,
        device: str | None = None,
    ) -> Self:
        """`addcmul`, written through this tensor's layout."""

    def asin_(self, *, device: str | None = None) -> Self:
        """`asin`, written through this tensor's layout."""

    def asinh_(self, *, device: str | None = None) -> Self:
        """`asinh`, written through this tensor's layout."""

    def atan2_(self, other: Operand, *, device: str | None = None) -> Self:
        """`atan2`, written through this tensor's layout."""

    def atan_(self, *, device: str | None = None) -> Self:
        """`atan`, written through this tensor's layout."""

    def atanh_(self, *, device: str | None = None) -> Self:
        """`atanh`, written through this tensor's layout."""

    def bitwise_and_(self, other: Operand, *, device: str | None = None) -> Self:
        """`bitwise_and`, written through this tensor's layout."""

    def bitwise_left_shift_(self, other: Operand, *, device: str | None = None) -> Self:
        """`bitwise_left_shift`, written through this tensor's layout."""

    def bitwise_not_(self, *, device: str | None = None) -> Self:
        """`bitwise_not`, written through this tensor's layout."""

    def bitwise_or_(self, other: Operand, *, device: str | None = None) -> Self:
        """`bitwise_or`, written through this tensor's layout."""

    def bitwise_right_shift_(self, other: Operand, *, device: str | None = None) -> Self:
        """`bitwise_right_shift`, written through this tensor's layout."""

    def bitwise_xor_(self, other: Operand, *, device: str | None = None) -> Self:
        """`bitwise_xor`, written through this tensor's layout."""

    def ceil_(self, *, device: str | None = None) -> Self:
        """`ceil`, written through this tensor's layout."""

    def celu_(self, alpha: float = 1.0, *, device: str | None = None) -> Self:
        """`celu`, written through this tensor's layout."""

    def clamp_max_(self, max: Operand, *, device: str | None = None) -> Self:
        """`clamp_max`, written through this tensor's layout."""

    def clamp_min_(self, min: Operand, *, device: str | None = None) -> Self:
        """`clamp_min`, written through this tensor's layout."""

    def copysign_(self, other: Operand, *, device: str | None = None) -> Self:
        """`copysign`, written through this tensor's layout."""

    def cos_(self, *, device: str | None = None) -> Self:
        """`cos`, written through this tensor's layout."""

    def cosh_(self, *, device: str | None = None) -> Self:
        """`cosh`, written through this tensor's layout."""

    def deg2rad_(self, *, device: str | None = None) -> Self:
        """`deg2rad`, written through this tensor's layout."""

    def div_(
        self,
        other: Operand,
        rounding_mode: str | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """`div`, written through this tensor's layout."""

    def elu_(self, alpha: float = 1.0, *, device: str | None = None) -> Self:
        """`elu`, written through this tensor's layout."""

    def eq_(self, other: Operand, *, device: str | None = None) -> Self:
        """`eq`, written through this tensor's layout."""

    def erf_(self, *, device: str | None = None) -> Self:
        """`erf`, written through this tensor's layout."""

    def erfc_(self, *, device: str | None = None) -> Self:
        """`erfc`, written through this tensor's layout."""

    def erfinv_(self, *, device: str | None = None) -> Self:
        """`erfinv`, written through this tensor's layout."""

    def exp2_(self, *, device: str | None = None) -> Self:
        """`exp2`, written through this tensor's layout."""

    def exp_(self, *, device: str | None = None) -> Self:
        """`exp`, written through this tensor's layout."""

    def expm1_(self, *, device: str | None = None) -> Self:
        """`expm1`, written through this tensor's layout."""

    def float_power_(self, exponent: Operand, *, device: str | None = None) -> Self:
        """`float_power`, written through this tensor's layout."""

    def floor_(self, *, device: str | None = None) -> Self:
        """`floor`, written through this tensor's layout."""

    def floor_divide_(self, other: Operand, *, device: str | None = None) -> Self:
        """`floor_divide`, written through this tensor's layout."""

    def fmod_(self, other: Operand, *, device: str | None = None) -> Self:
        """`fmod`, written through this tensor's layout."""

    def frac_(self, *, device: str | None = None) -> Self:
        """`frac`, written through this tensor's layout."""

    def ge_(self, other: Operand, *, device: str | None = None) -> Self:
        """`ge`, written through this tensor's layout."""

    def gelu_(self, approximate: str = "none", *, device: str | None = None) -> Self:
        """`gelu`, written through this tensor's layout."""

    def gt_(self, other: Operand, *, device: str | None = None) -> Self:
        """`gt`, written through this tensor's layout."""

    def hardsigmoid_(self, *, device: str | None = None) -> Self:
        """`hardsigmoid`, written through this tensor's layout."""

    def hardswish_(self, *, device: str | None = None) -> Self:
        """`hardswish`, written through this tensor's layout."""

    def heaviside_(self, values: Operand, *, device: str | None = None) -> Self:
        """`heaviside`, written through this tensor's layout."""

    def hypot_(self, other: Operand, *, device: str | None = None) -> Self:
        """`hypot`, written through this tensor's layout."""

    def le_(self, other: Operand, *, device: str | None = None) -> Self:
        """`le`, written through this tensor's layout."""

    def leaky_relu_(self, negative_slope: float = 0.01, *, device: str | None = None) -> Self:
        """`leaky_relu`, written through this tensor's layout."""

    def lerp_(self, end: Operand, weight: Operand, *, device: str | None = None) -> Self:
        """`lerp`, written through this tensor's layout."""

    def log10_(self, *, device: str | None = None) -> Self:
        """`log10`, written through this tensor's layout."""

    def log1p_(self, *, device: str | None = None) -> Self:
        """`log1p`, written through this tensor's layout."""

    def log2_(self, *, device: str | None = None) -> Self:
        """`log2`, written through this tensor's layout."""

    def log_(self, *, device: str | None = None) -> Self:
        """`log`, written through this tensor's layout."""

    def logical_and_(self, other: Operand, *, device: str | None = None) -> Self:
        """`logical_and`, written through this tensor's layout."""

    def logical_not_(self, *, device: str | None = None) -> Self:
        """`logical_not`, written through this tensor's layout."""

    def logical_or_(self, other: Operand, *, device: str | None = None) -> Self:
        """`logical_or`, written through this tensor's layout."""

    def logical_xor_(self, other: Operand, *, device: str | None = None) -> Self:
        """`logical_xor`, written through this tensor's layout."""

    def logit_(self, eps: float | None = None, *, device: str | None = None) -> Self:
        """`logit`, written through this tensor's layout."""

    def lt_(self, other: Operand, *, device: str | None = None) -> Self:
        """`lt`, written through this tensor's layout."""

    def mish_(self, *, device: str | None = None) -> Self:
        """`mish`, written through this tensor's layout."""

    def mul_(self, other: Operand, *, device: str | None = None) -> Self:
        """`mul`, written through this tensor's layout."""

    def nan_to_num_(
        self,
        nan: float = 0.0,
        posinf: float | None = None,
        neginf: float | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """`nan_to_num`, written through this tensor's layout."""

    def ne_(self, other: Operand, *, device: str | None = None) -> Self:
        """`ne`, written through this tensor's layout."""

    def neg_(self, *, device: str | None = None) -> Self:
        """`neg`, written through this tensor's layout."""

    def pow_(self, exponent: Operand, *, device: str | None = None) -> Self:
        """`pow`, written through this tensor's layout."""

    def rad2deg_(self, *, device: str | None = None) -> Self:
        """`rad2deg`, written through this tensor's layout."""

    def reciprocal_(self, *, device: str | None = None) -> Self:
        """`reciprocal`, written through this tensor's layout."""

    def relu6_(self, *, device: str | None = None) -> Self:
        """`relu6`, written through this tensor's layout."""

    def relu_(self, *, device: str | None = None) -> Self:
        """`relu`, written through this tensor's layout."""

    def remainder_(self, other: Operand, *, device: str | None = None) -> Self:
        """`remainder`, written through this tensor's layout."""

    def round_(self, decimals: int = 0, *, device: str | None = None) -> Self:
        """`round`, written through this tensor's layout."""

    def rsqrt_(self, *, device: str | None = None) -> Self:
        """`rsqrt`, written through this tensor's layout."""

    def selu_(self, *, device: str | None = None) -> Self:
        """`selu`, written through this tensor's layout."""

    def sigmoid_(self, *, device: str | None = None) -> Self:
        """`sigmoid`, written through this tensor's layout."""

    def sign_(self, *, device: str | None = None) -> Self:
        """`sign`, written through this tensor's layout."""

    def silu_(self, *, device: str | None = None) -> Self:
        """`silu`, written through this tensor's layout."""

    def sin_(self, *, device: str | None = None) -> Self:
        """`sin`, written through this tensor's layout."""

    def sinc_(self, *, device: str | None = None) -> Self:
        """`sinc`, written through this tensor's layout."""

    def sinh_(self, *, device: str | None = None) -> Self:
        """`sinh`, written through this tensor's layout."""

    def sqrt_(self, *, device: str | None = None) -> Self:
        """`sqrt`, written through this tensor's layout."""

    def square_(self, *, device: str | None = None) -> Self:
        """`square`, written through this tensor's layout."""

    def sub_(self, other: Operand, alpha: float = 1, *, device: str | None = None) -> Self:
        """`sub`, written through this tensor's layout."""

    def tan_(self, *, device: str | None = None) -> Self:
        """`tan`, written through this tensor's layout."""

    def tanh_(self, *, device: str | None = None) -> Self:
        """`tanh`, written through this tensor's layout."""

    def threshold_(self, threshold: float, value: float, *, device: str | None = None) -> Self:
        """`threshold`, written through this tensor's layout."""

    def trunc_(self, *, device: str | None = None) -> Self:
        """`trunc`, written through this tensor's layout."""

    def xlogy_(self, other: Operand, *, device: str | None = None) -> Self:
        """`xlogy`, written through this tensor's layout."""

    arcsin_ = asin_
    arccos_ = acos_
    arctan_ = atan_
    arctan2_ = atan2_
    arcsinh_ = asinh_
    arccosh_ = acosh_
    arctanh_ = atanh_
    absolute_ = abs_
    divide_ = div_
    fix_ = trunc_
    greater_ = gt_
    greater_equal_ = ge_
    less_ = lt_
    less_equal_ = le_
    multiply_ = mul_
    negative_ = neg_
    not_equal_ = ne_
    sgn_ = sign_
    subtract_ = sub_
    true_divide_ = div_
