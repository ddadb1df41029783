# Generated from the ops' declarations by `make generate`. Do not edit.
# fmt: off

from collections.abc import Sequence
from typing import Any, overload

from ._lazy.state import Driver, HasClientState, blocking_or_async
from ._lazy.tasks import Task
from ._tensor.tensor import Tensor
from .spec import methods
from .spec.dtypes import Array
from .spec.value import DTypeLike, Operand

__all__ = [
    "abs",
    "absolute",
    "acos",
    "acosh",
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "add",
    "addcdiv",
    "addcmul",
    "addmm",
    "addmv",
    "all",
    "allclose",
    "alpha_dropout",
    "amax",
    "amin",
    "aminmax",
    "any",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "argmax",
    "argmin",
    "argsort",
    "argwhere",
    "as_strided",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "baddbmm",
    "batch_norm",
    "bernoulli",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "bincount",
    "bitwise_and",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "bmm",
    "broadcast_tensors",
    "broadcast_to",
    "bucketize",
    "cat",
    "cdist",
    "ceil",
    "celu",
    "channel_shuffle",
    "chunk",
    "clamp",
    "clamp_",
    "clamp_max",
    "clamp_min",
    "clip",
    "clone",
    "column_stack",
    "concat",
    "concatenate",
    "conv1d",
    "conv1d_weight",
    "conv2d",
    "conv2d_weight",
    "conv_transpose1d",
    "conv_transpose2d",
    "copy",
    "copy_",
    "copysign",
    "cos",
    "cosh",
    "cosine_similarity",
    "count_nonzero",
    "cross",
    "cross_entropy",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "deg2rad",
    "detach",
    "diag",
    "diag_embed",
    "diagflat",
    "diagonal",
    "diff",
    "dist",
    "div",
    "divide",
    "dot",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "dsplit",
    "dstack",
    "einsum",
    "elu",
    "embedding",
    "empty_like",
    "eq",
    "equal",
    "erf",
    "erfc",
    "erfinv",
    "exp",
    "exp2",
    "expm1",
    "feature_alpha_dropout",
    "fix",
    "flatten",
    "flip",
    "fliplr",
    "flipud",
    "float_power",
    "floor",
    "floor_divide",
    "fmax",
    "fmin",
    "fmod",
    "frac",
    "full_like",
    "gather",
    "ge",
    "gelu",
    "glu",
    "greater",
    "greater_equal",
    "group_norm",
    "gt",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "hardtanh_",
    "heaviside",
    "hsplit",
    "hstack",
    "huber_loss",
    "hypot",
    "im2col",
    "index",
    "index_add",
    "index_add_",
    "index_copy",
    "index_copy_",
    "index_fill",
    "index_put",
    "index_put_",
    "index_reduce",
    "index_select",
    "inner",
    "instance_norm",
    "interpolate",
    "is_floating_point",
    "is_tensor",
    "isclose",
    "isfinite",
    "isin",
    "isinf",
    "isnan",
    "isneginf",
    "isposinf",
    "kl_div",
    "kron",
    "kthvalue",
    "l1_loss",
    "layer_norm",
    "le",
    "leaky_relu",
    "lerp",
    "less",
    "less_equal",
    "linear",
    "log",
    "log1p",
    "log2",
    "log10",
    "log_softmax",
    "logaddexp",
    "logaddexp2",
    "logcumsumexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "logit",
    "logsigmoid",
    "logsumexp",
    "lt",
    "masked_fill",
    "masked_scatter",
    "masked_select",
    "matmul",
    "max",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "maximum",
    "mean",
    "median",
    "meshgrid",
    "min",
    "minimum",
    "mish",
    "mm",
    "moveaxis",
    "movedim",
    "mse_loss",
    "msort",
    "mul",
    "multinomial",
    "multiply",
    "mv",
    "nan_to_num",
    "nanmean",
    "nanmedian",
    "nanquantile",
    "nansum",
    "narrow",
    "ne",
    "neg",
    "negative",
    "nll_loss",
    "nonzero",
    "nonzero_static",
    "norm",
    "normal",
    "normalize",
    "not_equal",
    "numel",
    "one_hot",
    "ones_like",
    "outer",
    "pad",
    "pairwise_distance",
    "permute",
    "pixel_shuffle",
    "pixel_unshuffle",
    "positive",
    "pow",
    "prelu",
    "prod",
    "put",
    "quantile",
    "rad2deg",
    "rand_like",
    "randint_like",
    "randn_like",
    "ravel",
    "reciprocal",
    "relu",
    "relu6",
    "remainder",
    "repeat",
    "repeat_interleave",
    "reshape",
    "rms_norm",
    "roll",
    "rot90",
    "round",
    "rsqrt",
    "rsub",
    "scaled_dot_product_attention",
    "scatter",
    "scatter_",
    "scatter_add",
    "scatter_add_",
    "scatter_reduce",
    "searchsorted",
    "select",
    "selu",
    "sgn",
    "sigmoid",
    "sign",
    "signbit",
    "silu",
    "sin",
    "sinc",
    "sinh",
    "smooth_l1_loss",
    "softmax",
    "softmin",
    "softplus",
    "softshrink",
    "softsign",
    "sort",
    "split",
    "split_with_sizes",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "std",
    "std_mean",
    "stft",
    "sub",
    "subtract",
    "sum",
    "swapaxes",
    "swapdims",
    "t",
    "take",
    "take_along_dim",
    "tan",
    "tanh",
    "tanhshrink",
    "tensor_split",
    "tensordot",
    "threshold",
    "tile",
    "to_dtype",
    "topk",
    "trace",
    "transpose",
    "tril",
    "triu",
    "true_divide",
    "trunc",
    "unbind",
    "unflatten",
    "unique",
    "unique_consecutive",
    "unsqueeze",
    "var",
    "var_mean",
    "vsplit",
    "vstack",
    "where",
    "xlogy",
    "zeros_like",
]

allclose = Tensor.allclose
alpha_dropout = Tensor.alpha_dropout
as_strided = Tensor.as_strided
atleast_1d = Tensor.atleast_1d
atleast_2d = Tensor.atleast_2d
atleast_3d = Tensor.atleast_3d
batch_norm = Tensor.batch_norm
broadcast_tensors = Tensor.broadcast_tensors
broadcast_to = Tensor.broadcast_to
chunk = Tensor.chunk
clone = Tensor.clone
concat = Tensor.concat
concatenate = Tensor.concatenate
detach = Tensor.detach
diagonal = Tensor.diagonal
dropout = Tensor.dropout
dropout1d = Tensor.dropout1d
dropout2d = Tensor.dropout2d
dropout3d = Tensor.dropout3d
dsplit = Tensor.dsplit
einsum = Tensor.einsum
empty_like = Tensor.empty_like
equal = Tensor.equal
feature_alpha_dropout = Tensor.feature_alpha_dropout
flatten = Tensor.flatten
full_like = Tensor.full_like
hsplit = Tensor.hsplit
index_put = Tensor.index_put
index_put_ = Tensor.index_put_
instance_norm = Tensor.instance_norm
is_floating_point = Tensor.is_floating_point
is_tensor = Tensor.is_tensor
meshgrid = Tensor.meshgrid
moveaxis = Tensor.moveaxis
movedim = Tensor.movedim
narrow = Tensor.narrow
nonzero = Tensor.nonzero
numel = Tensor.numel
ones_like = Tensor.ones_like
permute = Tensor.permute
rand_like = Tensor.rand_like
randint_like = Tensor.randint_like
randn_like = Tensor.randn_like
ravel = Tensor.ravel
reshape = Tensor.reshape
select = Tensor.select
split = Tensor.split
split_with_sizes = Tensor.split_with_sizes
squeeze = Tensor.squeeze
swapaxes = Tensor.swapaxes
swapdims = Tensor.swapdims
t = Tensor.t
tensor_split = Tensor.tensor_split
tensordot = Tensor.tensordot
transpose = Tensor.transpose
unbind = Tensor.unbind
unflatten = Tensor.unflatten
unsqueeze = Tensor.unsqueeze
vsplit = Tensor.vsplit
zeros_like = Tensor.zeros_like

def abs(input: Operand, *, device: str | None = None) -> Tensor:
    """The magnitude of each element."""

def acos(input: Operand, *, device: str | None = None) -> Tensor:
    """The inverse of `cos`, from 0 to pi."""

def acosh(input: Operand, *, device: str | None = None) -> Tensor:
    """The inverse of `cosh` that is not negative."""

def adaptive_avg_pool1d(
    input: Operand,
    output_size: int | Sequence[int | None],
    *,
    device: str | None = None,
) -> Tensor:
    """As `adaptive_avg_pool2d`, over the last dimension."""

def adaptive_avg_pool2d(
    input: Operand,
    output_size: int | Sequence[int | None],
    *,
    device: str | None = None,
) -> Tensor:
    """The means of windows that cover the last two dimensions, so that they get `output_size`."""

def adaptive_avg_pool3d(
    input: Operand,
    output_size: int | Sequence[int | None],
    *,
    device: str | None = None,
) -> Tensor:
    """As `adaptive_avg_pool2d`, over the last three dimensions."""

@overload
def adaptive_max_pool1d(
    input: Operand,
    output_size: int | Sequence[int | None],
    return_indices: bool,
    *,
    device: str | None = None,
) -> methods.AdaptiveMaxPool1D[Tensor]:
    """As `adaptive_max_pool2d`, over the last dimension."""
@overload
def adaptive_max_pool1d(
    input: Operand,
    output_size: int | Sequence[int | None],
    *,
    device: str | None = None,
) -> Tensor:
    """As `adaptive_max_pool2d`, over the last dimension."""

@overload
def adaptive_max_pool2d(
    input: Operand,
    output_size: int | Sequence[int | None],
    return_indices: bool,
    *,
    device: str | None = None,
) -> methods.AdaptiveMaxPool2D[Tensor]:
    """As `max_pool2d`, over the windows of `adaptive_avg_pool2d`."""
@overload
def adaptive_max_pool2d(
    input: Operand,
    output_size: int | Sequence[int | None],
    *,
    device: str | None = None,
) -> Tensor:
    """As `max_pool2d`, over the windows of `adaptive_avg_pool2d`."""

@overload
def adaptive_max_pool3d(
    input: Operand,
    output_size: int | Sequence[int | None],
    return_indices: bool,
    *,
    device: str | None = None,
) -> methods.AdaptiveMaxPool3D[Tensor]:
    """As `adaptive_max_pool2d`, over the last three dimensions."""
@overload
def adaptive_max_pool3d(
    input: Operand,
    output_size: int | Sequence[int | None],
    *,
    device: str | None = None,
) -> Tensor:
    """As `adaptive_max_pool2d`, over the last three dimensions."""

def add(input: Operand, other: Operand, alpha: float = 1, *, device: str | None = None) -> Tensor:
    """`input + alpha * other`."""

def addcdiv(
    input: Operand,
    tensor1: Operand,
    tensor2: Operand,
    value: float = 1,
    *,
    device: str | None = None,
) -> Tensor:
    """`input + value * tensor1 / tensor2`."""

def addcmul(
    input: Operand,
    tensor1: Operand,
    tensor2: Operand,
    value: float = 1,
    *,
    device: str | None = None,
) -> Tensor:
    """`input + value * tensor1 * tensor2`."""

def addmm(
    input: Operand,
    mat1: Operand,
    mat2: Operand,
    beta: float = 1,
    alpha: float = 1,
    *,
    device: str | None = None,
) -> Tensor:
    """`beta * input + alpha * mm(mat1, mat2)`. With a `beta` of 0, `input` is ignored."""

def addmv(
    input: Operand,
    mat: Operand,
    vec: Operand,
    beta: float = 1,
    alpha: float = 1,
    *,
    device: str | None = None,
) -> Tensor:
    """As `addmm`, for `mv(mat, vec)`."""

def all(
    input: Operand,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    device: str | None = None,
) -> Tensor:
    """As `any`, for whether no element is zero."""

def amax(
    input: Operand,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    device: str | None = None,
) -> Tensor:
    """The greatest element over `dim`, as for `sum`. Any NaN gives NaN."""

def amin(
    input: Operand,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    device: str | None = None,
) -> Tensor:
    """The least element over `dim`, as for `sum`. Any NaN gives NaN."""

def aminmax(
    input: Operand,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    device: str | None = None,
) -> methods.Aminmax[Tensor]:
    """The least and the greatest element over one dimension, or by default over all."""

def any(
    input: Operand,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    device: str | None = None,
) -> Tensor:
    """Whether some element over `dim` is not zero. The result is bool, or uint8 for uint8."""

def argmax(
    input: Operand,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    device: str | None = None,
) -> Tensor:
    """The index along `dim` of the first NaN, else of the first greatest element."""

def argmin(
    input: Operand,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    device: str | None = None,
) -> Tensor:
    """As `argmax`, for the least element."""

def argsort(
    input: Operand,
    dim: int = -1,
    descending: bool = False,
    stable: bool = False,
    *,
    device: str | None = None,
) -> Tensor:
    """The indices that put `input` in order along `dim`, as for `sort`."""

def argwhere(input: Operand, size: int | None = None, *, device: str | None = None) -> Tensor:
    """The same as `nonzero`."""

def asin(input: Operand, *, device: str | None = None) -> Tensor:
    """The inverse of `sin`, from -pi / 2 to pi / 2."""

def asinh(input: Operand, *, device: str | None = None) -> Tensor:
    """The inverse of `sinh`."""

