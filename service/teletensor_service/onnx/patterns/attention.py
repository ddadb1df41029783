"""`softmax(query @ key) @ value`, with scales, masks and casts on the scores between.

The kernel gives zeros for a query whose every score is minus infinity, where the spelled-out form
gives NaN. Some exports replace that NaN by zero, and the pattern takes that step in too.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from teletensor.spec.dtypes import DType, is_float
from teletensor.spec.layout import broadcast_shapes
from teletensor.spec.value import Value

from ..instructions import Instruction
from ..operators import Operator
from ..operators.values import DTYPES, constant, known
from .producers import Producers

# For each operator that may come between the two products, the inputs where the scores may enter.
_SCORE_INPUTS = {"Add": (0, 1), "Cast": (0,), "Div": (0,), "Mul": (0, 1), "Where": (1, 2)}
_MOST_STEPS = 8
# Adding a score to a number at most this leaves that number, so a `Where` with it is a mask.
_ABSORBING = -1e30


class _Step(NamedTuple):
    """An instruction without its names, so that equal layers have equal steps."""

    operator: Operator
    attributes: Mapping[str, Any]
    # The input through which the scores enter, and the number of the others.
    position: int
    others: int

    @classmethod
    def of(cls, instruction: Instruction, position: int = 0) -> "_Step":
        others = len(instruction.inputs) - 1
        return cls(instruction.operator, instruction.attributes, position, others)

    def apply(self, scores: Value, others: Sequence[Value] = ()) -> Value:
        arguments = *others[: self.position], scores, *others[self.position :]
        result: Value = self.operator.function(*arguments, **self.attributes)
        return result


# Instructions, each with the input through which the scores enter.
_Path = list[tuple[Instruction, int]]


def match_attention(producers: Producers, last: Instruction) -> Instruction | None:
    weights, value = last.inputs
    after: list[_Step] = []
    while cast := producers.find_single_use(weights, "Cast"):
        after.insert(0, _Step.of(cast))
        weights = cast.inputs[0]
    guarded = _without_nan_guard(producers, weights)
    softmax = producers.find_single_use(guarded or weights, "Softmax", reads=2 if guarded else 1)
    if softmax is None:
        return None
    for product, path in _paths(producers, softmax.inputs[0], _MOST_STEPS):
        inputs = [factor for name in product.inputs for factor in _factors(producers, name)]
        inputs.append(value)
        for instruction, position in path:
            inputs += (name for at, name in enumerate(instruction.inputs) if at != position)
        before = [_Step.of(*each) for each in path]
        steps = {"before": before, "softmax": _Step.of(softmax), "after": after}
        attributes = {**steps, "is_guarded": guarded is not None}
        return Instruction(_ATTENTION, tuple(inputs), last.outputs, attributes, softmax.label)
    return None


def _without_nan_guard(producers: Producers, name: str) -> str | None:
    """x, if the value is `Where(IsNaN(x), 0, x)`."""
    if where := producers.find_single_use(name, "Where"):
        test = producers.find_single_use(where.inputs[0], "IsNaN")
        fill = producers.constants.get(where.inputs[1])
        is_zero = type(fill) is np.ndarray and fill.shape in ((), (1,)) and not fill.any()
        if test and test.inputs == where.inputs[2:] and is_zero:
            return where.inputs[2]
    return None


def _paths(producers: Producers, name: str, most: int) -> Iterator[tuple[Instruction, _Path]]:
    """Each `MatMul` that leads to the value, with the steps from there."""
    if product := producers.find_single_use(name, "MatMul"):
        yield product, []
    elif most and (step := producers.find_single_use(name, *_SCORE_INPUTS)):
        for position in _SCORE_INPUTS[step.operator.name]:
            for product, steps in _paths(producers, step.inputs[position], most - 1):
                yield product, [*steps, (step, position)]


def _factors(producers: Producers, name: str) -> tuple[str, ...]:
    """Some exports scale the query and the key, and not their product."""
    product = producers.find_single_use(name, "Mul")
    return product.inputs if product else (name, "")


def _attention(
    query: Value,
    query_factor: Value | None,
    key: Value,
    key_factor: Value | None,
    value: Value,
    *operands: Value,
    before: Sequence[_Step],
    softmax: _Step,
    after: Sequence[_Step],
    is_guarded: bool,
) -> Value:
    """`key` is transposed. `operands` are the other inputs of the steps `before` the softmax."""
    remaining = iter(operands)
    others = [[next(remaining) for _ in range(step.others)] for step in before]
    axis = softmax.attributes.get("axis", -1 if 13 in softmax.operator.opsets else 1)
    casts = [step for step in (*before, *after) if step.operator.name == "Cast"]
    dtypes = {DTYPES.get(each.attributes["to"]) for each in casts}
    is_one_dtype = {*dtypes, query.dtype} == {value.dtype} and is_float(value.dtype)
    if is_one_dtype and min(query.ndim, key.ndim, value.ndim) >= 2:
        (q, query_scale), (k, key_scale) = _scaled(query, query_factor), _scaled(key, key_factor)
        scale, mask = _scale_and_mask(value.dtype, before, others, query_scale * key_scale)
        if abs(scale) < 1e30 and _suits_kernel(q, k, value, mask, axis):
            return q.scaled_dot_product_attention(k.mT, value, mask, scale=scale)
    scores = _product(query, query_factor) @ _product(key, key_factor)
    for step, given in zip(before, others, strict=True):
        scores = step.apply(scores, given)
    weights = softmax.apply(scores)
    if is_guarded:
        weights = weights.isnan().where_cond(0, weights)
    for cast in after:
        weights = cast.apply(weights)
    return weights @ value


_ATTENTION = Operator("attention", _attention)


def _product(x: Value, factor: Value | None) -> Value:
    return x if factor is None else x * factor


def _number(value: Value | None) -> float | None:
    """The value of a known scalar, which leaves the shape of any matrix as it is."""
    elements = None if value is None or value.numel() != 1 or value.ndim > 2 else known(value)
    return None if elements is None else float(elements.item())


def _scaled(x: Value, factor: Value | None) -> tuple[Value, float]:
    number = _number(factor)
    return (_product(x, factor), 1.0) if number is None else (x, number)


def _scale_and_mask(
    dtype: DType, steps: Sequence[_Step], others: Sequence[list[Value]], scale: float
) -> tuple[float, Value | None]:
    """The steps as `scores * scale + mask`. The scale is NaN if they are not of that form."""
    mask: Value | None = None
    for step, given in zip(steps, others, strict=True):
        name, number = step.operator.name, _number(given[-1]) if given else None
        if name == "Add":
            mask = given[0] if mask is None else mask + given[0]
        elif name in ("Mul", "Div") and number and mask is None:
            scale = scale * number if name == "Mul" else scale / number
        elif name == "Where" and number is not None and number <= _ABSORBING:
            (condition, fill), kept = given, constant(0, dtype) if mask is None else mask
            mask = condition.where_cond(*((kept, fill) if step.position == 1 else (fill, kept)))
        elif name != "Cast":
            return math.nan, None
    return scale, mask


def _suits_kernel(query: Value, key: Value, value: Value, mask: Value | None, axis: int) -> bool:
    batch = broadcast_shapes(query=query.shape[:-2], key=key.shape[:-2])
    scores = *batch, query.shape[-2], key.shape[-1]
    if mask is not None and (
        mask.dtype != value.dtype or broadcast_shapes(mask=mask.shape, scores=scores) != scores
    ):
        return False
    is_over_keys = axis in (-1, len(scores) - 1)
    return is_over_keys and value.shape[-2] == key.shape[-1]
