"""Ops whose result is put together from pieces of their operands."""

from functools import partial
from typing import Any

import numpy as np

from teletensor.spec.dtypes import (
    NAMES,
    Array,
    bfloat16,
    bool_,
    float32,
    float64,
    int64,
    is_float,
    parse_dtype,
    uint8,
)
from teletensor.spec.errors import DTypeError

from .compare import same_bits, same_values
from .copy import cast
from .draw import Draw
from .entry import PYTORCH_NUMBERS, Arguments, Samples
from .values import special

_NUMPY_MODES: dict[str, Any] = {
    "constant": "constant",
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
}


def _promoted(tensors: list[Array]) -> list[Array]:
    floats = {each.dtype for each in tensors if is_float(each.dtype)}
    if len(floats) > 1:
        dtype = float64 if float64 in floats else float32
    elif floats:
        dtype = floats.pop()
    elif is_float(dtype := np.result_type(*tensors)):
        raise DTypeError("no dtype holds both")
    return [cast(each, dtype) for each in tensors]


def _cat(tensors: list[Array], dim: int) -> Array:
    tensors = _promoted(tensors)
    # An empty vector goes with any shape.
    kept = [each for each in tensors if each.shape != (0,)]
    return np.concatenate(kept, dim) if kept else tensors[0]


def _pieces(draw: Draw, shapes: list[Any]) -> list[Any]:
    others = (float32, bool_, uint8, int64, bfloat16) * draw.chance(0.5)
    return [draw.tensor(each, special, draw.other_dtype(draw.dtype, *others)) for each in shapes]


def _draw_cat(draw: Draw) -> Arguments:
    shape = draw.shape(1, most=3000)
    dim, shapes = draw.dim(len(shape)), list[Any]()
    for _ in range(draw.pick(1, 2, 3, 4, 9)):
        own = list(shape)
        own[dim] = draw.pick(0, 1, 2, 3, 4, shape[dim])
        shapes.append([0] if shapes and draw.chance(0.1) else own)
    return {"tensors": _pieces(draw, shapes), "dim": dim}


def _draw_stack(draw: Draw) -> Arguments:
    shape, count = draw.shape(most=3000), draw.pick(1, 2, 3, 4, 9)
    return {"tensors": _pieces(draw, [shape] * count), "dim": draw.dim(len(shape) + 1)}


def _join_cases(draw: Draw) -> dict[str, Arguments]:
    tensors = [draw.tensor((20, 32)), draw.tensor((32, 20)).T]
    return {f"along {dim}": {"tensors": tensors, "dim": dim} for dim in (0, 1)}


def _pad(input: Array, pad: list[int], mode: str, value: float = 0) -> Array:
    pairs = [*zip(pad[::2], pad[1::2], strict=True), *[(0, 0)] * input.ndim][: input.ndim][::-1]
    fill: Any = {"constant_values": np.array(value, input.dtype)} if mode == "constant" else {}
    kept = tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in pairs)
    if mode == "circular":
        return np.pad(input[kept], np.maximum(pairs, 0), "wrap")
    return np.pad(input, np.maximum(pairs, 0), _NUMPY_MODES[mode], **fill)[kept]


def _draw_pad(draw: Draw, mode: str) -> Arguments:
    count = draw.integer(1, 3)
    shape = draw.sizes(*[9] * (count + draw.integer(1, 2)), products=3000)
    pad = []
    for size in shape[::-1][:count]:
        least = -((size - 1) // 2) if draw.chance(0.3) else 0
        most = {"reflect": size - 1, "circular": size + least}.get(mode, 4)
        pad += [draw.integer(least, most), draw.integer(least, most)]
    value = draw.maybe(draw.element()) if mode == "constant" and is_float(draw.dtype) else None
    return {"input": draw.tensor(shape, special), "pad": pad, "mode": mode, "value": value}


def _draw_full(draw: Draw) -> Arguments:
    return {"size": list(draw.shape()), "fill_value": draw.element(), "dtype": NAMES[draw.dtype]}


SAMPLES = {
    "full": Samples(
        lambda size, fill_value, dtype: np.full(size, fill_value, parse_dtype(dtype)),
        [_draw_full],
        same_bits,
    ),
    "cat": Samples(_cat, [_draw_cat], same_values, float32_count=40, cases=_join_cases),
    "stack": Samples(
        lambda tensors, dim: np.stack(_promoted(tensors), dim),
        [_draw_stack],
        same_values,
        float32_count=40,
        cases=_join_cases,
    ),
    "pad": Samples(
        _pad,
        [partial(_draw_pad, mode=mode) for mode in _NUMPY_MODES],
        same_bits,
        count=3,
        pytorch_dtypes=PYTORCH_NUMBERS,
        cases=lambda draw: {
            mode: {"input": draw.tensor((2, 5, 9)), "pad": [3, 2, 0, 1], "mode": mode}
            for mode in _NUMPY_MODES
        },
    ),
}