def atan(input: Operand, *, device: str | None = None) -> Tensor:
    """The inverse of `tan`, from -pi / 2 to pi / 2."""

def atan2(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """The angle of the point whose y is `input` and whose x is `other`, from -pi to pi."""

def atanh(input: Operand, *, device: str | None = None) -> Tensor:
    """The inverse of `tanh`."""

def avg_pool1d(
    input: Operand,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    *,
    device: str | None = None,
) -> Tensor:
    """As `avg_pool2d`, over the last dimension."""

def avg_pool2d(
    input: Operand,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """The mean of each window of `[batch, channels, height, width]`, or of that without `batch`."""

def avg_pool3d(
    input: Operand,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """As `avg_pool2d`, over the last three dimensions."""

def baddbmm(
    input: Operand,
    batch1: Operand,
    batch2: Operand,
    beta: float = 1,
    alpha: float = 1,
    *,
    device: str | None = None,
) -> Tensor:
    """As `addmm`, for `bmm(batch1, batch2)`."""

def bernoulli(
    input: Operand,
    p: float | None = None,
    seed: Operand | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """1 with the probability in each element of `input`, and otherwise 0."""

def binary_cross_entropy(
    input: Operand,
    target: Operand,
    weight: Operand | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    *,
    device: str | None = None,
) -> Tensor:
    """`-weight * (target * log(input) + (1 - target) * log(1 - input))`, reduced as in
    `mse_loss`."""

def binary_cross_entropy_with_logits(
    input: Operand,
    target: Operand,
    weight: Operand | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Operand | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(input)`. `pos_weight` scales the `target` term."""

def bincount(
    input: Operand,
    weights: Operand | None = None,
    minlength: int = 0,
    size: int | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """How often each integer from 0 occurs in the vector `input`, or the sum of its `weights`."""

def bitwise_and(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """`input & other`."""

def bitwise_left_shift(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """`input << other`. A negative `other` shifts all the bits out."""

def bitwise_not(input: Operand, *, device: str | None = None) -> Tensor:
    """`~input`: every bit of an integer inverted, or a bool's opposite."""

def bitwise_or(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """`input | other`."""

def bitwise_right_shift(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """`input >> other`. The sign stays. A negative `other` shifts all bits out."""

def bitwise_xor(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """`input ^ other`."""

def bmm(input: Operand, mat2: Operand, *, device: str | None = None) -> Tensor:
    """`matmul` of two batches of as many matrices."""

def bucketize(
    input: Operand,
    boundaries: Operand,
    out_int32: bool = False,
    right: bool = False,
    *,
    device: str | None = None,
) -> Tensor:
    """The bucket of each element among sorted `boundaries`, as `searchsorted` finds it."""

def cat(tensors: Sequence[Operand], dim: int = 0, *, device: str | None = None) -> Tensor:
    """The tensors, end to end along `dim`. Other sizes match; dtypes promote."""

def cdist(
    x1: Operand,
    x2: Operand,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
    *,
    device: str | None = None,
) -> Tensor:
    """The `p`-norm distance from each row of `x1` to each row of `x2`. Batches broadcast."""

def ceil(input: Operand, *, device: str | None = None) -> Tensor:
    """Each element rounded up to a whole number."""

def celu(
    input: Operand,
    alpha: float = 1.0,
    inplace: bool = False,
    *,
    device: str | None = None,
) -> Tensor:
    """`input` above zero, else `alpha * (exp(input / alpha) - 1)`."""

def channel_shuffle(input: Operand, groups: int, *, device: str | None = None) -> Tensor:
    """`[batch, channels, ...]`, with the first channel of each group first, and so on."""

def clamp(
    input: Operand,
    min: Operand | None = None,
    max: Operand | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """Limit each element to `[min, max]`."""

def clamp_(
    input: Operand,
    min: Operand | None = None,
    max: Operand | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """`clamp`, written through the layout of `input`, whose shape and dtype stay."""

def clamp_max(input: Operand, max: Operand, *, device: str | None = None) -> Tensor:
    """As `minimum`, but where the two are equal, the whole gradient goes to `input`."""

def clamp_min(input: Operand, min: Operand, *, device: str | None = None) -> Tensor:
    """As `maximum`, but where the two are equal, the whole gradient goes to `input`."""

def column_stack(tensors: Sequence[Operand], *, device: str | None = None) -> Tensor:
    """`cat` along the second dimension. A vector is a column."""

def conv1d(
    input: Operand,
    kernel: Operand,
    bias: Operand | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | str | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    *,
    device: str | None = None,
) -> Tensor:
    """Cross-correlate `input` with `kernel`. Reverse FIR taps to match `np.convolve`."""

def conv1d_weight(
    input: Operand,
    weight_size: int | Sequence[int],
    grad_output: Operand,
    stride: int | Sequence[int] = 1,
    padding: int | str | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    *,
    device: str | None = None,
) -> Tensor:
    """The gradient for a `conv1d` kernel of `weight_size`, from that of the result."""

def conv2d(
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | str | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    *,
    device: str | None = None,
) -> Tensor:
    """Cross-correlate images with `weight`."""

def conv2d_weight(
    input: Operand,
    weight_size: int | Sequence[int],
    grad_output: Operand,
    stride: int | Sequence[int] = 1,
    padding: int | str | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    *,
    device: str | None = None,
) -> Tensor:
    """The gradient for a `conv2d` weight of `weight_size`, from that of the result."""

def conv_transpose1d(
    input: Operand,
    kernel: Operand,
    bias: Operand | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | str | Sequence[int] = 0,
    output_padding: int | Sequence[int] = 0,
    groups: int = 1,
    dilation: int | Sequence[int] = 1,
    *,
    device: str | None = None,
) -> Tensor:
    """The transpose of `conv1d`, which is the gradient for its input."""

def conv_transpose2d(
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | str | Sequence[int] = 0,
    output_padding: int | Sequence[int] = 0,
    groups: int = 1,
    dilation: int | Sequence[int] = 1,
    *,
    device: str | None = None,
) -> Tensor:
    """The transpose of `conv2d`, which is the gradient for its input."""

def copy(input: Operand, *, device: str | None = None) -> Tensor:
    """The logical elements of `input`, row-major, bit for bit."""

def copy_(input: Operand, src: Operand, *, device: str | None = None) -> Tensor:
    """Write `src` through the layout of `input`, leaving the rest of its buffer alone."""

def copysign(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """The magnitude of `input`, with the sign of `other`."""

def cos(input: Operand, *, device: str | None = None) -> Tensor:
    """The cosine of each element, in radians."""

def cosh(input: Operand, *, device: str | None = None) -> Tensor:
    """The hyperbolic cosine of each element."""

def cosine_similarity(
    x1: Operand,
    x2: Operand,
    dim: int = 1,
    eps: float = 1e-08,
    *,
    device: str | None = None,
) -> Tensor:
    """The cosine of the angle between vectors along `dim`. A norm counts as at least `eps`."""

def count_nonzero(
    input: Operand,
    dim: int | Sequence[int] | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """How many elements over `dim` are not zero."""

def cross(
    input: Operand,
    other: Operand,
    dim: int | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """The cross product along a dimension of size 3, by default the first."""

def cross_entropy(
    input: Operand,
    target: Operand,
    weight: Operand | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    *,
    device: str | None = None,
) -> Tensor:
    """`nll_loss` of the `log_softmax` over the classes."""

def cummax(input: Operand, dim: int, *, device: str | None = None) -> methods.Cummax[Tensor]:
    """For each element, the greatest of it and all before it along `dim`, and that one's index."""

def cummin(input: Operand, dim: int, *, device: str | None = None) -> methods.Cummin[Tensor]:
    """As `cummax`, for the least element."""

def cumprod(
    input: Operand,
    dim: int,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """As `cumsum`, for the product."""

def cumsum(
    input: Operand,
    dim: int,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """For each element, the sum of it and all before it along `dim`. Dtypes are as for `sum`."""

def deg2rad(input: Operand, *, device: str | None = None) -> Tensor:
    """Degrees as radians."""

def diag(input: Operand, diagonal: int = 0, *, device: str | None = None) -> Tensor:
    """A matrix's diagonal, or the matrix that has a vector as its diagonal."""

def diag_embed(
    input: Operand,
    offset: int = 0,
    dim1: int = -2,
    dim2: int = -1,
    *,
    device: str | None = None,
) -> Tensor:
    """Matrices in `dim1` and `dim2` that are zero, but for the last dimension on a diagonal."""

def diagflat(input: Operand, offset: int = 0, *, device: str | None = None) -> Tensor:
    """The matrix that has all the elements of `input` on one diagonal."""

def diff(
    input: Operand,
    n: int = 1,
    dim: int = -1,
    prepend: Operand | None = None,
    append: Operand | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """Each element less the one before it along `dim`, taken `n` times. Bools give `!=`."""

def dist(input: Operand, other: Operand, p: float = 2, *, device: str | None = None) -> Tensor:
    """The `norm` of `input - other`."""

def div(
    input: Operand,
    other: Operand,
    rounding_mode: str | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """`input / other`."""

def dot(input: Operand, tensor: Operand, *, device: str | None = None) -> Tensor:
    """The sum of the products of two vectors' elements."""

def dstack(tensors: Sequence[Operand], *, device: str | None = None) -> Tensor:
    """`cat` along the third dimension, which vectors and matrices are given."""

def elu(
    input: Operand,
    alpha: float = 1.0,
    inplace: bool = False,
    *,
    device: str | None = None,
) -> Tensor:
    """`input` above zero, else `alpha * (exp(input) - 1)`."""

def embedding(
    ids: Operand,
    table: Operand,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
    *,
    device: str | None = None,
) -> Tensor:
    """Look up one row of `table` for each id, giving `ids.shape + [hidden]`."""

def eq(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """Whether `input` equals `other`."""

def erf(input: Operand, *, device: str | None = None) -> Tensor:
    """The error function of each element."""

def erfc(input: Operand, *, device: str | None = None) -> Tensor:
    """`1 - erf(input)`, which keeps its accuracy far above zero."""

def erfinv(input: Operand, *, device: str | None = None) -> Tensor:
    """The inverse of `erf`."""

def exp(input: Operand, *, device: str | None = None) -> Tensor:
    """e to the power of each element."""

def exp2(input: Operand, *, device: str | None = None) -> Tensor:
    """2 to the power of each element."""

def expm1(input: Operand, *, device: str | None = None) -> Tensor:
    """`exp(input) - 1`, which keeps its accuracy near zero."""

def flip(input: Operand, dims: int | Sequence[int], *, device: str | None = None) -> Tensor:
    """A copy with these dimensions reversed. `input[::-1]` is the same as a view."""

def fliplr(input: Operand, *, device: str | None = None) -> Tensor:
    """`flip` of the second dimension."""

def flipud(input: Operand, *, device: str | None = None) -> Tensor:
    """`flip` of the first dimension."""

def float_power(input: Operand, exponent: Operand, *, device: str | None = None) -> Tensor:
    """`pow` in float64, whatever the operands' dtypes."""

def floor(input: Operand, *, device: str | None = None) -> Tensor:
    """Each element rounded down to a whole number."""

def floor_divide(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """`div` with `rounding_mode="floor"`."""

def fmax(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """The greater of `input` and `other`. NaN in just one of them is passed over."""

def fmin(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """The lesser of `input` and `other`. NaN in just one of them is passed over."""

def fmod(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """What division toward zero leaves, with the sign of `input`."""

def frac(input: Operand, *, device: str | None = None) -> Tensor:
    """`input - trunc(input)`."""

def gather(input: Operand, dim: int, index: Operand, *, device: str | None = None) -> Tensor:
    """For each element of `index`, that of `input` at the same place but along `dim`."""

def ge(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """Whether `input` is at least `other`."""

def gelu(input: Operand, approximate: str = "none", *, device: str | None = None) -> Tensor:
    """`input` times the normal distribution's CDF, or with `"tanh"` its usual approximation."""

def glu(input: Operand, dim: int = -1, *, device: str | None = None) -> Tensor:
    """The first half of `input` along `dim`, times the sigmoid of the second half."""

def group_norm(
    input: Operand,
    num_groups: int,
    weight: Operand | None = None,
    bias: Operand | None = None,
    eps: float = 1e-05,
    *,
    device: str | None = None,
) -> Tensor:
    """As `batch_norm`, by the mean and the variance of each sample's group of channels."""

def gt(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """Whether `input` is greater than `other`."""

def hardshrink(input: Operand, lambd: float = 0.5, *, device: str | None = None) -> Tensor:
    """Zero in place of each element whose magnitude is at most `lambd`."""

def hardsigmoid(input: Operand, inplace: bool = False, *, device: str | None = None) -> Tensor:
    """`relu6(input + 3) / 6`."""

def hardswish(input: Operand, inplace: bool = False, *, device: str | None = None) -> Tensor:
    """`input * hardsigmoid(input)`."""

def hardtanh(
    input: Operand,
    min_val: float = -1,
    max_val: float = 1,
    inplace: bool = False,
    *,
    device: str | None = None,
) -> Tensor:
    """Limit each element to `[min_val, max_val]`, keeping the dtype."""

def hardtanh_(
    input: Operand,
    min_val: float = -1,
    max_val: float = 1,
    *,
    device: str | None = None,
) -> Tensor:
    """`hardtanh`, written through the layout of `input`."""

def heaviside(input: Operand, values: Operand, *, device: str | None = None) -> Tensor:
    """1 where `input` is positive, `values` where it is zero, and 0 elsewhere."""

def hstack(tensors: Sequence[Operand], *, device: str | None = None) -> Tensor:
    """`cat` along the second dimension, or along the only one."""

def huber_loss(
    input: Operand,
    target: Operand,
    reduction: str = "mean",
    delta: float = 1.0,
    *,
    device: str | None = None,
) -> Tensor:
    """Half the squared difference up to `delta`, and linear beyond; reduced as in `mse_loss`."""

def hypot(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """`sqrt(input ** 2 + other ** 2)`, without overflow on the way."""

def im2col(
    input: Operand,
    kernel_size: int | Sequence[int],
    dilation: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    stride: int | Sequence[int] = 1,
    *,
    device: str | None = None,
) -> Tensor:
    """What each window of a `conv2d` would read, as `[batch, channels * taps, windows]`."""

def index(
    input: Operand,
    indices: Sequence[Operand],
    dims: int | Sequence[int] | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """`input[indices]`, for integer tensors that broadcast. A negative index counts from the
    end."""

def index_add(
    input: Operand,
    dim: int,
    index: Operand,
    source: Operand,
    alpha: float = 1,
    *,
    device: str | None = None,
) -> Tensor:
    """`input`, with `alpha` times each slice of `source` added along `dim` at `index`."""

def index_add_(
    input: Operand,
    dim: int,
    index: Operand,
    source: Operand,
    alpha: float = 1,
    *,
    device: str | None = None,
) -> Tensor:
    """`index_add`, written through the layout of `input`."""

def index_copy(
    input: Operand,
    dim: int,
    index: Operand,
    source: Operand,
    *,
    device: str | None = None,
) -> Tensor:
    """`input`, with its slices along `dim` at `index` replaced by those of `source`."""

def index_copy_(
    input: Operand,
    dim: int,
    index: Operand,
    source: Operand,
    *,
    device: str | None = None,
) -> Tensor:
    """`index_copy`, written through the layout of `input`."""

def index_fill(
    input: Operand,
    dim: int,
    index: Operand,
    value: Operand,
    *,
    device: str | None = None,
) -> Tensor:
    """`input`, with `value` in its slices along `dim` at `index`, which may count from the end."""

def index_reduce(
    input: Operand,
    dim: int,
    index: Operand,
    source: Operand,
    reduce: str,
    include_self: bool = True,
    *,
    device: str | None = None,
) -> Tensor:
    """As `index_add`, but the slices that reach one place are reduced, as by `scatter_reduce`."""

def index_select(input: Operand, dim: int, index: Operand, *, device: str | None = None) -> Tensor:
    """The slices of `input` along `dim` that the vector `index` names. None may be negative."""

def inner(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """The `dot` of each row of `input` with each row of `other`, along their last dimensions."""

def interpolate(
    input: Operand,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    *,
    device: str | None = None,
) -> Tensor:
    """Resize the one to three dimensions after `[batch, channels]`, to `size` or by
    `scale_factor`."""

def isclose(
    input: Operand,
    other: Operand,
    rtol: float = 1e-05,
    atol: float = 1e-08,
    equal_nan: bool = False,
    *,
    device: str | None = None,
) -> Tensor:
    """Whether `abs(input - other) <= atol + rtol * abs(other)`."""

def isfinite(input: Operand, *, device: str | None = None) -> Tensor:
    """Whether each element is neither infinite nor NaN."""

def isin(
    elements: Operand,
    test_elements: Operand,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    device: str | None = None,
) -> Tensor:
    """Whether each of `elements` is among `test_elements`, or with `invert`, whether it is not."""

def isinf(input: Operand, *, device: str | None = None) -> Tensor:
    """Whether each element is infinite."""

def isnan(input: Operand, *, device: str | None = None) -> Tensor:
    """Whether each element is NaN."""

def isneginf(input: Operand, *, device: str | None = None) -> Tensor:
    """Whether each element is minus infinity."""

def isposinf(input: Operand, *, device: str | None = None) -> Tensor:
    """Whether each element is plus infinity."""

def kl_div(
    input: Operand,
    target: Operand,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
    *,
    device: str | None = None,
) -> Tensor:
    """`target * (log(target) - input)`. `"batchmean"` divides its sum by `len(input)`."""

def kron(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """The Kronecker product: a block of `other` for each element of `input`."""

def kthvalue(
    input: Operand,
    k: int,
    dim: int = -1,
    keepdim: bool = False,
    *,
    device: str | None = None,
) -> methods.Kthvalue[Tensor]:
    """The element that `sort` puts in place `k` along `dim`, counted from 1, and its index."""

def l1_loss(
    input: Operand,
    target: Operand,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    *,
    device: str | None = None,
) -> Tensor:
    """`abs(input - target)`, reduced as in `mse_loss`."""

def layer_norm(
    input: Operand,
    normalized_shape: int | Sequence[int],
    weight: Operand | None = None,
    bias: Operand | None = None,
    eps: float = 1e-05,
    *,
    device: str | None = None,
) -> Tensor:
    """`(input - mean) / sqrt(variance + eps) * weight + bias`, over the last dimensions."""

def le(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """Whether `input` is at most `other`."""

def leaky_relu(
    input: Operand,
    negative_slope: float = 0.01,
    inplace: bool = False,
    *,
    device: str | None = None,
) -> Tensor:
    """`input` above zero, else `negative_slope * input`."""

def lerp(input: Operand, end: Operand, weight: Operand, *, device: str | None = None) -> Tensor:
    """`input + weight * (end - input)`. A weight of 1 gives exactly `end`."""

def linear(
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """`input @ weight.T + bias`."""

def log(input: Operand, *, device: str | None = None) -> Tensor:
    """The natural logarithm of each element."""

def log10(input: Operand, *, device: str | None = None) -> Tensor:
    """The logarithm of each element, to base 10."""

def log1p(input: Operand, *, device: str | None = None) -> Tensor:
    """`log(1 + input)`, which keeps its accuracy near zero."""

def log2(input: Operand, *, device: str | None = None) -> Tensor:
    """The logarithm of each element, to base 2."""

def log_softmax(
    input: Operand,
    dim: int,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """The logarithm of `softmax`, without its underflow."""

def logaddexp(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """`log(exp(input) + exp(other))`, without overflow."""

def logaddexp2(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """`log2(exp2(input) + exp2(other))`, without overflow."""

def logcumsumexp(input: Operand, dim: int, *, device: str | None = None) -> Tensor:
    """`log(cumsum(exp(input)))` along `dim`, without its overflow."""

def logical_and(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """Whether neither `input` nor `other` is zero."""

def logical_not(input: Operand, *, device: str | None = None) -> Tensor:
    """Whether each element is zero."""

def logical_or(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """Whether `input` or `other` is not zero."""

def logical_xor(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """Whether just one of `input` and `other` is zero."""

def logit(input: Operand, eps: float | None = None, *, device: str | None = None) -> Tensor:
    """`log(input / (1 - input))`. With `eps`, `input` is first limited to `[eps, 1 - eps]`."""

def logsigmoid(input: Operand, *, device: str | None = None) -> Tensor:
    """`log(sigmoid(input))`, without overflow."""

def logsumexp(
    input: Operand,
    dim: int | Sequence[int],
    keepdim: bool = False,
    *,
    device: str | None = None,
) -> Tensor:
    """`log(sum(exp(input)))` over `dim`, without its overflow. Integers give float32."""

def lt(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """Whether `input` is less than `other`."""

def masked_fill(
    input: Operand,
    mask: Operand,
    value: Operand,
    *,
    device: str | None = None,
) -> Tensor:
    """`input`, with `value` wherever the bool `mask` is true. The two broadcast."""

def masked_scatter(
    input: Operand,
    mask: Operand,
    source: Operand,
    *,
    device: str | None = None,
) -> Tensor:
    """`input`, with the elements of `source` in turn wherever the bool `mask` is true."""

def masked_select(
    input: Operand,
    mask: Operand,
    size: int | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """A vector of the elements of `input` where the bool `mask` is true. The two broadcast."""

def matmul(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """The matrix product over the last two dimensions. The others broadcast."""

@overload
def max(
    input: Operand,
    dim: int,
    keepdim: bool = False,
    other: Operand | None = None,
    *,
    device: str | None = None,
) -> methods.Max[Tensor]:
    """The greatest element; or with `dim`, the greatest along it and their indices."""
@overload
def max(
    input: Operand,
    *,
    keepdim: bool = False,
    other: Operand | None = None,
    device: str | None = None,
) -> Tensor:
    """The greatest element; or with `dim`, the greatest along it and their indices."""
@overload
def max(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """The greatest element; or with `dim`, the greatest along it and their indices."""

@overload
def max_pool1d(
    input: Operand,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
    *,
    return_indices: bool,
    device: str | None = None,
) -> methods.MaxPool1D[Tensor]:
    """As `max_pool2d`, over the last dimension."""
@overload
def max_pool1d(
    input: Operand,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
    *,
    device: str | None = None,
) -> Tensor:
    """As `max_pool2d`, over the last dimension."""

@overload
def max_pool2d(
    input: Operand,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
    *,
    return_indices: bool,
    device: str | None = None,
) -> methods.MaxPool2D[Tensor]:
    """The maximum of each window of `[batch, channels, height, width]`, or of that without
    `batch`."""
@overload
def max_pool2d(
    input: Operand,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
    *,
    device: str | None = None,
) -> Tensor:
    """The maximum of each window of `[batch, channels, height, width]`, or of that without
    `batch`."""

@overload
def max_pool3d(
    input: Operand,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
    *,
    return_indices: bool,
    device: str | None = None,
) -> methods.MaxPool3D[Tensor]:
    """As `max_pool2d`, over the last three dimensions."""
@overload
def max_pool3d(
    input: Operand,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
    *,
    device: str | None = None,
) -> Tensor:
    """As `max_pool2d`, over the last three dimensions."""

def maximum(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """The greater of `input` and `other`. NaN in either gives NaN."""

def mean(
    input: Operand,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """The mean over `dim`, as for `sum`. Integers need a float `dtype`."""

@overload
def median(
    input: Operand,
    dim: int,
    keepdim: bool = False,
    *,
    device: str | None = None,
) -> methods.Median[Tensor]:
    """The middle element, or the lesser of two; with `dim`, those along it and their indices."""
@overload
def median(input: Operand, *, keepdim: bool = False, device: str | None = None) -> Tensor:
    """The middle element, or the lesser of two; with `dim`, those along it and their indices."""

@overload
def min(
    input: Operand,
    dim: int,
    keepdim: bool = False,
    other: Operand | None = None,
    *,
    device: str | None = None,
) -> methods.Min[Tensor]:
    """As `max`, for the least element."""
@overload
def min(
    input: Operand,
    *,
    keepdim: bool = False,
    other: Operand | None = None,
    device: str | None = None,
) -> Tensor:
    """As `max`, for the least element."""
@overload
def min(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """As `max`, for the least element."""

def minimum(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """The lesser of `input` and `other`. NaN in either gives NaN."""

def mish(input: Operand, inplace: bool = False, *, device: str | None = None) -> Tensor:
    """`input * tanh(softplus(input))`."""

def mm(input: Operand, mat2: Operand, *, device: str | None = None) -> Tensor:
    """`matmul` of two matrices."""

def mse_loss(
    input: Operand,
    target: Operand,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    *,
    device: str | None = None,
) -> Tensor:
    """`(input - target) ** 2`: its mean, its sum, or with `"none"` each element."""

def msort(input: Operand, *, device: str | None = None) -> Tensor:
    """The elements in order along the first dimension."""

def mul(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """The product of `input` and `other`."""

def multinomial(
    input: Operand,
    num_samples: int,
    replacement: bool = False,
    seed: Operand | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """Indices into a vector of weights, or into each row of a matrix, drawn in their
    proportions."""

def mv(input: Operand, vec: Operand, *, device: str | None = None) -> Tensor:
    """`matmul` of a matrix and a vector."""

def nan_to_num(
    input: Operand,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """Replace NaN and the infinities; those by default with the dtype's greatest and least."""

def nanmean(
    input: Operand,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """As `mean`, of the elements that are not NaN."""

@overload
def nanmedian(
    input: Operand,
    dim: int,
    keepdim: bool = False,
    *,
    device: str | None = None,
) -> methods.Nanmedian[Tensor]:
    """As `median`, of the elements that are not NaN."""
@overload
def nanmedian(input: Operand, *, keepdim: bool = False, device: str | None = None) -> Tensor:
    """As `median`, of the elements that are not NaN."""

def nanquantile(
    input: Operand,
    q: Operand,
    dim: int | None = None,
    keepdim: bool = False,
    interpolation: str = "linear",
    *,
    device: str | None = None,
) -> Tensor:
    """As `quantile`, of the elements that are not NaN."""

def nansum(
    input: Operand,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """As `sum`, with zero for each NaN."""

def ne(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """Whether `input` differs from `other`, as NaN always does."""

def neg(input: Operand, *, device: str | None = None) -> Tensor:
    """Each element with the other sign."""

def nll_loss(
    input: Operand,
    target: Operand,
    weight: Operand | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    *,
    device: str | None = None,
) -> Tensor:
    """Minus the log-probability of each target's class, times that class's `weight`."""

def nonzero_static(
    input: Operand,
    size: int,
    fill_value: int = -1,
    *,
    device: str | None = None,
) -> Tensor:
    """The first `size` rows of `nonzero`, with rows of `fill_value` for any that are missing."""

def norm(
    input: Operand,
    p: float | str = "fro",
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """`sum(abs(input) ** p) ** (1 / p)` over `dim`, after a cast to `dtype`."""

def normal(
    mean: Operand = 0.0,
    std: Operand = 1.0,
    size: int | Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    seed: Operand | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """Normal numbers with this mean and standard deviation, which are numbers or tensors."""

def normalize(
    input: Operand,
    p: float = 2.0,
    dim: int | Sequence[int] = 1,
    eps: float = 1e-12,
    *,
    device: str | None = None,
) -> Tensor:
    """`input` over its `p`-norm along `dim`, or over `eps` where that is more."""

def one_hot(input: Operand, num_classes: int = -1, *, device: str | None = None) -> Tensor:
    """For each class in `input`, an int64 row of `num_classes` zeros with a 1 at that class."""

def outer(input: Operand, vec2: Operand, *, device: str | None = None) -> Tensor:
    """The matrix of the products of two vectors' elements. Dtypes promote."""

def pad(
    input: Operand,
    pad: int | Sequence[int],
    mode: str = "constant",
    value: float | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """Add elements before and after some dimensions, or remove them (negative amounts)."""

def pairwise_distance(
    x1: Operand,
    x2: Operand,
    p: float = 2.0,
    eps: float = 1e-06,
    keepdim: bool = False,
    *,
    device: str | None = None,
) -> Tensor:
    """The `p`-norm of `x1 - x2 + eps` along the last dimension."""

def pixel_shuffle(input: Operand, upscale_factor: int, *, device: str | None = None) -> Tensor:
    """`[..., c * r * r, h, w]` as `[..., c, h * r, w * r]`: r * r channels fill each square."""

def pixel_unshuffle(input: Operand, downscale_factor: int, *, device: str | None = None) -> Tensor:
    """The inverse of `pixel_shuffle`."""

def positive(input: Operand, *, device: str | None = None) -> Tensor:
    """Each element as it is."""

def pow(input: Operand, exponent: Operand, *, device: str | None = None) -> Tensor:
    """`input` to the power of `exponent`."""

def prelu(input: Operand, weight: Operand, *, device: str | None = None) -> Tensor:
    """`leaky_relu` whose slope is `weight`: one for all, or one for each channel of dimension 1."""

def prod(
    input: Operand,
    dim: int | None = None,
    keepdim: bool = False,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """The product over one dimension, or by default over all. Dtypes are as for `sum`."""

def put(
    input: Operand,
    index: Operand,
    source: Operand,
    accumulate: bool = False,
    *,
    device: str | None = None,
) -> Tensor:
    """`input`, with the elements of `source` written or added to those that `take` would read."""

def quantile(
    input: Operand,
    q: Operand,
    dim: int | None = None,
    keepdim: bool = False,
    interpolation: str = "linear",
    *,
    device: str | None = None,
) -> Tensor:
    """The value that a share `q` of the elements along `dim` lie below. Any NaN gives NaN."""

def rad2deg(input: Operand, *, device: str | None = None) -> Tensor:
    """Radians as degrees."""

def reciprocal(input: Operand, *, device: str | None = None) -> Tensor:
    """One over each element."""

def relu(input: Operand, inplace: bool = False, *, device: str | None = None) -> Tensor:
    """Zero in place of each negative element."""

def relu6(input: Operand, inplace: bool = False, *, device: str | None = None) -> Tensor:
    """Each element limited to `[0, 6]`."""

def remainder(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
    """What floor division leaves, with the sign of `other`."""

def repeat(input: Operand, repeats: int | Sequence[int], *, device: str | None = None) -> Tensor:
    """`input`, so many times over along each dimension. Further ones are added in front."""

def repeat_interleave(
    input: Operand,
    repeats: Operand | None = None,
    dim: int | None = None,
    output_size: int | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """Each slice of `input` along `dim`, `repeats` times in a row. No `dim` flattens it first."""

def rms_norm(
    input: Operand,
    normalized_shape: int | Sequence[int],
    weight: Operand | None = None,
    eps: float | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """`input / sqrt(mean(input ** 2) + eps) * weight`, over the last dimensions."""

def roll(
    input: Operand,
    shifts: int | Sequence[int],
    dims: int | Sequence[int] = (),
    *,
    device: str | None = None,
) -> Tensor:
    """Shift the elements along each of `dims`, or else as if flat. They wrap round."""

def rot90(
    input: Operand,
    k: int = 1,
    dims: int | Sequence[int] = (0, 1),
    *,
    device: str | None = None,
) -> Tensor:
    """`input`, turned `k` quarter turns from the first of `dims` toward the second."""

def round(input: Operand, decimals: int = 0, *, device: str | None = None) -> Tensor:
    """Each element rounded to `decimals` places, with ties going to the even digit."""

def rsqrt(input: Operand, *, device: str | None = None) -> Tensor:
    """One over the square root of each element."""

def rsub(input: Operand, other: Operand, alpha: float = 1, *, device: str | None = None) -> Tensor:
    """`other - alpha * input`."""

def scaled_dot_product_attention(
    query: Operand,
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
) -> Tensor:
    """`softmax(query @ key.mT * scale + attn_mask) @ value`, without holding all the scores."""

def scatter(
    input: Operand,
    dim: int,
    index: Operand,
    src: Operand,
    reduce: str | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """`input`, with each element of `src` written at its own place, but along `dim` at `index`."""

def scatter_(
    input: Operand,
    dim: int,
    index: Operand,
    src: Operand,
    reduce: str | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """`scatter`, written through the layout of `input`."""

def scatter_add(
    input: Operand,
    dim: int,
    index: Operand,
    src: Operand,
    *,
    device: str | None = None,
) -> Tensor:
    """As `scatter`, but the elements are added."""

def scatter_add_(
    input: Operand,
    dim: int,
    index: Operand,
    src: Operand,
    *,
    device: str | None = None,
) -> Tensor:
    """`scatter_add`, written through the layout of `input`."""

def scatter_reduce(
    input: Operand,
    dim: int,
    index: Operand,
    src: Operand,
    reduce: str,
    include_self: bool = True,
    *,
    device: str | None = None,
) -> Tensor:
    """As `scatter`, but all the elements that reach one place are reduced."""

def searchsorted(
    sorted_sequence: Operand,
    input: Operand,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Operand | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """For each element of `input`, how many in the last dimension of `sorted_sequence` are less."""

def selu(input: Operand, inplace: bool = False, *, device: str | None = None) -> Tensor:
    """About `1.0507 * elu(input, 1.6733)`, which keeps a mean of 0 and a variance of 1."""

def sigmoid(input: Operand, *, device: str | None = None) -> Tensor:
    """`1 / (1 + exp(-input))`."""

def sign(input: Operand, *, device: str | None = None) -> Tensor:
    """1 for a positive element, -1 for a negative one, and 0 for zero or NaN."""

def signbit(input: Operand, *, device: str | None = None) -> Tensor:
    """Whether each element has a minus sign, as -0.0 does."""

def silu(input: Operand, inplace: bool = False, *, device: str | None = None) -> Tensor:
    """`input * sigmoid(input)`."""

def sin(input: Operand, *, device: str | None = None) -> Tensor:
    """The sine of each element, in radians."""

def sinc(input: Operand, *, device: str | None = None) -> Tensor:
    """`sin(pi * input) / (pi * input)`, and 1 at zero."""

def sinh(input: Operand, *, device: str | None = None) -> Tensor:
    """The hyperbolic sine of each element."""

def smooth_l1_loss(
    input: Operand,
    target: Operand,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
    *,
    device: str | None = None,
) -> Tensor:
    """`huber_loss` with `beta` as its `delta`, divided by `beta`. For 0 it is `l1_loss`."""

def softmax(
    input: Operand,
    dim: int,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """`exp(input)`, scaled to add up to 1 along `dim`, after a cast to `dtype`."""

def softmin(
    input: Operand,
    dim: int,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """`softmax` of `-input`."""

def softplus(
    input: Operand,
    beta: float = 1.0,
    threshold: float = 20.0,
    *,
    device: str | None = None,
) -> Tensor:
    """`log(1 + exp(beta * input)) / beta`, or `input` where `beta * input` is above `threshold`."""

def softshrink(input: Operand, lambd: float = 0.5, *, device: str | None = None) -> Tensor:
    """Each element moved toward zero by `lambd`, but not past it."""

def softsign(input: Operand, *, device: str | None = None) -> Tensor:
    """`input / (1 + abs(input))`."""

def sort(
    input: Operand,
    dim: int = -1,
    descending: bool = False,
    stable: bool = False,
    *,
    device: str | None = None,
) -> methods.Sort[Tensor]:
    """The elements in order along `dim`, and their indices. NaN is greater than all else."""

def sqrt(input: Operand, *, device: str | None = None) -> Tensor:
    """The square root of each element."""

def square(input: Operand, *, device: str | None = None) -> Tensor:
    """Each element times itself."""

def stack(tensors: Sequence[Operand], dim: int = 0, *, device: str | None = None) -> Tensor:
    """Tensors of one shape, side by side along a new dimension `dim`. Dtypes promote."""

def std(
    input: Operand,
    dim: int | Sequence[int] | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    correction: float | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """The square root of `var`."""

def std_mean(
    input: Operand,
    dim: int | Sequence[int] | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    correction: float | None = None,
    *,
    device: str | None = None,
) -> methods.StdMean[Tensor]:
    """`std` and `mean`."""

def stft(
    input: Operand,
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
) -> Tensor:
    """The short-time Fourier transform of `[L]` or `[N, L]`, as `[..., frequencies, frames, 2]`."""

def sub(input: Operand, other: Operand, alpha: float = 1, *, device: str | None = None) -> Tensor:
    """`input - alpha * other`."""

def sum(
    input: Operand,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """The sum over `dim`, which is one dimension, several, or by default all."""

def take(input: Operand, index: Operand, *, device: str | None = None) -> Tensor:
    """The elements of the flattened `input` at `index`, which may count from the end."""

def take_along_dim(
    input: Operand,
    indices: Operand,
    dim: int | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """As `gather`, but the other dimensions broadcast, and an index may count from the end."""

def tan(input: Operand, *, device: str | None = None) -> Tensor:
    """The tangent of each element, in radians."""

def tanh(input: Operand, *, device: str | None = None) -> Tensor:
    """The hyperbolic tangent of each element."""

def tanhshrink(input: Operand, *, device: str | None = None) -> Tensor:
    """`input - tanh(input)`."""

def threshold(
    input: Operand,
    threshold: float,
    value: float,
    inplace: bool = False,
    *,
    device: str | None = None,
) -> Tensor:
    """`value` in place of each element that is at most `threshold`."""

def tile(input: Operand, dims: int | Sequence[int], *, device: str | None = None) -> Tensor:
    """As `repeat`, but the counts that are left out in front are 1."""

def to_dtype(input: Operand, dtype: DTypeLike, *, device: str | None = None) -> Tensor:
    """The logical elements of `input` in another dtype."""

def topk(
    input: Operand,
    k: int,
    dim: int = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    device: str | None = None,
) -> methods.Topk[Tensor]:
    """The `k` largest elements along `dim`, or else the smallest, and their indices."""

def trace(input: Operand, *, device: str | None = None) -> Tensor:
    """The sum of a matrix's diagonal."""

def tril(input: Operand, diagonal: int = 0, *, device: str | None = None) -> Tensor:
    """The matrices in the last two dimensions, with zeros above a diagonal."""

def triu(input: Operand, diagonal: int = 0, *, device: str | None = None) -> Tensor:
    """As `tril`, but with zeros below the diagonal."""

def trunc(input: Operand, *, device: str | None = None) -> Tensor:
    """Each element rounded toward zero."""

def unique(
    input: Operand,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
    size: int | None = None,
    *,
    device: str | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`, in ascending order. Each NaN is distinct."""

def unique_consecutive(
    input: Operand,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
    size: int | None = None,
    *,
    device: str | None = None,
) -> Any:
    """As `unique`, but nothing is sorted, so only equal neighbours become one."""

def var(
    input: Operand,
    dim: int | Sequence[int] | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    correction: float | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """The variance over `dim`: the squared distances from the mean, over `count - correction`."""

def var_mean(
    input: Operand,
    dim: int | Sequence[int] | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    correction: float | None = None,
    *,
    device: str | None = None,
) -> methods.VarMean[Tensor]:
    """`var` and `mean`."""

def vstack(tensors: Sequence[Operand], *, device: str | None = None) -> Tensor:
    """`cat` along the first dimension. A vector is a row."""

@overload
def where(
    condition: Operand,
    input: Operand,
    other: Operand,
    *,
    device: str | None = None,
) -> Tensor:
    """`input` where `condition` is true, else `other`."""
@overload
def where(condition: Tensor, /, *, device: str | None = None) -> tuple[Tensor, ...]:
    """`input` where `condition` is true, else `other`."""

def xlogy(input: Operand, other: Operand, *, device: str | None = None) -> Tensor:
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

class Ops(HasClientState[Driver]):
    @blocking_or_async
    def abs(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """The magnitude of each element."""

    @blocking_or_async
    def acos(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """The inverse of `cos`, from 0 to pi."""

    @blocking_or_async
    def acosh(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """The inverse of `cosh` that is not negative."""

    @blocking_or_async
    def adaptive_avg_pool1d(
        self,
        input: Operand,
        output_size: int | Sequence[int | None],
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """As `adaptive_avg_pool2d`, over the last dimension."""

    @blocking_or_async
    def adaptive_avg_pool2d(
        self,
        input: Operand,
        output_size: int | Sequence[int | None],
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The means of windows that cover the last two dimensions, so that they get
        `output_size`."""

    @blocking_or_async
    def adaptive_avg_pool3d(
        self,
        input: Operand,
        output_size: int | Sequence[int | None],
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """As `adaptive_avg_pool2d`, over the last three dimensions."""

    @blocking_or_async
    def adaptive_max_pool1d(
        self,
        /,
        *args: Any,
        device: str | None = None,
        **kwargs: Any,
    ) -> Task[Any]:
        """As `adaptive_max_pool2d`, over the last dimension."""

    @blocking_or_async
    def adaptive_max_pool2d(
        self,
        /,
        *args: Any,
        device: str | None = None,
        **kwargs: Any,
    ) -> Task[Any]:
        """As `max_pool2d`, over the windows of `adaptive_avg_pool2d`."""

    @blocking_or_async
    def adaptive_max_pool3d(
        self,
        /,
        *args: Any,
        device: str | None = None,
        **kwargs: Any,
    ) -> Task[Any]:
        """As `adaptive_max_pool2d`, over the last three dimensions."""

    @blocking_or_async
    def add(
        self,
        input: Operand,
        other: Operand,
        alpha: float = 1,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input + alpha * other`."""

    @blocking_or_async
    def addcdiv(
        self,
        input: Operand,
        tensor1: Operand,
        tensor2: Operand,
        value: float = 1,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input + value * tensor1 / tensor2`."""

    @blocking_or_async
    def addcmul(
        self,
        input: Operand,
        tensor1: Operand,
        tensor2: Operand,
        value: float = 1,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input + value * tensor1 * tensor2`."""

    @blocking_or_async
    def addmm(
        self,
        input: Operand,
        mat1: Operand,
        mat2: Operand,
        beta: float = 1,
        alpha: float = 1,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`beta * input + alpha * mm(mat1, mat2)`. With a `beta` of 0, `input` is ignored."""

    @blocking_or_async
    def addmv(
        self,
        input: Operand,
        mat: Operand,
        vec: Operand,
        beta: float = 1,
        alpha: float = 1,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """As `addmm`, for `mv(mat, vec)`."""

    @blocking_or_async
    def all(
        self,
        input: Operand,
        dim: int | Sequence[int] | None = None,
        keepdim: bool = False,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """As `any`, for whether no element is zero."""

    @blocking_or_async
    def allclose(
        self,
        input: Operand,
        other: Operand,
        rtol: float = 1e-05,
        atol: float = 1e-08,
        equal_nan: bool = False,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Whether `isclose` holds for all elements. A `Tensor`'s method gives a bool."""

    @blocking_or_async
    def alpha_dropout(
        self,
        input: Operand,
        p: float = 0.5,
        training: bool = False,
        seed: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`dropout` to SELU's least value, scaled and shifted to keep a mean 0 and a variance 1."""

    @blocking_or_async
    def amax(
        self,
        input: Operand,
        dim: int | Sequence[int] | None = None,
        keepdim: bool = False,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The greatest element over `dim`, as for `sum`. Any NaN gives NaN."""

    @blocking_or_async
    def amin(
        self,
        input: Operand,
        dim: int | Sequence[int] | None = None,
        keepdim: bool = False,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The least element over `dim`, as for `sum`. Any NaN gives NaN."""

    @blocking_or_async
    def aminmax(
        self,
        input: Operand,
        dim: int | None = None,
        keepdim: bool = False,
        *,
        device: str | None = None,
    ) -> Task[methods.Aminmax[Array]]:
        """The least and the greatest element over one dimension, or by default over all."""

    @blocking_or_async
    def any(
        self,
        input: Operand,
        dim: int | Sequence[int] | None = None,
        keepdim: bool = False,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Whether some element over `dim` is not zero. The result is bool, or uint8 for uint8."""

    @blocking_or_async
    def arange(
        self,
        start: float | None = None,
        end: float | None = None,
        step: float = 1,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`start` to just before `end`, in steps; with one number, 0 to just before that."""

    @blocking_or_async
    def argmax(
        self,
        input: Operand,
        dim: int | None = None,
        keepdim: bool = False,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The index along `dim` of the first NaN, else of the first greatest element."""

    @blocking_or_async
    def argmin(
        self,
        input: Operand,
        dim: int | None = None,
        keepdim: bool = False,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """As `argmax`, for the least element."""

    @blocking_or_async
    def argsort(
        self,
        input: Operand,
        dim: int = -1,
        descending: bool = False,
        stable: bool = False,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The indices that put `input` in order along `dim`, as for `sort`."""

    @blocking_or_async
    def argwhere(
        self,
        input: Operand,
        size: int | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The same as `nonzero`."""

    @blocking_or_async
    def asin(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """The inverse of `sin`, from -pi / 2 to pi / 2."""

    @blocking_or_async
    def asinh(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """The inverse of `sinh`."""

    @blocking_or_async
    def atan(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """The inverse of `tan`, from -pi / 2 to pi / 2."""

    @blocking_or_async
    def atan2(self, input: Operand, other: Operand, *, device: str | None = None) -> Task[Array]:
        """The angle of the point whose y is `input` and whose x is `other`, from -pi to pi."""

    @blocking_or_async
    def atanh(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """The inverse of `tanh`."""

    @blocking_or_async
    def avg_pool1d(
        self,
        input: Operand,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] | None = None,
        padding: int | Sequence[int] = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """As `avg_pool2d`, over the last dimension."""

    @blocking_or_async
    def avg_pool2d(
        self,
        input: Operand,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] | None = None,
        padding: int | Sequence[int] = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The mean of each window of `[batch, channels, height, width]`, or of that without
        `batch`."""

    @blocking_or_async
    def avg_pool3d(
        self,
        input: Operand,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] | None = None,
        padding: int | Sequence[int] = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """As `avg_pool2d`, over the last three dimensions."""

    @blocking_or_async
    def baddbmm(
        self,
        input: Operand,
        batch1: Operand,
        batch2: Operand,
        beta: float = 1,
        alpha: float = 1,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """As `addmm`, for `bmm(batch1, batch2)`."""

    @blocking_or_async
    def bartlett_window(
        self,
        window_length: int,
        periodic: bool = True,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """A triangle that runs from 0 to 1 and back. The arguments are `hann_window`'s."""

    @blocking_or_async
    def batch_norm(
        self,
        input: Operand,
        running_mean: Operand | None = None,
        running_var: Operand | None = None,
        weight: Operand | None = None,
        bias: Operand | None = None,
        training: bool = False,
        momentum: float = 0.1,
        eps: float = 1e-05,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`(input - mean) / sqrt(variance + eps) * weight + bias`, with one of each for a
        channel."""

    @blocking_or_async
    def bernoulli(
        self,
        input: Operand,
        p: float | None = None,
        seed: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """1 with the probability in each element of `input`, and otherwise 0."""

    @blocking_or_async
    def binary_cross_entropy(
        self,
        input: Operand,
        target: Operand,
        weight: Operand | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`-weight * (target * log(input) + (1 - target) * log(1 - input))`, reduced as in
        `mse_loss`."""

    @blocking_or_async
    def binary_cross_entropy_with_logits(
        self,
        input: Operand,
        target: Operand,
        weight: Operand | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        pos_weight: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`binary_cross_entropy` of `sigmoid(input)`. `pos_weight` scales the `target` term."""

    @blocking_or_async
    def bincount(
        self,
        input: Operand,
        weights: Operand | None = None,
        minlength: int = 0,
        size: int | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """How often each integer from 0 occurs in the vector `input`, or the sum of its
        `weights`."""

    @blocking_or_async
    def bitwise_and(
        self,
        input: Operand,
        other: Operand,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input & other`."""

    @blocking_or_async
    def bitwise_left_shift(
        self,
        input: Operand,
        other: Operand,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input << other`. A negative `other` shifts all the bits out."""

    @blocking_or_async
    def bitwise_not(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """`~input`: every bit of an integer inverted, or a bool's opposite."""

    @blocking_or_async
    def bitwise_or(
        self,
        input: Operand,
        other: Operand,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input | other`."""

    @blocking_or_async
    def bitwise_right_shift(
        self,
        input: Operand,
        other: Operand,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input >> other`. The sign stays. A negative `other` shifts all bits out."""

    @blocking_or_async
    def bitwise_xor(
        self,
        input: Operand,
        other: Operand,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input ^ other`."""

    @blocking_or_async
    def blackman_window(
        self,
        window_length: int,
        periodic: bool = True,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Blackman's sum of two cosines and a constant. The arguments are `hann_window`'s."""

    @blocking_or_async
    def bmm(self, input: Operand, mat2: Operand, *, device: str | None = None) -> Task[Array]:
        """`matmul` of two batches of as many matrices."""

    @blocking_or_async
    def bucketize(
        self,
        input: Operand,
        boundaries: Operand,
        out_int32: bool = False,
        right: bool = False,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The bucket of each element among sorted `boundaries`, as `searchsorted` finds it."""

    @blocking_or_async
    def cat(
        self,
        tensors: Sequence[Operand],
        dim: int = 0,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The tensors, end to end along `dim`. Other sizes match; dtypes promote."""

    @blocking_or_async
    def cdist(
        self,
        x1: Operand,
        x2: Operand,
        p: float = 2.0,
        compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The `p`-norm distance from each row of `x1` to each row of `x2`. Batches broadcast."""

    @blocking_or_async
    def ceil(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """Each element rounded up to a whole number."""

    @blocking_or_async
    def celu(self, input: Operand, alpha: float = 1.0, *, device: str | None = None) -> Task[Array]:
        """`input` above zero, else `alpha * (exp(input / alpha) - 1)`."""

    @blocking_or_async
    def channel_shuffle(
        self,
        input: Operand,
        groups: int,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`[batch, channels, ...]`, with the first channel of each group first, and so on."""

    @blocking_or_async
    def clamp(
        self,
        input: Operand,
        min: Operand | None = None,
        max: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Limit each element to `[min, max]`."""

    @blocking_or_async
    def clamp_(
        self,
        input: Operand,
        min: Operand | None = None,
        max: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`clamp`, written through the layout of `input`, whose shape and dtype stay."""

    @blocking_or_async
    def clamp_max(self, input: Operand, max: Operand, *, device: str | None = None) -> Task[Array]:
        """As `minimum`, but where the two are equal, the whole gradient goes to `input`."""

    @blocking_or_async
    def clamp_min(self, input: Operand, min: Operand, *, device: str | None = None) -> Task[Array]:
        """As `maximum`, but where the two are equal, the whole gradient goes to `input`."""

    @blocking_or_async
    def column_stack(self, tensors: Sequence[Operand], *, device: str | None = None) -> Task[Array]:
        """`cat` along the second dimension. A vector is a column."""

    @blocking_or_async
    def conv1d(
        self,
        input: Operand,
        kernel: Operand,
        bias: Operand | None = None,
        stride: int | Sequence[int] = 1,
        padding: int | str | Sequence[int] = 0,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Cross-correlate `input` with `kernel`. Reverse FIR taps to match `np.convolve`."""

    @blocking_or_async
    def conv1d_weight(
        self,
        input: Operand,
        weight_size: int | Sequence[int],
        grad_output: Operand,
        stride: int | Sequence[int] = 1,
        padding: int | str | Sequence[int] = 0,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The gradient for a `conv1d` kernel of `weight_size`, from that of the result."""

    @blocking_or_async
    def conv2d(
        self,
        input: Operand,
        weight: Operand,
        bias: Operand | None = None,
        stride: int | Sequence[int] = 1,
        padding: int | str | Sequence[int] = 0,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Cross-correlate images with `weight`."""

    @blocking_or_async
    def conv2d_weight(
        self,
        input: Operand,
        weight_size: int | Sequence[int],
        grad_output: Operand,
        stride: int | Sequence[int] = 1,
        padding: int | str | Sequence[int] = 0,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The gradient for a `conv2d` weight of `weight_size`, from that of the result."""

    @blocking_or_async
    def conv_transpose1d(
        self,
        input: Operand,
        kernel: Operand,
        bias: Operand | None = None,
        stride: int | Sequence[int] = 1,
        padding: int | str | Sequence[int] = 0,
        output_padding: int | Sequence[int] = 0,
        groups: int = 1,
        dilation: int | Sequence[int] = 1,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The transpose of `conv1d`, which is the gradient for its input."""

    @blocking_or_async
    def conv_transpose2d(
        self,
        input: Operand,
        weight: Operand,
        bias: Operand | None = None,
        stride: int | Sequence[int] = 1,
        padding: int | str | Sequence[int] = 0,
        output_padding: int | Sequence[int] = 0,
        groups: int = 1,
        dilation: int | Sequence[int] = 1,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The transpose of `conv2d`, which is the gradient for its input."""

    @blocking_or_async
    def copy(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """The logical elements of `input`, row-major, bit for bit."""

    @blocking_or_async
    def copy_(self, input: Operand, src: Operand, *, device: str | None = None) -> Task[Array]:
        """Write `src` through the layout of `input`, leaving the rest of its buffer alone."""

    @blocking_or_async
    def copysign(self, input: Operand, other: Operand, *, device: str | None = None) -> Task[Array]:
        """The magnitude of `input`, with the sign of `other`."""

    @blocking_or_async
    def cos(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """The cosine of each element, in radians."""

    @blocking_or_async
    def cosh(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """The hyperbolic cosine of each element."""

    @blocking_or_async
    def cosine_similarity(
        self,
        x1: Operand,
        x2: Operand,
        dim: int = 1,
        eps: float = 1e-08,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The cosine of the angle between vectors along `dim`. A norm counts as at least `eps`."""

    @blocking_or_async
    def count_nonzero(
        self,
        input: Operand,
        dim: int | Sequence[int] | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """How many elements over `dim` are not zero."""

    @blocking_or_async
    def cross(
        self,
        input: Operand,
        other: Operand,
        dim: int | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The cross product along a dimension of size 3, by default the first."""

    @blocking_or_async
    def cross_entropy(
        self,
        input: Operand,
        target: Operand,
        weight: Operand | None = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`nll_loss` of the `log_softmax` over the classes."""

    @blocking_or_async
    def cummax(
        self,
        input: Operand,
        dim: int,
        *,
        device: str | None = None,
    ) -> Task[methods.Cummax[Array]]:
        """For each element, the greatest of it and all before it along `dim`, and that one's
        index."""

    @blocking_or_async
    def cummin(
        self,
        input: Operand,
        dim: int,
        *,
        device: str | None = None,
    ) -> Task[methods.Cummin[Array]]:
        """As `cummax`, for the least element."""

    @blocking_or_async
    def cumprod(
        self,
        input: Operand,
        dim: int,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """As `cumsum`, for the product."""

    @blocking_or_async
    def cumsum(
        self,
        input: Operand,
        dim: int,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """For each element, the sum of it and all before it along `dim`. Dtypes are as for
        `sum`."""

    @blocking_or_async
    def deg2rad(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """Degrees as radians."""

    @blocking_or_async
    def diag(self, input: Operand, diagonal: int = 0, *, device: str | None = None) -> Task[Array]:
        """A matrix's diagonal, or the matrix that has a vector as its diagonal."""

    @blocking_or_async
    def diag_embed(
        self,
        input: Operand,
        offset: int = 0,
        dim1: int = -2,
        dim2: int = -1,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Matrices in `dim1` and `dim2` that are zero, but for the last dimension on a diagonal."""

    @blocking_or_async
    def diagflat(
        self,
        input: Operand,
        offset: int = 0,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The matrix that has all the elements of `input` on one diagonal."""

    @blocking_or_async
    def diff(
        self,
        input: Operand,
        n: int = 1,
        dim: int = -1,
        prepend: Operand | None = None,
        append: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Each element less the one before it along `dim`, taken `n` times. Bools give `!=`."""

    @blocking_or_async
    def dist(
        self,
        input: Operand,
        other: Operand,
        p: float = 2,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The `norm` of `input - other`."""

    @blocking_or_async
    def div(
        self,
        input: Operand,
        other: Operand,
        rounding_mode: str | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input / other`."""

    @blocking_or_async
    def dot(self, input: Operand, tensor: Operand, *, device: str | None = None) -> Task[Array]:
        """The sum of the products of two vectors' elements."""

    @blocking_or_async
    def dropout(
        self,
        input: Operand,
        p: float = 0.5,
        training: bool = True,
        seed: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Zero each element with probability `p`, and divide the others by `1 - p`."""

    @blocking_or_async
    def dropout1d(
        self,
        input: Operand,
        p: float = 0.5,
        training: bool = True,
        seed: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`dropout` of whole channels of `[N, C, L]` or `[C, L]`."""

    @blocking_or_async
    def dropout2d(
        self,
        input: Operand,
        p: float = 0.5,
        training: bool = True,
        seed: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`dropout` of whole channels of `[N, C, ...]`."""

    @blocking_or_async
    def dropout3d(
        self,
        input: Operand,
        p: float = 0.5,
        training: bool = True,
        seed: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`dropout` of whole channels of `[N, C, D, H, W]`, or of `[C, ...]` for any other rank."""

    @blocking_or_async
    def dstack(self, tensors: Sequence[Operand], *, device: str | None = None) -> Task[Array]:
        """`cat` along the third dimension, which vectors and matrices are given."""

    @blocking_or_async
    def einsum(
        self,
        equation: str,
        operands: Sequence[Operand],
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The sum of products that the subscripts describe, as in `"bij,bjk->bik"`."""

    @blocking_or_async
    def elu(self, input: Operand, alpha: float = 1.0, *, device: str | None = None) -> Task[Array]:
        """`input` above zero, else `alpha * (exp(input) - 1)`."""

    @blocking_or_async
    def embedding(
        self,
        ids: Operand,
        table: Operand,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Look up one row of `table` for each id, giving `ids.shape + [hidden]`."""

    @blocking_or_async
    def eq(self, input: Operand, other: Operand, *, device: str | None = None) -> Task[Array]:
        """Whether `input` equals `other`."""

    @blocking_or_async
    def equal(self, input: Operand, other: Operand, *, device: str | None = None) -> Task[Array]:
        """Whether both have the same shape and equal elements. A `Tensor`'s method gives a bool."""

    @blocking_or_async
    def erf(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """The error function of each element."""

    @blocking_or_async
    def erfc(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """`1 - erf(input)`, which keeps its accuracy far above zero."""

    @blocking_or_async
    def erfinv(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """The inverse of `erf`."""

    @blocking_or_async
    def exp(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """e to the power of each element."""

    @blocking_or_async
    def exp2(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """2 to the power of each element."""

    @blocking_or_async
    def expm1(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """`exp(input) - 1`, which keeps its accuracy near zero."""

    @blocking_or_async
    def eye(
        self,
        n: int,
        m: int | None = None,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`n` rows and `m` columns, with ones on the diagonal. By default it is square, and
        float32."""

    @blocking_or_async
    def feature_alpha_dropout(
        self,
        input: Operand,
        p: float = 0.5,
        training: bool = False,
        seed: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`alpha_dropout` of whole channels of `[N, C, ...]`."""

    @blocking_or_async
    def flip(
        self,
        input: Operand,
        dims: int | Sequence[int],
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """A copy with these dimensions reversed. `input[::-1]` is the same as a view."""

    @blocking_or_async
    def fliplr(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """`flip` of the second dimension."""

    @blocking_or_async
    def flipud(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """`flip` of the first dimension."""

    @blocking_or_async
    def float_power(
        self,
        input: Operand,
        exponent: Operand,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`pow` in float64, whatever the operands' dtypes."""

    @blocking_or_async
    def floor(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """Each element rounded down to a whole number."""

    @blocking_or_async
    def floor_divide(
        self,
        input: Operand,
        other: Operand,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`div` with `rounding_mode="floor"`."""

    @blocking_or_async
    def fmax(self, input: Operand, other: Operand, *, device: str | None = None) -> Task[Array]:
        """The greater of `input` and `other`. NaN in just one of them is passed over."""

    @blocking_or_async
    def fmin(self, input: Operand, other: Operand, *, device: str | None = None) -> Task[Array]:
        """The lesser of `input` and `other`. NaN in just one of them is passed over."""

    @blocking_or_async
    def fmod(self, input: Operand, other: Operand, *, device: str | None = None) -> Task[Array]:
        """What division toward zero leaves, with the sign of `input`."""

    @blocking_or_async
    def frac(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """`input - trunc(input)`."""

    @blocking_or_async
    def full(
        self,
        size: int | Sequence[int],
        fill_value: float,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """A tensor of shape `size`, with `fill_value` in every element."""

    @blocking_or_async
    def gather(
        self,
        input: Operand,
        dim: int,
        index: Operand,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """For each element of `index`, that of `input` at the same place but along `dim`."""

    @blocking_or_async
    def ge(self, input: Operand, other: Operand, *, device: str | None = None) -> Task[Array]:
        """Whether `input` is at least `other`."""

    @blocking_or_async
    def gelu(
        self,
        input: Operand,
        approximate: str = "none",
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input` times the normal distribution's CDF, or with `"tanh"` its usual approximation."""

    @blocking_or_async
    def glu(self, input: Operand, dim: int = -1, *, device: str | None = None) -> Task[Array]:
        """The first half of `input` along `dim`, times the sigmoid of the second half."""

    @blocking_or_async
    def group_norm(
        self,
        input: Operand,
        num_groups: int,
        weight: Operand | None = None,
        bias: Operand | None = None,
        eps: float = 1e-05,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """As `batch_norm`, by the mean and the variance of each sample's group of channels."""

    @blocking_or_async
    def gt(self, input: Operand, other: Operand, *, device: str | None = None) -> Task[Array]:
        """Whether `input` is greater than `other`."""

    @blocking_or_async
    def hamming_window(
        self,
        window_length: int,
        periodic: bool = True,
        alpha: float = 0.54,
        beta: float = 0.46,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`alpha` less `beta` times one period of a cosine. The other arguments are
        `hann_window`'s."""

    @blocking_or_async
    def hann_window(
        self,
        window_length: int,
        periodic: bool = True,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """One period of a cosine, raised to run from 0 to 1 and back."""

    @blocking_or_async
    def hardshrink(
        self,
        input: Operand,
        lambd: float = 0.5,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Zero in place of each element whose magnitude is at most `lambd`."""

    @blocking_or_async
    def hardsigmoid(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """`relu6(input + 3) / 6`."""

    @blocking_or_async
    def hardswish(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """`input * hardsigmoid(input)`."""

    @blocking_or_async
    def hardtanh(
        self,
        input: Operand,
        min_val: float = -1,
        max_val: float = 1,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Limit each element to `[min_val, max_val]`, keeping the dtype."""

    @blocking_or_async
    def hardtanh_(
        self,
        input: Operand,
        min_val: float = -1,
        max_val: float = 1,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`hardtanh`, written through the layout of `input`."""

    @blocking_or_async
    def heaviside(
        self,
        input: Operand,
        values: Operand,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """1 where `input` is positive, `values` where it is zero, and 0 elsewhere."""

    @blocking_or_async
    def hstack(self, tensors: Sequence[Operand], *, device: str | None = None) -> Task[Array]:
        """`cat` along the second dimension, or along the only one."""

    @blocking_or_async
    def huber_loss(
        self,
        input: Operand,
        target: Operand,
        reduction: str = "mean",
        delta: float = 1.0,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Half the squared difference up to `delta`, and linear beyond; reduced as in
        `mse_loss`."""

    @blocking_or_async
    def hypot(self, input: Operand, other: Operand, *, device: str | None = None) -> Task[Array]:
        """`sqrt(input ** 2 + other ** 2)`, without overflow on the way."""

    @blocking_or_async
    def im2col(
        self,
        input: Operand,
        kernel_size: int | Sequence[int],
        dilation: int | Sequence[int] = 1,
        padding: int | Sequence[int] = 0,
        stride: int | Sequence[int] = 1,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """What each window of a `conv2d` would read, as `[batch, channels * taps, windows]`."""

    @blocking_or_async
    def index(
        self,
        input: Operand,
        indices: Sequence[Operand],
        dims: int | Sequence[int] | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input[indices]`, for integer tensors that broadcast. A negative index counts from the
        end."""

    @blocking_or_async
    def index_add(
        self,
        input: Operand,
        dim: int,
        index: Operand,
        source: Operand,
        alpha: float = 1,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input`, with `alpha` times each slice of `source` added along `dim` at `index`."""

    @blocking_or_async
    def index_add_(
        self,
        input: Operand,
        dim: int,
        index: Operand,
        source: Operand,
        alpha: float = 1,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`index_add`, written through the layout of `input`."""

    @blocking_or_async
    def index_copy(
        self,
        input: Operand,
        dim: int,
        index: Operand,
        source: Operand,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input`, with its slices along `dim` at `index` replaced by those of `source`."""

    @blocking_or_async
    def index_copy_(
        self,
        input: Operand,
        dim: int,
        index: Operand,
        source: Operand,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`index_copy`, written through the layout of `input`."""

    @blocking_or_async
    def index_fill(
        self,
        input: Operand,
        dim: int,
        index: Operand,
        value: Operand,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input`, with `value` in its slices along `dim` at `index`, which may count from the
        end."""

    @blocking_or_async
    def index_put(
        self,
        input: Operand,
        indices: Sequence[Operand],
        values: Operand,
        accumulate: bool = False,
        dims: int | Sequence[int] | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input`, with `values` written or added to the elements that the op `index` would
        read."""

    @blocking_or_async
    def index_put_(
        self,
        input: Operand,
        indices: Sequence[Operand],
        values: Operand,
        accumulate: bool = False,
        dims: int | Sequence[int] | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`index_put`, written through the layout of `input`."""

    @blocking_or_async
    def index_reduce(
        self,
        input: Operand,
        dim: int,
        index: Operand,
        source: Operand,
        reduce: str,
        include_self: bool = True,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """As `index_add`, but the slices that reach one place are reduced, as by
        `scatter_reduce`."""

    @blocking_or_async
    def index_select(
        self,
        input: Operand,
        dim: int,
        index: Operand,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The slices of `input` along `dim` that the vector `index` names. None may be negative."""

    @blocking_or_async
    def inner(self, input: Operand, other: Operand, *, device: str | None = None) -> Task[Array]:
        """The `dot` of each row of `input` with each row of `other`, along their last
        dimensions."""

    @blocking_or_async
    def instance_norm(
        self,
        input: Operand,
        running_mean: Operand | None = None,
        running_var: Operand | None = None,
        weight: Operand | None = None,
        bias: Operand | None = None,
        use_input_stats: bool = True,
        momentum: float = 0.1,
        eps: float = 1e-05,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """As `batch_norm`, but with `use_input_stats`, by those of each channel of each sample."""

    @blocking_or_async
    def interpolate(
        self,
        input: Operand,
        size: int | Sequence[int] | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
        antialias: bool = False,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Resize the one to three dimensions after `[batch, channels]`, to `size` or by
        `scale_factor`."""

    @blocking_or_async
    def isclose(
        self,
        input: Operand,
        other: Operand,
        rtol: float = 1e-05,
        atol: float = 1e-08,
        equal_nan: bool = False,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Whether `abs(input - other) <= atol + rtol * abs(other)`."""

    @blocking_or_async
    def isfinite(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """Whether each element is neither infinite nor NaN."""

    @blocking_or_async
    def isin(
        self,
        elements: Operand,
        test_elements: Operand,
        assume_unique: bool = False,
        invert: bool = False,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Whether each of `elements` is among `test_elements`, or with `invert`, whether it is
        not."""

    @blocking_or_async
    def isinf(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """Whether each element is infinite."""

    @blocking_or_async
    def isnan(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """Whether each element is NaN."""

    @blocking_or_async
    def isneginf(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """Whether each element is minus infinity."""

    @blocking_or_async
    def isposinf(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """Whether each element is plus infinity."""

    @blocking_or_async
    def kaiser_window(
        self,
        window_length: int,
        periodic: bool = True,
        beta: float = 12.0,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`I0(beta * sqrt(1 - x * x)) / I0(beta)` for x from -1 to 1, where I0 is Bessel's
        function."""

    @blocking_or_async
    def kl_div(
        self,
        input: Operand,
        target: Operand,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        log_target: bool = False,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`target * (log(target) - input)`. `"batchmean"` divides its sum by `len(input)`."""

    @blocking_or_async
    def kron(self, input: Operand, other: Operand, *, device: str | None = None) -> Task[Array]:
        """The Kronecker product: a block of `other` for each element of `input`."""

    @blocking_or_async
    def kthvalue(
        self,
        input: Operand,
        k: int,
        dim: int = -1,
        keepdim: bool = False,
        *,
        device: str | None = None,
    ) -> Task[methods.Kthvalue[Array]]:
        """The element that `sort` puts in place `k` along `dim`, counted from 1, and its index."""

    @blocking_or_async
    def l1_loss(
        self,
        input: Operand,
        target: Operand,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`abs(input - target)`, reduced as in `mse_loss`."""

    @blocking_or_async
    def layer_norm(
        self,
        input: Operand,
        normalized_shape: int | Sequence[int],
        weight: Operand | None = None,
        bias: Operand | None = None,
        eps: float = 1e-05,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`(input - mean) / sqrt(variance + eps) * weight + bias`, over the last dimensions."""

    @blocking_or_async
    def le(self, input: Operand, other: Operand, *, device: str | None = None) -> Task[Array]:
        """Whether `input` is at most `other`."""

    @blocking_or_async
    def leaky_relu(
        self,
        input: Operand,
        negative_slope: float = 0.01,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input` above zero, else `negative_slope * input`."""

    @blocking_or_async
    def lerp(
        self,
        input: Operand,
        end: Operand,
        weight: Operand,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input + weight * (end - input)`. A weight of 1 gives exactly `end`."""

    @blocking_or_async
    def linear(
        self,
        input: Operand,
        weight: Operand,
        bias: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input @ weight.T + bias`."""

    @blocking_or_async
    def linspace(
        self,
        start: float,
        end: float,
        steps: int,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`steps` evenly spaced numbers from `start` to `end`. The dtype is float32 by default."""

    @blocking_or_async
    def log(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """The natural logarithm of each element."""

    @blocking_or_async
    def log10(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """The logarithm of each element, to base 10."""

    @blocking_or_async
    def log1p(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """`log(1 + input)`, which keeps its accuracy near zero."""

    @blocking_or_async
    def log2(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """The logarithm of each element, to base 2."""

    @blocking_or_async
    def log_softmax(
        self,
        input: Operand,
        dim: int,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The logarithm of `softmax`, without its underflow."""

    @blocking_or_async
    def logaddexp(
        self,
        input: Operand,
        other: Operand,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`log(exp(input) + exp(other))`, without overflow."""

    @blocking_or_async
    def logaddexp2(
        self,
        input: Operand,
        other: Operand,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`log2(exp2(input) + exp2(other))`, without overflow."""

    @blocking_or_async
    def logcumsumexp(self, input: Operand, dim: int, *, device: str | None = None) -> Task[Array]:
        """`log(cumsum(exp(input)))` along `dim`, without its overflow."""

    @blocking_or_async
    def logical_and(
        self,
        input: Operand,
        other: Operand,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Whether neither `input` nor `other` is zero."""

    @blocking_or_async
    def logical_not(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """Whether each element is zero."""

    @blocking_or_async
    def logical_or(
        self,
        input: Operand,
        other: Operand,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Whether `input` or `other` is not zero."""

    @blocking_or_async
    def logical_xor(
        self,
        input: Operand,
        other: Operand,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Whether just one of `input` and `other` is zero."""

    @blocking_or_async
    def logit(
        self,
        input: Operand,
        eps: float | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`log(input / (1 - input))`. With `eps`, `input` is first limited to `[eps, 1 - eps]`."""

    @blocking_or_async
    def logsigmoid(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """`log(sigmoid(input))`, without overflow."""

    @blocking_or_async
    def logspace(
        self,
        start: float,
        end: float,
        steps: int,
        base: float = 10.0,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`base` to the power of each element of `linspace(start, end, steps)`."""

    @blocking_or_async
    def logsumexp(
        self,
        input: Operand,
        dim: int | Sequence[int],
        keepdim: bool = False,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`log(sum(exp(input)))` over `dim`, without its overflow. Integers give float32."""

    @blocking_or_async
    def lt(self, input: Operand, other: Operand, *, device: str | None = None) -> Task[Array]:
        """Whether `input` is less than `other`."""

    @blocking_or_async
    def masked_fill(
        self,
        input: Operand,
        mask: Operand,
        value: Operand,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input`, with `value` wherever the bool `mask` is true. The two broadcast."""

    @blocking_or_async
    def masked_scatter(
        self,
        input: Operand,
        mask: Operand,
        source: Operand,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input`, with the elements of `source` in turn wherever the bool `mask` is true."""

    @blocking_or_async
    def masked_select(
        self,
        input: Operand,
        mask: Operand,
        size: int | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """A vector of the elements of `input` where the bool `mask` is true. The two broadcast."""

    @blocking_or_async
    def matmul(self, input: Operand, other: Operand, *, device: str | None = None) -> Task[Array]:
        """The matrix product over the last two dimensions. The others broadcast."""

    @blocking_or_async
    def max(self, /, *args: Any, device: str | None = None, **kwargs: Any) -> Task[Any]:
        """The greatest element; or with `dim`, the greatest along it and their indices."""

    @blocking_or_async
    def max_pool1d(self, /, *args: Any, device: str | None = None, **kwargs: Any) -> Task[Any]:
        """As `max_pool2d`, over the last dimension."""

    @blocking_or_async
    def max_pool2d(self, /, *args: Any, device: str | None = None, **kwargs: Any) -> Task[Any]:
        """The maximum of each window of `[batch, channels, height, width]`, or of that without
        `batch`."""

    @blocking_or_async
    def max_pool3d(self, /, *args: Any, device: str | None = None, **kwargs: Any) -> Task[Any]:
        """As `max_pool2d`, over the last three dimensions."""

    @blocking_or_async
    def maximum(self, input: Operand, other: Operand, *, device: str | None = None) -> Task[Array]:
        """The greater of `input` and `other`. NaN in either gives NaN."""

    @blocking_or_async
    def mean(
        self,
        input: Operand,
        dim: int | Sequence[int] | None = None,
        keepdim: bool = False,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The mean over `dim`, as for `sum`. Integers need a float `dtype`."""

    @blocking_or_async
    def median(self, /, *args: Any, device: str | None = None, **kwargs: Any) -> Task[Any]:
        """The middle element, or the lesser of two; with `dim`, those along it and their
        indices."""

    @blocking_or_async
    def min(self, /, *args: Any, device: str | None = None, **kwargs: Any) -> Task[Any]:
        """As `max`, for the least element."""

    @blocking_or_async
    def minimum(self, input: Operand, other: Operand, *, device: str | None = None) -> Task[Array]:
        """The lesser of `input` and `other`. NaN in either gives NaN."""

    @blocking_or_async
    def mish(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """`input * tanh(softplus(input))`."""

    @blocking_or_async
    def mm(self, input: Operand, mat2: Operand, *, device: str | None = None) -> Task[Array]:
        """`matmul` of two matrices."""

    @blocking_or_async
    def mse_loss(
        self,
        input: Operand,
        target: Operand,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`(input - target) ** 2`: its mean, its sum, or with `"none"` each element."""

    @blocking_or_async
    def msort(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """The elements in order along the first dimension."""

    @blocking_or_async
    def mul(self, input: Operand, other: Operand, *, device: str | None = None) -> Task[Array]:
        """The product of `input` and `other`."""

    @blocking_or_async
    def multinomial(
        self,
        input: Operand,
        num_samples: int,
        replacement: bool = False,
        seed: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Indices into a vector of weights, or into each row of a matrix, drawn in their
        proportions."""

    @blocking_or_async
    def mv(self, input: Operand, vec: Operand, *, device: str | None = None) -> Task[Array]:
        """`matmul` of a matrix and a vector."""

    @blocking_or_async
    def nan_to_num(
        self,
        input: Operand,
        nan: float = 0.0,
        posinf: float | None = None,
        neginf: float | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Replace NaN and the infinities; those by default with the dtype's greatest and least."""

    @blocking_or_async
    def nanmean(
        self,
        input: Operand,
        dim: int | Sequence[int] | None = None,
        keepdim: bool = False,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """As `mean`, of the elements that are not NaN."""

    @blocking_or_async
    def nanmedian(self, /, *args: Any, device: str | None = None, **kwargs: Any) -> Task[Any]:
        """As `median`, of the elements that are not NaN."""

    @blocking_or_async
    def nanquantile(
        self,
        input: Operand,
        q: Operand,
        dim: int | None = None,
        keepdim: bool = False,
        interpolation: str = "linear",
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """As `quantile`, of the elements that are not NaN."""

    @blocking_or_async
    def nansum(
        self,
        input: Operand,
        dim: int | Sequence[int] | None = None,
        keepdim: bool = False,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """As `sum`, with zero for each NaN."""

    @blocking_or_async
    def ne(self, input: Operand, other: Operand, *, device: str | None = None) -> Task[Array]:
        """Whether `input` differs from `other`, as NaN always does."""

    @blocking_or_async
    def neg(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """Each element with the other sign."""

    @blocking_or_async
    def nll_loss(
        self,
        input: Operand,
        target: Operand,
        weight: Operand | None = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: str = "mean",
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Minus the log-probability of each target's class, times that class's `weight`."""

    @blocking_or_async
    def nonzero(
        self,
        input: Operand,
        size: int | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """A row of coordinates for each element that is not zero, in row-major order."""

    @blocking_or_async
    def nonzero_static(
        self,
        input: Operand,
        size: int,
        fill_value: int = -1,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The first `size` rows of `nonzero`, with rows of `fill_value` for any that are
        missing."""

    @blocking_or_async
    def norm(
        self,
        input: Operand,
        p: float | str = "fro",
        dim: int | Sequence[int] | None = None,
        keepdim: bool = False,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`sum(abs(input) ** p) ** (1 / p)` over `dim`, after a cast to `dtype`."""

    @blocking_or_async
    def normal(
        self,
        mean: Operand = 0.0,
        std: Operand = 1.0,
        size: int | Sequence[int] | None = None,
        dtype: DTypeLike | None = None,
        seed: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Normal numbers with this mean and standard deviation, which are numbers or tensors."""

    @blocking_or_async
    def normalize(
        self,
        input: Operand,
        p: float = 2.0,
        dim: int | Sequence[int] = 1,
        eps: float = 1e-12,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input` over its `p`-norm along `dim`, or over `eps` where that is more."""

    @blocking_or_async
    def one_hot(
        self,
        input: Operand,
        num_classes: int = -1,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """For each class in `input`, an int64 row of `num_classes` zeros with a 1 at that class."""

    @blocking_or_async
    def outer(self, input: Operand, vec2: Operand, *, device: str | None = None) -> Task[Array]:
        """The matrix of the products of two vectors' elements. Dtypes promote."""

    @blocking_or_async
    def pad(
        self,
        input: Operand,
        pad: int | Sequence[int],
        mode: str = "constant",
        value: float | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Add elements before and after some dimensions, or remove them (negative amounts)."""

    @blocking_or_async
    def pairwise_distance(
        self,
        x1: Operand,
        x2: Operand,
        p: float = 2.0,
        eps: float = 1e-06,
        keepdim: bool = False,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The `p`-norm of `x1 - x2 + eps` along the last dimension."""

    @blocking_or_async
    def pixel_shuffle(
        self,
        input: Operand,
        upscale_factor: int,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`[..., c * r * r, h, w]` as `[..., c, h * r, w * r]`: r * r channels fill each square."""

    @blocking_or_async
    def pixel_unshuffle(
        self,
        input: Operand,
        downscale_factor: int,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The inverse of `pixel_shuffle`."""

    @blocking_or_async
    def positive(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """Each element as it is."""

    @blocking_or_async
    def pow(self, input: Operand, exponent: Operand, *, device: str | None = None) -> Task[Array]:
        """`input` to the power of `exponent`."""

    @blocking_or_async
    def prelu(self, input: Operand, weight: Operand, *, device: str | None = None) -> Task[Array]:
        """`leaky_relu` whose slope is `weight`: one for all, or one for each channel of dimension
        1."""

    @blocking_or_async
    def prod(
        self,
        input: Operand,
        dim: int | None = None,
        keepdim: bool = False,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The product over one dimension, or by default over all. Dtypes are as for `sum`."""

    @blocking_or_async
    def put(
        self,
        input: Operand,
        index: Operand,
        source: Operand,
        accumulate: bool = False,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input`, with the elements of `source` written or added to those that `take` would
        read."""

    @blocking_or_async
    def quantile(
        self,
        input: Operand,
        q: Operand,
        dim: int | None = None,
        keepdim: bool = False,
        interpolation: str = "linear",
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The value that a share `q` of the elements along `dim` lie below. Any NaN gives NaN."""

    @blocking_or_async
    def rad2deg(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """Radians as degrees."""

    @blocking_or_async
    def rand(
        self,
        size: int | Sequence[int],
        dtype: DTypeLike | None = None,
        seed: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Uniform numbers from 0 to just below 1. The dtype is float32 by default."""

    @blocking_or_async
    def randint(
        self,
        low: int,
        high: int,
        size: int | Sequence[int],
        dtype: DTypeLike | None = None,
        seed: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Uniform integers from `low` to just before `high`. The dtype is int64 by default."""

    @blocking_or_async
    def randn(
        self,
        size: int | Sequence[int],
        dtype: DTypeLike | None = None,
        seed: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Normal numbers with mean 0 and variance 1. The dtype is float32 by default."""

    @blocking_or_async
    def randperm(
        self,
        n: int,
        dtype: DTypeLike | None = None,
        seed: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The integers from 0 to just before `n`, in a random order. The dtype is int64 by
        default."""

    @blocking_or_async
    def reciprocal(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """One over each element."""

    @blocking_or_async
    def relu(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """Zero in place of each negative element."""

    @blocking_or_async
    def relu6(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """Each element limited to `[0, 6]`."""

    @blocking_or_async
    def remainder(
        self,
        input: Operand,
        other: Operand,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """What floor division leaves, with the sign of `other`."""

    @blocking_or_async
    def repeat(
        self,
        input: Operand,
        repeats: int | Sequence[int],
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input`, so many times over along each dimension. Further ones are added in front."""

    @blocking_or_async
    def repeat_interleave(
        self,
        input: Operand,
        repeats: Operand | None = None,
        dim: int | None = None,
        output_size: int | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Each slice of `input` along `dim`, `repeats` times in a row. No `dim` flattens it
        first."""

    @blocking_or_async
    def rms_norm(
        self,
        input: Operand,
        normalized_shape: int | Sequence[int],
        weight: Operand | None = None,
        eps: float | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input / sqrt(mean(input ** 2) + eps) * weight`, over the last dimensions."""

    @blocking_or_async
    def roll(
        self,
        input: Operand,
        shifts: int | Sequence[int],
        dims: int | Sequence[int] = (),
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Shift the elements along each of `dims`, or else as if flat. They wrap round."""

    @blocking_or_async
    def rot90(
        self,
        input: Operand,
        k: int = 1,
        dims: int | Sequence[int] = (0, 1),
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input`, turned `k` quarter turns from the first of `dims` toward the second."""

    @blocking_or_async
    def round(self, input: Operand, decimals: int = 0, *, device: str | None = None) -> Task[Array]:
        """Each element rounded to `decimals` places, with ties going to the even digit."""

    @blocking_or_async
    def rsqrt(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """One over the square root of each element."""

    @blocking_or_async
    def rsub(
        self,
        input: Operand,
        other: Operand,
        alpha: float = 1,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`other - alpha * input`."""

    @blocking_or_async
    def scaled_dot_product_attention(
        self,
        query: Operand,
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
    ) -> Task[Array]:
        """`softmax(query @ key.mT * scale + attn_mask) @ value`, without holding all the scores."""

    @blocking_or_async
    def scatter(
        self,
        input: Operand,
        dim: int,
        index: Operand,
        src: Operand,
        reduce: str | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input`, with each element of `src` written at its own place, but along `dim` at
        `index`."""

    @blocking_or_async
    def scatter_(
        self,
        input: Operand,
        dim: int,
        index: Operand,
        src: Operand,
        reduce: str | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`scatter`, written through the layout of `input`."""

    @blocking_or_async
    def scatter_add(
        self,
        input: Operand,
        dim: int,
        index: Operand,
        src: Operand,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """As `scatter`, but the elements are added."""

    @blocking_or_async
    def scatter_add_(
        self,
        input: Operand,
        dim: int,
        index: Operand,
        src: Operand,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`scatter_add`, written through the layout of `input`."""

    @blocking_or_async
    def scatter_reduce(
        self,
        input: Operand,
        dim: int,
        index: Operand,
        src: Operand,
        reduce: str,
        include_self: bool = True,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """As `scatter`, but all the elements that reach one place are reduced."""

    @blocking_or_async
    def searchsorted(
        self,
        sorted_sequence: Operand,
        input: Operand,
        out_int32: bool = False,
        right: bool = False,
        side: str | None = None,
        sorter: Operand | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """For each element of `input`, how many in the last dimension of `sorted_sequence` are
        less."""

    @blocking_or_async
    def selu(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """About `1.0507 * elu(input, 1.6733)`, which keeps a mean of 0 and a variance of 1."""

    @blocking_or_async
    def sigmoid(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """`1 / (1 + exp(-input))`."""

    @blocking_or_async
    def sign(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """1 for a positive element, -1 for a negative one, and 0 for zero or NaN."""

    @blocking_or_async
    def signbit(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """Whether each element has a minus sign, as -0.0 does."""

    @blocking_or_async
    def silu(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """`input * sigmoid(input)`."""

    @blocking_or_async
    def sin(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """The sine of each element, in radians."""

    @blocking_or_async
    def sinc(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """`sin(pi * input) / (pi * input)`, and 1 at zero."""

    @blocking_or_async
    def sinh(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """The hyperbolic sine of each element."""

    @blocking_or_async
    def smooth_l1_loss(
        self,
        input: Operand,
        target: Operand,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        beta: float = 1.0,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`huber_loss` with `beta` as its `delta`, divided by `beta`. For 0 it is `l1_loss`."""

    @blocking_or_async
    def softmax(
        self,
        input: Operand,
        dim: int,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`exp(input)`, scaled to add up to 1 along `dim`, after a cast to `dtype`."""

    @blocking_or_async
    def softmin(
        self,
        input: Operand,
        dim: int,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`softmax` of `-input`."""

    @blocking_or_async
    def softplus(
        self,
        input: Operand,
        beta: float = 1.0,
        threshold: float = 20.0,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`log(1 + exp(beta * input)) / beta`, or `input` where `beta * input` is above
        `threshold`."""

    @blocking_or_async
    def softshrink(
        self,
        input: Operand,
        lambd: float = 0.5,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Each element moved toward zero by `lambd`, but not past it."""

    @blocking_or_async
    def softsign(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """`input / (1 + abs(input))`."""

    @blocking_or_async
    def sort(
        self,
        input: Operand,
        dim: int = -1,
        descending: bool = False,
        stable: bool = False,
        *,
        device: str | None = None,
    ) -> Task[methods.Sort[Array]]:
        """The elements in order along `dim`, and their indices. NaN is greater than all else."""

    @blocking_or_async
    def sqrt(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """The square root of each element."""

    @blocking_or_async
    def square(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """Each element times itself."""

    @blocking_or_async
    def stack(
        self,
        tensors: Sequence[Operand],
        dim: int = 0,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """Tensors of one shape, side by side along a new dimension `dim`. Dtypes promote."""

    @blocking_or_async
    def std(
        self,
        input: Operand,
        dim: int | Sequence[int] | None = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        correction: float | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The square root of `var`."""

    @blocking_or_async
    def std_mean(
        self,
        input: Operand,
        dim: int | Sequence[int] | None = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        correction: float | None = None,
        *,
        device: str | None = None,
    ) -> Task[methods.StdMean[Array]]:
        """`std` and `mean`."""

    @blocking_or_async
    def stft(
        self,
        input: Operand,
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
    ) -> Task[Array]:
        """The short-time Fourier transform of `[L]` or `[N, L]`, as `[..., frequencies, frames,
        2]`."""

    @blocking_or_async
    def sub(
        self,
        input: Operand,
        other: Operand,
        alpha: float = 1,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input - alpha * other`."""

    @blocking_or_async
    def sum(
        self,
        input: Operand,
        dim: int | Sequence[int] | None = None,
        keepdim: bool = False,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The sum over `dim`, which is one dimension, several, or by default all."""

    @blocking_or_async
    def take(self, input: Operand, index: Operand, *, device: str | None = None) -> Task[Array]:
        """The elements of the flattened `input` at `index`, which may count from the end."""

    @blocking_or_async
    def take_along_dim(
        self,
        input: Operand,
        indices: Operand,
        dim: int | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """As `gather`, but the other dimensions broadcast, and an index may count from the end."""

    @blocking_or_async
    def tan(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """The tangent of each element, in radians."""

    @blocking_or_async
    def tanh(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """The hyperbolic tangent of each element."""

    @blocking_or_async
    def tanhshrink(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """`input - tanh(input)`."""

    @blocking_or_async
    def threshold(
        self,
        input: Operand,
        threshold: float,
        value: float,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`value` in place of each element that is at most `threshold`."""

    @blocking_or_async
    def tile(
        self,
        input: Operand,
        dims: int | Sequence[int],
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """As `repeat`, but the counts that are left out in front are 1."""

    @blocking_or_async
    def to_dtype(
        self,
        input: Operand,
        dtype: DTypeLike,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The logical elements of `input` in another dtype."""

    @blocking_or_async
    def topk(
        self,
        input: Operand,
        k: int,
        dim: int = -1,
        largest: bool = True,
        sorted: bool = True,
        *,
        device: str | None = None,
    ) -> Task[methods.Topk[Array]]:
        """The `k` largest elements along `dim`, or else the smallest, and their indices."""

    @blocking_or_async
    def trace(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """The sum of a matrix's diagonal."""

    @blocking_or_async
    def tril(self, input: Operand, diagonal: int = 0, *, device: str | None = None) -> Task[Array]:
        """The matrices in the last two dimensions, with zeros above a diagonal."""

    @blocking_or_async
    def triu(self, input: Operand, diagonal: int = 0, *, device: str | None = None) -> Task[Array]:
        """As `tril`, but with zeros below the diagonal."""

    @blocking_or_async
    def trunc(self, input: Operand, *, device: str | None = None) -> Task[Array]:
        """Each element rounded toward zero."""

    @blocking_or_async
    def unique(
        self,
        input: Operand,
        sorted: bool = True,
        return_inverse: bool = False,
        return_counts: bool = False,
        dim: int | None = None,
        size: int | None = None,
        *,
        device: str | None = None,
    ) -> Task[Any]:
        """The distinct elements, or slices along `dim`, in ascending order. Each NaN is
        distinct."""

    @blocking_or_async
    def unique_consecutive(
        self,
        input: Operand,
        return_inverse: bool = False,
        return_counts: bool = False,
        dim: int | None = None,
        size: int | None = None,
        *,
        device: str | None = None,
    ) -> Task[Any]:
        """As `unique`, but nothing is sorted, so only equal neighbours become one."""

    @blocking_or_async
    def var(
        self,
        input: Operand,
        dim: int | Sequence[int] | None = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        correction: float | None = None,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """The variance over `dim`: the squared distances from the mean, over `count -
        correction`."""

    @blocking_or_async
    def var_mean(
        self,
        input: Operand,
        dim: int | Sequence[int] | None = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        correction: float | None = None,
        *,
        device: str | None = None,
    ) -> Task[methods.VarMean[Array]]:
        """`var` and `mean`."""

    @blocking_or_async
    def vstack(self, tensors: Sequence[Operand], *, device: str | None = None) -> Task[Array]:
        """`cat` along the first dimension. A vector is a row."""

    @blocking_or_async
    def where(
        self,
        condition: Operand,
        input: Operand,
        other: Operand,
        *,
        device: str | None = None,
    ) -> Task[Array]:
        """`input` where `condition` is true, else `other`."""

    @blocking_or_async
    def xlogy(self, input: Operand, other: Operand, *, device: str | None = None) -> Task[Array]:
        """`input * log(other)`, or 0 where `input` is 0 and `other` is not NaN."""
