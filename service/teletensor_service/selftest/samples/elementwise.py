"""Elementwise selection and arithmetic."""

from functools import partial
from typing import Any

import numpy as np

from teletensor.spec.dtypes import ALL, FLOATS, HALVES, NUMBERS, Array, bool_, float32, is_float
from teletensor.spec.errors import DTypeError

from .compare import by_element, same_values, widened
from .draw import Draw
from .elementwise_entries import as_floats, draw_divided, draw_two, exact_binary, exact_unary, light
from .entry import Arguments, Samples
from .values import Values, finite, positive, special


def _draw_where(draw: Draw) -> Arguments:
    shape, dtypes = draw.shape(most=5000), {"condition": bool_, "input": None, "other": None}
    return {
        name: draw.tensor(draw.pick(shape, draw.broadcastable(shape)), special, dtype)
        for name, dtype in dtypes.items()
    }


def _div(input: Array, other: Array, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        dtype = input.dtype if is_float(input.dtype) else float32
        return (as_floats(input) / as_floats(other)).astype(dtype)
    if input.dtype == bool_:
        raise DTypeError("bool")
    # The quotient is rounded to its dtype before it becomes a whole number, but not to 16 bits.
    a, b = (widened(each) if each.dtype in HALVES else each for each in (input, other))
    if rounding_mode == "floor":
        return (a // b).astype(input.dtype)
    return (np.trunc(a / b) if is_float(a.dtype) else (a - np.fmod(a, b)) // b).astype(input.dtype)


def _div_in_pytorch(torch: Any, input: Any, other: Any, **options: Any) -> Any:
    """With a rounding mode, PyTorch would round the 16-bit floats between its steps."""
    if not options.get("rounding_mode") or input.dtype not in (torch.float16, torch.bfloat16):
        return torch.div(input, other, **options)
    return torch.div(input.double(), other.double(), **options).to(input.dtype)


def _draw_three(
    draw: Draw, names: tuple[str, str], values: Values = finite, **more: Any
) -> Arguments:
    shape = draw.shape()
    others = {
        name: draw.tensor(draw.pick(shape, draw.broadcastable(shape)), values) for name in names
    }
    return {"input": draw.tensor(shape), **others, **more}


def _floor_divide_in_pytorch(torch: Any, input: Any, other: Any) -> Any:
    """Its own `floor_divide` has no gradient."""
    return _div_in_pytorch(torch, input, other, rounding_mode="floor")


_draw_terms = partial(_draw_three, names=("tensor1", "tensor2"), value=2)

SAMPLES = {
    "positive": exact_unary(np.positive, NUMBERS),
    "neg": exact_unary(np.negative, NUMBERS),
    "abs": exact_unary(np.abs, NUMBERS),
    "add": Samples(
        lambda input, other, alpha=None: input + (other if alpha is None else alpha * other),
        [draw_two, lambda draw: draw_two(draw, alpha=None if draw.dtype == bool_ else 3)],
        by_element,
    ),
    "sub": Samples(
        lambda input, other, alpha=1: input - alpha * other,
        [draw_two, partial(draw_two, alpha=2)],
        by_element,
        NUMBERS,
    ),
    "mul": Samples(lambda input, other: input * other, [draw_two], by_element),
    "div": Samples(
        _div,
        [partial(draw_divided, rounding_mode=each) for each in (None, "trunc", "floor")],
        by_element,
        rounds=True,
        pytorch=_div_in_pytorch,
    ),
    "remainder": Samples(lambda input, other: input % other, [draw_divided], by_element, NUMBERS),
    "rsub": light(
        lambda input, other, alpha: other - alpha * input,
        [partial(draw_two, alpha=2)],
        by_element,
        NUMBERS,
    ),
    "floor_divide": light(
        partial(_div, rounding_mode="floor"),
        [draw_divided],
        by_element,
        NUMBERS,
        rounds=True,
        pytorch=_floor_divide_in_pytorch,
    ),
    "fmod": light(lambda input, other: np.fmod(input, other), [draw_divided], by_element, NUMBERS),
    "addcmul": light(
        lambda input, tensor1, tensor2, value: input + value * tensor1 * tensor2,
        [_draw_terms],
        by_element,
        NUMBERS,
    ),
    "addcdiv": light(
        lambda input, tensor1, tensor2, value: input + value * tensor1 / tensor2,
        [partial(_draw_terms, values=positive)],
        by_element,
        FLOATS,
        gradient_values=positive,
    ),
    "lerp": light(
        lambda input, end, weight: input + weight * (end - input),
        [partial(_draw_three, names=("end", "weight"))],
        by_element,
        FLOATS,
    ),
    "fmax": exact_binary(np.fmax),
    "fmin": exact_binary(np.fmin),
    "clamp_min": exact_binary(np.maximum, second="min"),
    "clamp_max": exact_binary(np.minimum, second="max"),
    "maximum": exact_binary(np.maximum, tried_dtypes=ALL),
    "minimum": exact_binary(np.minimum),
    "where": Samples(
        lambda condition, input, other: np.where(condition, input, other),
        [_draw_where],
        same_values,
        count=20,
    ),
}
