"""Each op in each dtype, on views that reach each of its kernels, against plain NumPy."""

import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from teletensor.spec.dtypes import ALL, NAMES, Array, DType, float32
from teletensor.spec.errors import Error
from teletensor.spec.ops import Op
from teletensor.spec.precision import HIGHEST, PRECISIONS

from ..backends.cuda.fast_paths.trial import FLOAT32_TOLERANCES
from .runner import Runner
from .samples import SAMPLES
from .samples.compare import Comparison, Expected, by_norm
from .samples.draw import Draw, Shape
from .samples.entry import Arguments, Samples, described, drawn
from .samples.values import Values, finite

_MOST_PRODUCTS = 20_000


class SelfTestDraw(Draw):
    """Draws small NumPy arrays that are all the same kind of view of row-major ones."""

    def __init__(self, seed: int, dtype: DType, shape: Shape, view: str = "row-major") -> None:
        super().__init__(np.random.default_rng([seed, ALL.index(dtype)]), dtype)
        self._shape, self._view = shape, view

    def shape(self, least_rank: int = 0, *, most: int | None = None) -> Shape:
        return (2,) * (least_rank - len(self._shape)) + self._shape

    def affordable(self, products: int) -> int:
        return min(products, _MOST_PRODUCTS)

    def tensor(
        self,
        shape: Sequence[int],
        values: Values = finite,
        dtype: DType | None = None,
        *,
        writable: bool = False,
    ) -> Array:
        def row_major(*sizes: int) -> Array:
            own = self.dtype if dtype is None else dtype
            return values(self.rng, own, math.prod(sizes)).reshape(sizes)

        if self._view == "row-major" or not shape:
            return row_major(*shape)
        *outer, last = shape
        if self._view == "narrowed":
            return row_major(*outer, last + 3)[..., 1 : last + 1]
        if self._view == "reversed" or not outer:
            return np.flip(row_major(*outer, 2 * last), (0, -1) if outer else 0)[..., ::2]
        return row_major(*outer[:-1], last, outer[-1]).mT


def check_op(runner: Runner, op: Op) -> tuple[int, list[str]]:
    """The number of checks, and a line for each that failed. What the device lacks is left out."""
    samples, count, failures = SAMPLES[op.name], 0, []
    for dtype, algorithms, name, arguments in _calls(runner, op, samples):
        expected = samples.expected(arguments, dtype)
        for algorithm, precision in product(algorithms or ("",), PRECISIONS):
            is_lowered = precision != HIGHEST
            if is_lowered and (dtype != float32 or not algorithm):
                continue
            preferring = runner.preferring(algorithm) if algorithm else nullcontext()
            with preferring, runner.at_precision(precision):
                if is_lowered and not _has_fast_path(runner, op, arguments):
                    continue
                judge = replace(samples, compare=_roughly(precision)) if is_lowered else samples
                problem = judge.problem(partial(runner.run, op.name, **arguments), expected)
            if problem and runner.lacks(op.name, **arguments):
                continue
            count += 1
            if problem:
                how = NAMES[dtype], precision * is_lowered, algorithm, name, described(arguments)
                failures.append(f"{', '.join(filter(None, how))}: {problem}")
            if runner.backend.fault():
                return count, failures
    return count, failures


def _has_fast_path(runner: Runner, op: Op, arguments: Arguments) -> bool:
    try:
        return runner.fast_path(op.name, **arguments) is not None
    except Error:
        # The call at the highest precision reports it.
        return False


def _roughly(precision: str) -> Comparison:
    """By norm, for float32 results whose products may have been rounded."""

    def compare(got: Array, expected: Expected) -> str | None:
        is_finite = np.isfinite(expected.values)
        if not np.array_equal(got[~is_finite], expected.values[~is_finite], equal_nan=True):
            return "a NaN or an infinity is missing"
        exact = expected.values[is_finite]
        error, norm = np.linalg.norm(got[is_finite] - exact), np.linalg.norm(exact)
        if error <= FLOAT32_TOLERANCES[precision] * norm:
            return None
        return f"the error's norm is {error:.1e}, and the result's is {norm:.1e}"

    return compare


def _calls(
    runner: Runner, op: Op, samples: Samples
) -> Iterator[tuple[DType, tuple[str, ...], str, Arguments]]:
    """Each call's dtype, the algorithms to force in turn, its name and its arguments."""
    for dtype in (each for each in samples.tried(op.dtypes) if each in samples.dtypes):
        if dtype not in runner.backend.target.kernels.dtypes:
            continue
        algorithms = runner.algorithms(op.name, dtype)
        for name, arguments in _named_arguments(samples, dtype):
            yield dtype, algorithms, name, arguments
    if samples.large_cases:
        for name, arguments in samples.large_cases(SelfTestDraw(0, float32, samples.shape)).items():
            yield float32, (), name, arguments


def _named_arguments(samples: Samples, dtype: DType) -> Iterator[tuple[str, Arguments]]:
    if samples.cases:
        yield from samples.cases(SelfTestDraw(0, dtype, samples.shape)).items()
        return
    for form in samples.draws:
        for seed, view in enumerate(samples.views):
            yield view, drawn(form, SelfTestDraw(seed, dtype, samples.shape, view))


def too_far(got: Array, exact: Array) -> str | None:
    """What is wrong with a float result, compared by norm. None if it is close enough."""
    return by_norm(got, Expected(got.dtype, exact))
