"""The calls that the tests draw from an op's entry in the samples, and checking one."""

import math
import zlib

import numpy as np

from teletensor.spec.dtypes import float64, is_float
from teletensor_service.selftest.samples import SAMPLES
from teletensor_service.selftest.samples.draw import Draw
from teletensor_service.selftest.samples.entry import described, drawn, map_tensors
from teletensor_service.selftest.samples.values import finite

from . import generate
from .generate import Strided, logical
from .reference import assert_same_bits

_USUAL_ELEMENTS, _SLOW_ELEMENTS, _LARGE_ELEMENTS = 3000, 50_000, 200_000
_GRADIENT_CALLS, _GRADIENT_CALLS_PER_FORM = 12, 4


class ViewDraw(Draw):
    """Draws `Strided` views of every kind, whose buffers touch memory that faults."""

    def __init__(self, rng, dtype, scaled, may_be_large):
        super().__init__(rng, dtype)
        self._scaled, self._may_be_large = scaled, may_be_large

    def affordable(self, products):
        return self._scaled(products)

    def shape(self, least_rank=0, *, most=None):
        most = most or self._scaled(_LARGE_ELEMENTS)
        if most > _SLOW_ELEMENTS and not self._may_be_large:
            most = _USUAL_ELEMENTS
        shape = generate.shape(self.rng, most)
        return (5,) * (least_rank - len(shape)) + shape

    def tensor(self, shape, values=finite, dtype=None, *, writable=False):
        dtype = self.dtype if dtype is None else dtype
        return generate.view(self.rng, dtype, shape, writable=writable, fill=values)


class GradientDraw(Draw):
    """Draws float64 arrays that are small enough for each element to be nudged in turn."""

    def __init__(self, rng, values):
        super().__init__(rng, float64)
        self._values = values

    def size(self, most):
        return self.integer(1, min(most, 3))

    def shape(self, least_rank=0, *, most=None):
        return tuple(self.pick(1, 2, 2, 3, 3) for _ in range(self.integer(least_rank, 3)))

    def other_dtype(self, *choices):
        return self.dtype

    def element(self, values=finite):
        return super().element(self._values)

    def tensor(self, shape, values=finite, dtype=None, *, writable=False):
        dtype = self.dtype if dtype is None else dtype
        values = self._values if is_float(dtype) else values
        return values(self.rng, dtype, math.prod(shape)).reshape(shape)


def _generator(op, *seeds):
    """Each op has its own stream, so adding an op changes no other op's calls."""
    return np.random.default_rng([zlib.crc32(op.encode()), *seeds])


def calls_on_views(op, dtype, scaled, count):
    """The arguments of `count` calls in each of the op's forms. One in four may be large."""
    for form_number, form in enumerate(SAMPLES[op].draws):
        for number in range(count):
            rng = _generator(op, dtype.num, form_number, number)
            yield drawn(form, ViewDraw(rng, dtype, scaled, may_be_large=number % 4 == 3))


def calls_for_gradients(op):
    """The arguments of small calls in float64, at values where the op is smooth."""
    samples = SAMPLES[op]
    for form_number, form in enumerate(samples.draws):
        for number in range(max(_GRADIENT_CALLS // len(samples.draws), _GRADIENT_CALLS_PER_FORM)):
            rng = _generator(op, form_number, number)
            yield drawn(form, GradientDraw(rng, samples.gradient_values))


def tensors_in(arguments, tensor_type=np.ndarray):
    """The tensors among the arguments, in order, including those within lists."""
    found = []
    map_tensors(found.append, arguments, tensor_type)
    return found


def check_call(run, op, arguments, expected):
    """The results are right, and no byte of an operand changes but an in-place op's elements."""
    views = tensors_in(arguments, Strided)
    buffers, returned = [each.buffer.copy() for each in views], []

    def call():
        returned.append(run(op, **arguments))
        return returned[0]

    problem = SAMPLES[op].problem(call, expected)
    assert problem is None, f"{problem}, for {described(logical(arguments))}"
    for view, buffer in zip(views, buffers, strict=True):
        if returned and op.endswith("_") and view is arguments["input"]:
            buffer[view.indices()] = returned[0]
        assert_same_bits(view.buffer, buffer)
