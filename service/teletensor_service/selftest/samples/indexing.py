"""Selecting by index."""

from typing import Any

import numpy as np

from teletensor.spec.dtypes import ALL, INTEGERS, NAMES, Array, DType, int16, int32, int64
from teletensor.spec.errors import IndexOutOfRangeError

from .compare import same_bits, same_values
from .draw import Draw
from .entry import Arguments, Samples
from .values import below, special


def checked(index: Array, size: int, noun: str = "index") -> Array:
    for place in np.argwhere((index < 0) | (index >= np.int64(size)))[:1].tolist():
        raise IndexOutOfRangeError(f"{noun} {index[tuple(place)]} at position {place}")
    return index.astype(np.int64)


def _index_select(input: Array, dim: int, index: Array) -> Array:
    rows = np.atleast_1d(input)
    selected = rows.take(checked(index, rows.shape[dim]), dim)
    return selected if input.ndim else selected.reshape(())


def _gather(input: Array, dim: int, index: Array) -> Array:
    rows = np.atleast_1d(input)
    places: list[Array] = list(np.indices(index.shape or (1,), sparse=True))
    places[dim] = checked(index, rows.shape[dim])
    return np.asarray(rows[tuple(places)]).reshape(index.shape)


def _index_add(input: Array, dim: int, index: Array, source: Array, alpha: int = 1) -> Array:
    total, places = input.copy(), checked(index, input.shape[dim])
    np.add.at(total.swapaxes(0, dim), places, (alpha * source.swapaxes(0, dim)).astype(total.dtype))
    return total


def _index_copy(input: Array, dim: int, index: Array, source: Array) -> Array:
    result = input.copy()
    result.swapaxes(0, dim)[checked(index, input.shape[dim])] = source.swapaxes(0, dim)
    return result


def _draw_embedding(draw: Draw) -> Arguments:
    rows, width = draw.size(1000), 0 if draw.chance(0.03) else draw.size(400)
    ids = draw.indices(draw.shape(most=3000), rows)
    return {"ids": ids, "table": draw.tensor((rows, width), special)}


def index_count(draw: Draw, size: int) -> int:
    """An empty dimension has no valid index."""
    return draw.size(12) if size and draw.chance(0.9) else 0


def _draw_selection(draw: Draw, is_gather: bool = False) -> Arguments:
    shape = draw.shape(most=3000)
    dim, wanted = draw.dim(len(shape)), [draw.integer(min(each, 1), each) for each in shape]
    size, count = (shape[dim], index_count(draw, shape[dim])) if shape else (1, 1)
    if shape:
        wanted[dim] = count
    index = draw.indices(wanted if is_gather else [count], size)
    return {"input": draw.tensor(shape, special), "dim": dim, "index": index}


def _draw_index_add(draw: Draw) -> Arguments:
    shape = draw.shape(1, most=3000)
    dim, source = draw.dim(len(shape)), list(shape)
    source[dim] = index_count(draw, shape[dim])
    return {
        "input": draw.tensor(shape, writable=True),
        "dim": dim,
        # With so few places to go, indices repeat.
        "index": draw.indices([source[dim]], min(shape[dim], 5)),
        "source": draw.tensor(source),
        "alpha": True if draw.dtype.kind == "b" else draw.pick(1, 3),
    }


def all_alike(rng: np.random.Generator, dtype: DType, count: int) -> Array:
    return special(rng, dtype, 1).repeat(count)


def _draw_index_copy(draw: Draw) -> Arguments:
    """A view of the indices may repeat one. So the slices are alike, since a GPU chooses freely."""
    shape = draw.shape(1, most=3000)
    dim, source = draw.dim(len(shape)), list(shape)
    source[dim] = count = min(index_count(draw, shape[dim]), draw.pick(1, 12), shape[dim])

    def in_turn(rng: np.random.Generator, dtype: DType, count: int) -> Array:
        size = min(max(shape[dim], 1), np.iinfo(dtype).max)
        return ((int(rng.integers(min(size, 2**31))) + np.arange(count)) % size).astype(dtype)

    return {
        "input": draw.tensor(shape, special, writable=True),
        "dim": dim,
        "index": draw.tensor((count,), in_turn, draw.pick(*INTEGERS)),
        "source": draw.tensor(source, special if count == 1 else all_alike),
    }


