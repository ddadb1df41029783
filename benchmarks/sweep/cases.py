"""For each op, its awkward calls. A call gets the operands' source and a number of elements."""

from collections.abc import Callable
from typing import Any

from teletensor.spec.ops import ELEMENTWISE

from .operands import Operands

# It gives the positional arguments. A dict at their end holds the keywords.
Arguments = Callable[[Operands, int], tuple[Any, ...]]
CASES: dict[str, dict[str, Arguments]] = {}
# PyTorch has the first two only in `torch.nn.grad`, and its `positive` is a view.
WITHOUT_A_PEER = {"conv1d_weight", "conv2d_weight", "positive"}


def add(names: str, **calls: Arguments) -> None:
    """Underscores in a keyword are the spaces of the call's label."""
    for name in names.split():
        CASES.setdefault(name, {}).update({k.replace("_", " "): v for k, v in calls.items()})


def turned(make: Callable[..., Any], n: int) -> Any:
    return make(1024, n // 1024).T


def short(make: Callable[..., Any], n: int, width: int = 4) -> Any:
    return make(n // width, width)


def images(m: Operands, n: int, channels: int = 32, side: int = 14) -> Any:
    return m.normal(n // (channels * side * side), channels, side, side)


def volumes(m: Operands, n: int) -> Any:
    return m.normal(n // 4096, 8, 8, 8, 8)


def unary(names: str, *others: Any, values: str = "uniform") -> None:
    add(
        names,
        transposed=lambda m, n: (turned(getattr(m, values), n), *others),
        short_rows_with_gaps=lambda m, n: (getattr(m, values)(n // 3, 4)[:, :3], *others),
    )


def binary(names: str, make: Callable[[Operands], Any] = lambda m: m.uniform) -> None:
    add(
        names,
        short_rows_by_a_column=lambda m, n: (make(m)(n // 2, 2), make(m)(n // 2, 1)),
        one_transposed=lambda m, n: (turned(make(m), n), make(m)(n // 1024, 1024)),
    )


def along(names: str, *before: Any, values: str = "normal", **keywords: Any) -> None:
    """Ops that take `dim` after the arguments `before`."""

    def call(make: Callable[[Any, int], Any], dim: int) -> Arguments:
        return lambda m, n: (make(getattr(m, values), n), *before, dim, keywords)

    rows, outer = call(short, 1), call(lambda make, n: make(n // 64, 64), 0)
    add(names, short_rows=rows, outer=outer, transposed=call(turned, 1))


def _integers(m: Operands) -> Callable[..., Any]:
    return lambda *shape: m.below(20, *shape).int()


# Elementwise

unary("clamp clamp_ hardtanh hardtanh_ threshold", 0.2, 0.7)
unary("copy round logit bernoulli")
unary("dropout alpha_dropout", 0.5, True)
unary("pow", 2.5)
unary("to_dtype", "float16")
add("pow", cube=lambda m, n: (m.normal(n), 3))
add("to_dtype", to_half=lambda m, n: (m.normal(n), "float16"))
add("to_dtype", from_half=lambda m, n: (m.normal(n).half(), "float32"))
add("acosh", transposed=lambda m, n: (turned(m.uniform, n) + 1,))
binary("pow copy_ float_power isclose allclose")
binary("bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift", _integers)
add("bitwise_not", transposed=lambda m, n: (turned(_integers(m), n),))
add("equal", transposed=lambda m, n: (x := turned(m.normal, n), x.contiguous()))
add("where", by_a_column=lambda m, n: (m.mask(n // 2, 1), *(short(m.normal, n, 2) for _ in "ab")))
add("lerp addcmul addcdiv", by_a_column=lambda m, n: (*(m.uniform(n // 2, w) for w in (2, 1, 2)),))
add("prelu", by_channel=lambda m, n: (images(m, n, side=4), m.normal(32)))
add("masked_fill", by_a_row=lambda m, n: (short(m.normal, n), m.mask(4), 0.5))
add("dropout1d", short_rows=lambda m, n: (m.normal(n // 64, 16, 4),))
add("dropout2d feature_alpha_dropout", small_images=lambda m, n: (images(m, n, side=4), 0.5, True))
add("dropout3d", volumes=lambda m, n: (volumes(m, n),))

# Reductions, scans and order

along("sum mean amax amin argmax argmin max min var std var_mean std_mean logsumexp nansum nanmean")
along("softmax log_softmax softmin glu cumsum cummax cummin logcumsumexp median nanmedian")
along("sort argsort count_nonzero")
along("prod cumprod", values="uniform")
along("any all", values="mask")
along("norm normalize topk kthvalue", 2)
along("diff", 1)
along("quantile nanquantile", 0.3)
add("aminmax", short_rows=lambda m, n: (short(m.normal, n), {"dim": 1}))
add("sum amax var norm", whole_transposed=lambda m, n: (turned(m.normal, n),))
add("topk", logits=lambda m, n: (m.normal(n // 50_257, 50_257), 50))
add("sort msort", one_row=lambda m, n: (m.normal(n),))
binary("dist")
add("searchsorted", long=lambda m, n: (m.normal(4096).sort()[0], m.normal(n)))
add("bucketize", few=lambda m, n: (turned(m.normal, n).contiguous(), m.normal(9).sort()[0]))
add("unique unique_consecutive bincount", small_integers=lambda m, n: (m.below(1000, n),))
add("isin", few=lambda m, n: (m.below(1000, n), m.below(1000, 50)))

# Indexing

add("embedding", narrow_rows=lambda m, n: (m.below(5000, n // 4), m.normal(5000, 4)))
add("index_select", columns=lambda m, n: (m.normal(1024, n // 1024), 1, m.below(1024, n // 1024)))
add("gather", short_rows=lambda m, n: (short(m.normal, n), 1, m.below(4, n // 4, 4)))
add("take_along_dim", outer=lambda m, n: (short(m.normal, n, 64), m.below(99, n // 64, 64), 0))
add("take", scattered=lambda m, n: (m.normal(n), m.below(n, n)))
add("put", scattered=lambda m, n: (m.normal(n), m.permutation(n), m.normal(n)))
add("index", rows=lambda m, n: (short(m.normal, n), [m.below(n // 4, n // 4)]))
add(
    "index_put index_put_",
    rows=lambda m, n: (short(m.normal, n), [m.permutation(n // 4)], short(m.normal, n)),
)


def _rows_at(m: Operands, n: int) -> tuple[Any, ...]:
    return short(m.normal, n), 0, m.permutation(n // 4), short(m.normal, n)


def _within_rows(m: Operands, n: int) -> tuple[Any, ...]:
    return short(m.normal, n), 1, m.below(4, n // 4, 1), m.normal(n // 4, 1)


add("index_add index_add_ index_copy index_copy_", short_rows=_rows_at)
add("index_reduce", short_rows=lambda m, n: (*_rows_at(m, n), "amax"))
add("index_fill", columns=lambda m, n: (short(m.normal, n, 64), 1, m.below(64, 8), 0.5))
add("scatter scatter_ scatter_add scatter_add_", short_rows=_within_rows)
add("scatter_reduce", short_rows=lambda m, n: (*_within_rows(m, n), "amax"))
add("masked_select", half=lambda m, n: (turned(m.normal, n), m.mask(n // 1024, 1024)))
add("masked_scatter", half=lambda m, n: (m.normal(n), m.mask(n), m.normal(n)))
add("nonzero argwhere", half=lambda m, n: (short(m.mask, n),))
add("nonzero_static", half=lambda m, n: (short(m.mask, n), {"size": n // 4}))
add("one_hot", ten=lambda m, n: (m.below(10, n // 10), 10))
add("repeat_interleave", twice=lambda m, n: (m.normal(n // 2), 2))
add(
    "tril triu",
    small=lambda m, n: (m.normal(n // 64, 8, 8),),
    transposed=lambda m, n: (turned(m.normal, n),),
)

# Rearranging and creation

add("cat stack", short_rows=lambda m, n: ([m.normal(n // 4, 2) for _ in "ab"], 1))
add(
    "hstack vstack dstack column_stack",
    short_rows=lambda m, n: ([m.normal(n // 4, 2) for _ in "ab"],),
)
add("pad", small_images=lambda m, n: (images(m, n), (1, 1, 1, 1)))
add("pad", reflected=lambda m, n: (images(m, n), (1, 1, 1, 1), "reflect"))
add("flip", short_rows=lambda m, n: (short(m.normal, n), [1]))
add("fliplr flipud rot90", short_rows=lambda m, n: (short(m.normal, n),))
add("roll", short_rows=lambda m, n: (short(m.normal, n), 1, 1))
add("repeat tile", short_rows=lambda m, n: (m.normal(n // 8, 2), (1, 4)))
add("diag diagflat", vector=lambda m, n: (m.normal(int(n**0.5)),))
add("diag_embed", short_rows=lambda m, n: (m.normal(n // 16, 4),))
add("pixel_shuffle pixel_unshuffle channel_shuffle", small_images=lambda m, n: (images(m, n), 2))
add("im2col", small_images=lambda m, n: (images(m, n // 9), 3))
add("full", vector=lambda m, n: ((n,), 0.5))
add("rand randn randperm arange hann_window hamming_window", vector=lambda m, n: (n,))
add("blackman_window bartlett_window kaiser_window", vector=lambda m, n: (n,))
add("linspace logspace", vector=lambda m, n: (0, 1, n))
add("eye", square=lambda m, n: (int(n**0.5),))
add("randint", vector=lambda m, n: (0, 1000, (n,)))
add("normal", by_a_column=lambda m, n: (short(m.normal, n), m.uniform(n // 4, 1)))
add("multinomial", logits=lambda m, n: (m.uniform(n // 50_257, 50_257), 1))

# Products

add("matmul mm", tall=lambda m, n: (short(m.normal, n), m.normal(4, 4)))
add("matmul mm", long_sums=lambda m, n: (short(m.normal, n, 16).T, short(m.normal, n, 16)))
add("matmul bmm", small=lambda m, n: (m.normal(n // 64, 8, 8), m.normal(n // 64, 8, 8)))
add("linear inner", few_outputs=lambda m, n: (short(m.normal, n, 64), m.normal(10, 64)))
add("mv", transposed=lambda m, n: (turned(m.normal, n), m.normal(1024)))
add("dot", gaps=lambda m, n: (m.uniform(n, 2)[:, 0], m.uniform(n)))
add("outer", short_rows=lambda m, n: (m.normal(n // 4), m.normal(4)))
add("addmm", tall=lambda m, n: (m.normal(16), short(m.normal, n, 16), m.normal(16, 16)))
add("addmv", tall=lambda m, n: (m.normal(n // 16), short(m.normal, n, 16), m.normal(16)))
add("baddbmm", small=lambda m, n: (*(m.normal(n // 64, 8, 8) for _ in "abc"),))
add("kron", small_blocks=lambda m, n: (m.normal(n // 1024, 256), m.normal(2, 2)))
add("cross", rows=lambda m, n: (m.normal(n // 3, 3), m.normal(n // 3, 3), 1))
add("trace", square=lambda m, n: (m.uniform(int(n**0.5), int(n**0.5)),))
add(
    "einsum",
    heads=lambda m, n: ("bqhd,bkhd->bhqk", *(m.normal(n // 4096, 32, 4, 32) for _ in "qk")),
)
add("cdist", narrow=lambda m, n: (m.normal(n // 1024, 16), m.normal(1024, 16)))
add(
    "cosine_similarity pairwise_distance",
    short_rows=lambda m, n: (*(short(m.normal, n) for _ in "ab"),),
)

# Layers

add("layer_norm rms_norm", short_rows=lambda m, n: (short(m.normal, n, 8), (8,)))
add("group_norm", small_images=lambda m, n: (images(m, n), 8, m.normal(32), m.normal(32)))
add("instance_norm", small_images=lambda m, n: (images(m, n),))
add("batch_norm", training=lambda m, n: (images(m, n), *(m.uniform(32) for _ in "mvwb"), True))
add("batch_norm", rows=lambda m, n: (short(m.normal, n, 32), *(m.uniform(32) for _ in "mvwb")))
add(
    "mse_loss l1_loss smooth_l1_loss huber_loss kl_div",
    one_transposed=CASES["pow"]["one transposed"],
)
add(
    "binary_cross_entropy binary_cross_entropy_with_logits",
    one_transposed=CASES["pow"]["one transposed"],
)
add(
    "cross_entropy nll_loss",
    ten_classes=lambda m, n: (short(m.normal, n, 10), m.below(10, n // 10)),
)
add(
    "scaled_dot_product_attention",
    short=lambda m, n: (*(m.normal(n // 2048, 4, 16, 32) for _ in "qkv"),),
)
add("conv1d conv_transpose1d", short=lambda m, n: (m.normal(n // 512, 16, 32), m.normal(16, 16, 3)))
add("conv2d conv_transpose2d", small_images=lambda m, n: (images(m, n), m.normal(32, 32, 3, 3)))
add("conv2d", depthwise=lambda m, n: (images(m, n), m.normal(32, 1, 3, 3), {"groups": 32}))
add(
    "max_pool1d avg_pool1d adaptive_avg_pool1d adaptive_max_pool1d",
    short=lambda m, n: (m.normal(n // 512, 16, 32), 4),
)
add(
    "max_pool2d avg_pool2d adaptive_avg_pool2d adaptive_max_pool2d",
    small_images=lambda m, n: (images(m, n), 2),
)
add(
    "max_pool3d avg_pool3d adaptive_avg_pool3d adaptive_max_pool3d",
    volumes=lambda m, n: (volumes(m, n), 2),
)
add("interpolate", nearest=lambda m, n: (images(m, n // 4), 28))
add("interpolate", bilinear=lambda m, n: (images(m, n // 4), 28, {"mode": "bilinear"}))
add(
    "stft",
    speech=lambda m, n: (
        m.normal(n // 4),
        400,
        160,
        {"window": m.uniform(400), "return_complex": False},
    ),
)

for _op in (each for each in ELEMENTWISE if each.name not in {*CASES, *WITHOUT_A_PEER}):
    (unary if len(_op.tensor_names) == 1 else binary)(_op.name)
