"""Writing and accumulating single elements by index."""

from typing import Any

import numpy as np

from teletensor.spec.dtypes import Array, DType, bool_, float64, int64, is_float

from .draw import Draw
from .entry import PYTORCH_NUMBERS, Arguments, Samples
from .indexing import all_alike, checked, index_count, with_long_index
from .values import Values, below, finite, special

_UFUNCS: dict[str, np.ufunc] = {
    **dict.fromkeys(("add", "sum", "mean"), np.add),
    **dict.fromkeys(("multiply", "prod"), np.multiply),
    "amax": np.maximum,
    "amin": np.minimum,
}


def _scatter(
    input: Array,
    dim: int,
    index: Array,
    src: Any,
    reduce: str | None = None,
    include_self: bool = True,
) -> Array:
    if not index.size:
        return input
    total, shape = np.atleast_1d(input).copy(), index.shape or (1,)
    listed: list[Array] = list(np.indices(shape, sparse=True))
    listed[dim] = checked(index, total.shape[dim]).reshape(shape)
    places = tuple(np.broadcast_arrays(*listed))
    if isinstance(src, np.ndarray):
        terms = np.atleast_1d(src)[tuple(map(slice, shape))]
    else:
        terms = np.full(shape, src, input.dtype)
    if reduce is None:
        total[places] = terms
        return total.reshape(input.shape)
    if not include_self:
        total[places] = {"sum": 0, "mean": 0, "prod": 1}.get(reduce, terms)
    if reduce == "mean" and not is_float(input.dtype) and input.dtype.itemsize < 8:
        total = total.astype(int64)
    _UFUNCS[reduce].at(total, places, terms)
    if reduce == "mean":
        counts = np.full(total.shape, include_self, total.dtype)
        np.add.at(counts, places, 1)
        total = (np.divide if is_float(input.dtype) else np.floor_divide)(total, counts.clip(1))
    return total.reshape(input.shape).astype(input.dtype)


def _index_reduce(input: Array, dim: int, index: Array, source: Array, **how: Any) -> Array:
    places = np.broadcast_to(index, source.swapaxes(dim, -1).shape).swapaxes(dim, -1)
    return _scatter(input, dim, places, source, **how)


def _draw_places(draw: Draw, values: Values = finite) -> tuple[Arguments, list[int]]:
    """All arguments but `src`, and the index's shape."""
    shape = draw.shape(most=3000)
    dim, wanted = draw.dim(len(shape)), [draw.integer(min(each, 1), each) for each in shape]
    if shape:
        wanted[dim] = index_count(draw, shape[dim])
    input = draw.tensor(shape, values, writable=True)
    index = draw.indices(wanted, shape[dim] if shape else 1)
    return {"input": input, "dim": dim, "index": index}, wanted


def _draw_assignment(draw: Draw) -> Arguments:
    """Where an index repeats a GPU chooses freely, so there the elements are alike."""
    arguments, shape = _draw_places(draw)
    if shape and shape[arguments["dim"]] > 1:
        is_number = draw.dtype == float64 or draw.chance(0.5)
        return arguments | {"src": draw.element() if is_number else draw.tensor(shape, all_alike)}
    return arguments | {"src": draw.tensor(shape, special)}


def _draw_sum(draw: Draw) -> Arguments:
    arguments, shape = _draw_places(draw)
    return arguments | {"src": draw.element() if draw.chance(0.2) else draw.tensor(shape)}


def _draw_reducing_scatter(draw: Draw) -> Arguments:
    """The gradient tests draw in float64, and "multiply" has no gradient."""
    reduce = "add" if draw.dtype == float64 else draw.pick("add", "multiply")
    return _draw_sum(draw) | {"reduce": reduce}


def _small(rng: np.random.Generator, dtype: DType, count: int) -> Array:
    """PyTorch's sums of integers wrap before it divides them, and ours do not."""
    return (below(8) if dtype.kind in "iu" else finite)(rng, dtype, count)


def _draw_reduction(draw: Draw, *reductions: str) -> Arguments:
    means = () if draw.dtype == bool_ else ("mean",)
    return {"reduce": draw.pick(*reductions, *means), "include_self": draw.chance(0.5)}


def _draw_scatter_reduce(draw: Draw, *reductions: str) -> Arguments:
    arguments, shape = _draw_places(draw, _small)
    return arguments | {"src": draw.tensor(shape, _small)} | _draw_reduction(draw, *reductions)


def _draw_index_reduce(draw: Draw) -> Arguments:
    shape = draw.shape(1, most=3000)
    dim, source = draw.dim(len(shape)), list(shape)
    source[dim] = index_count(draw, shape[dim])
    return {
        "input": draw.tensor(shape, _small),
        "dim": dim,
        "index": draw.indices([source[dim]], shape[dim]),
        "source": draw.tensor(source, _small),
        **_draw_reduction(draw, "prod", "amax", "amin"),
    }


def _scatter_cases(draw: Draw) -> dict[str, Arguments]:
    x, index = draw.tensor((9, 40)), np.argsort(draw.tensor((9, 40), dtype=float64))[:, :7]
    return {
        "rows": {"input": x, "dim": 1, "index": index, "src": draw.tensor((10, 8))},
        "a number": {"input": x.copy().T, "dim": 0, "index": index.T, "src": 1},
        "a bad index": {"input": x.copy(), "dim": 0, "index": np.array([[0, 9]]), "src": 1},
    }


def _in_pytorch(name: str) -> Any:
    """There, scatter_add takes no number, and a scatter that adds has no gradient."""

    def call(torch: Any, input: Any, dim: int, index: Any, src: Any, **how: Any) -> Any:
        src = src if torch.is_tensor(src) else input.new_full(index.shape, src)
        if how.get("reduce") == "add" or name == "scatter_add":
            return torch.scatter_add(input, dim, index.long(), src)
        return getattr(torch, name)(input, dim, index.long(), src, **how)

    return call


def _scatter_add(input: Array, dim: int, index: Array, src: Any) -> Array:
    return _scatter(input, dim, index, src, "sum")


SAMPLES = {
    **{
        name: Samples(
            _scatter,
            [_draw_assignment, _draw_reducing_scatter],
            count=count,
            pytorch=_in_pytorch("scatter"),
            cases=_scatter_cases,
        )
        for name, count in (("scatter", 6), ("scatter_", 2))
    },
    **{
        name: Samples(_scatter_add, [_draw_sum], count=3, pytorch=_in_pytorch("scatter_add"))
        for name in ("scatter_add", "scatter_add_")
    },
    "scatter_reduce": Samples(
        _scatter,
        [
            lambda draw: _draw_scatter_reduce(draw, "sum", "prod"),
            lambda draw: _draw_scatter_reduce(draw, "amax", "amin"),
        ],
        count=5,
        pytorch=_in_pytorch("scatter_reduce"),
    ),
    "index_reduce": Samples(
        _index_reduce,
        [_draw_index_reduce],
        count=2,
        pytorch=with_long_index("index_reduce"),
        pytorch_dtypes=PYTORCH_NUMBERS,
    ),
}
