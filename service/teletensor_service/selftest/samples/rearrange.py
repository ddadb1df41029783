"""Ops that copy elements to other places."""

from collections.abc import Callable
from typing import Any

import numpy as np

from teletensor.spec.dtypes import Array

from .compare import same_values
from .draw import Draw
from .entry import Arguments, Samples

_ELEMENTS = 600


def _diag_embed(input: Array, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Array:
    places, side = np.arange(input.shape[-1]), input.shape[-1] + abs(offset)
    matrices = np.zeros((*input.shape[:-1], side, side), input.dtype)
    matrices[..., places + max(-offset, 0), places + max(offset, 0)] = input
    return np.moveaxis(matrices, (-2, -1), (dim1, dim2))


def _any(draw: Draw, least_rank: int) -> Any:
    return draw.tensor(draw.shape(least_rank, most=_ELEMENTS))


def _small(draw: Draw, rank: int) -> Any:
    return draw.tensor([draw.size(6) for _ in range(rank)])


def _two_dims(draw: Draw, rank: int) -> list[int]:
    return [int(each) - draw.pick(0, rank) for each in draw.rng.permutation(rank)[:2]]


def _draw_flip(draw: Draw) -> Arguments:
    shape = draw.shape(1, most=_ELEMENTS)
    return {"input": draw.tensor(shape), "dims": draw.dims(len(shape))}


def _draw_roll(draw: Draw) -> Arguments:
    arguments = _draw_flip(draw)
    dims = draw.maybe(arguments["dims"])
    return arguments | {"shifts": [draw.integer(-9, 9) for _ in dims or [0]], "dims": dims}


def _draw_rot90(draw: Draw) -> Arguments:
    shape = draw.shape(2, most=_ELEMENTS)
    turns = draw.integer(-5, 5)
    return {"input": draw.tensor(shape), "k": turns, "dims": _two_dims(draw, len(shape))}


def _draw_counts(name: str, fewer: int) -> Callable[[Draw], Arguments]:
    def arguments(draw: Draw) -> Arguments:
        rank = draw.integer(fewer, 3)
        counts = [draw.pick(1, 1, 2, 3) for _ in range(rank + draw.integer(-fewer, 1))]
        return {"input": _small(draw, rank), name: counts}

    return arguments


def _draw_diag_embed(draw: Draw) -> Arguments:
    dim1, dim2 = _two_dims(draw, (rank := draw.integer(1, 3)) + 1)
    return {"input": _small(draw, rank), "offset": draw.integer(-2, 2), "dim1": dim1, "dim2": dim2}


def _draw_alike(draw: Draw) -> Arguments:
    shape = draw.shape(most=_ELEMENTS)
    return {"tensors": [draw.tensor(shape) for _ in range(draw.integer(1, 3))]}


def _moves(
    reference: Callable[..., Any], draw: Callable[[Draw], Arguments], **rest: Any
) -> Samples:
    return Samples(reference, [draw], same_values, count=2, float32_count=12, **rest)


SAMPLES = {
    "flip": _moves(lambda input, dims: np.flip(input, dims), _draw_flip),
    "fliplr": _moves(lambda input: np.fliplr(input), lambda draw: {"input": _any(draw, 2)}),
    "flipud": _moves(lambda input: np.flipud(input), lambda draw: {"input": _any(draw, 1)}),
    "rot90": _moves(
        lambda input, k, dims: np.rot90(input, k, (dims[0] % input.ndim, dims[1] % input.ndim)),
        _draw_rot90,
    ),
    "roll": _moves(lambda input, shifts, dims=None: np.roll(input, shifts, dims), _draw_roll),
    "repeat": _moves(
        lambda input, repeats: np.tile(input, repeats),
        _draw_counts("repeats", 0),
        pytorch=lambda torch, input, repeats: input.repeat(repeats),
    ),
    "tile": _moves(lambda input, dims: np.tile(input, dims), _draw_counts("dims", 1)),
    "diag_embed": _moves(_diag_embed, _draw_diag_embed),
    "diag": _moves(
        lambda input, diagonal: np.diag(input, diagonal),
        lambda draw: {"input": _small(draw, draw.integer(1, 2)), "diagonal": draw.integer(-1, 1)},
    ),
    "diagflat": _moves(
        lambda input, offset: _diag_embed(input.ravel(), offset),
        lambda draw: {"input": _small(draw, draw.integer(0, 2)), "offset": draw.integer(-2, 2)},
    ),
    "hstack": _moves(lambda tensors: np.hstack(tensors), _draw_alike),
    "vstack": _moves(lambda tensors: np.vstack(tensors), _draw_alike),
    "dstack": _moves(lambda tensors: np.dstack(tensors), _draw_alike),
    "column_stack": _moves(lambda tensors: np.column_stack(tensors), _draw_alike),
}