def _index_copy_cases(draw: Draw) -> dict[str, Arguments]:
    x, source, index = draw.tensor((3, 9, 32)), draw.tensor((3, 2, 32)), np.array([7, 0])
    return {
        "rows": {"input": x, "dim": 1, "index": index, "source": source},
        "transposed": {"input": x.copy().mT, "dim": 2, "index": index, "source": source.mT},
        "a bad index": {"input": x.copy(), "dim": 1, "index": index + 2, "source": source},
    }


def _embedding_cases(draw: Draw) -> dict[str, Arguments]:
    tables = draw.tensor((7, 101)).T, draw.tensor((101, 48))
    cases = {
        f"{NAMES[dtype]} ids": {
            "ids": draw.tensor((5, 9), below(101), dtype).T,
            "table": tables[number % 2],
        }
        for number, dtype in enumerate(INTEGERS)
    }
    return cases | {"a bad id": {"ids": np.array([[0, 1, 2], [3, -7, 101]]), "table": tables[1]}}


def _index_select_cases(draw: Draw) -> dict[str, Arguments]:
    x, index = draw.tensor((3, 101, 32)), draw.tensor((20,), below(101), int32)
    return {
        "rows": {"input": x, "dim": 1, "index": index},
        "transposed": {"input": x.mT, "dim": 2, "index": index},
        "a bad index, and no result": {"input": x[:0], "dim": 2, "index": np.array([31, 32, -1])},
    }


def _gather_cases(draw: Draw) -> dict[str, Arguments]:
    x, index = draw.tensor((9, 101)), draw.tensor((30, 7), below(101), int64).T
    return {
        "rows": {"input": x, "dim": 1, "index": index},
        "a bad index": {"input": x, "dim": 0, "index": np.array([[0, 9], [-1, 2]]).T},
    }


def _index_add_cases(draw: Draw) -> dict[str, Arguments]:
    target, source = {"input": draw.tensor((3, 101, 8)), "dim": 1}, draw.tensor((3, 300, 8))
    index = draw.tensor((300,), below(101), int16)
    return {
        "repeated indices": {**target, "index": index, "source": source},
        "a bad index": {**target, "index": np.array([5, 101]), "source": source[:, :2]},
    }


def with_long_index(name: str) -> Any:
    """PyTorch's function of this name, which wants its index in int64."""
    return lambda torch, index, **rest: getattr(torch, name)(index=index.long(), **rest)


SAMPLES = {
    "embedding": Samples(
        lambda ids, table: table[checked(ids, len(table), "id")],
        [_draw_embedding],
        same_bits,
        count=32,
        pytorch=lambda torch, ids, table: torch.embedding(table, ids.long()),
        pytorch_dtypes=ALL,
        cases=_embedding_cases,
    ),
    "index_select": Samples(
        _index_select,
        [_draw_selection],
        same_bits,
        count=15,
        pytorch=with_long_index("index_select"),
        cases=_index_select_cases,
    ),
    "gather": Samples(
        _gather,
        [lambda draw: _draw_selection(draw, is_gather=True)],
        # PyTorch's gather changes the bits of a NaN in bfloat16.
        same_values,
        count=15,
        pytorch=with_long_index("gather"),
        cases=_gather_cases,
    ),
    **{
        name: Samples(
            _index_add,
            [_draw_index_add],
            count=count,
            pytorch=with_long_index("index_add"),
            cases=_index_add_cases,
        )
        for name, count in (("index_add", 13), ("index_add_", 2))
    },
    **{
        name: Samples(
            _index_copy,
            [_draw_index_copy],
            same_values,
            count=12,
            pytorch=with_long_index("index_copy"),
            cases=_index_copy_cases,
        )
        for name in ("index_copy", "index_copy_")
    },
}
