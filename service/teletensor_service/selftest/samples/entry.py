"""What an op's entry holds, and how a call is checked against it."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from teletensor.spec import dtypes
from teletensor.spec.dtypes import ALL, NAMES, Array, DType, is_float, parse_dtype
from teletensor.spec.errors import Error

from .compare import Comparison, Expected, by_norm, by_terms, same_bits, same_values, widened
from .draw import Draw, Shape
from .values import Values, finite

# By parameter name. None stands for an argument that is left out.
Arguments = dict[str, Any]
Cases = Callable[[Draw], dict[str, Arguments]]

EVERY_VIEW = ("row-major", "narrowed", "reversed", "transposed")
# PyTorch stores the wider unsigned integers, but has almost no arithmetic on them.
PYTORCH_DTYPES = tuple(each for each in dtypes.ALL if each.kind != "u" or each.itemsize == 1)
PYTORCH_NUMBERS = tuple(each for each in PYTORCH_DTYPES if each != dtypes.bool_)


@dataclass(frozen=True)
class Samples:
    """An op's entry. Most need only a reference and a way to draw arguments."""

    # Takes the op's arguments by name, and returns an array, or a tuple for several results. It
    # raises the error that the op must raise, with words that the op's message must hold.
    reference: Callable[..., Any]
    # Each gives the arguments of one form of the call. Every kind of test tries every form.
    draws: Sequence[Callable[[Draw], Arguments]]
    # How float results are compared. Integers and bools must always be equal.
    compare: Comparison = by_norm
    # The dtypes that the op computes in. It must refuse the others.
    dtypes: Sequence[DType] = dtypes.ALL
    _: KW_ONLY
    # Whether the reference rounds its own results. `same_bits` and `same_values` imply it. Such a
    # reference gets the operands as they are. Any other gets floats as float64, and a float result
    # is due in the `dtype` argument's dtype, else in the call's, or in float32 if that is no float.
    rounds: bool = False

    # Of `dtypes`, only these are tried. It saves compiling where the others share their code.
    tried_dtypes: Sequence[DType] = ALL
    # How many random calls the kernel tests make, for each form and each dtype.
    count: int = 6
    # The count in float32, for an op whose kernels have many paths that all dtypes share.
    float32_count: int | None = None

    # Takes the `torch` module and then the arguments, as its tensors. By default the function of
    # the op's name is called, from `torch.nn.functional` or else from `torch`.
    pytorch: Callable[..., Any] | None = None
    # In these dtypes the op must refuse what PyTorch refuses, and agree with it otherwise.
    pytorch_dtypes: Sequence[DType] = PYTORCH_DTYPES

    # The gradient tests fill every float operand with these, so the op must be smooth at them.
    gradient_values: Values = finite
    # The float operands for which PyTorch has no gradient.
    constants: Sequence[str] = ()

    # The self-test draws each form on each of these views, and `Draw.shape` gives it this shape.
    views: Sequence[str] = ("row-major", "transposed")
    shape: Shape = (2, 5, 36)
    # Named calls that the self-test makes instead, where only certain shapes reach each kernel.
    cases: Cases | None = None
    # More such calls, made only in float32, and only with the algorithm that the kernel chooses.
    large_cases: Cases | None = None

    def tried(self, among: Sequence[DType]) -> list[DType]:
        """Those of the dtypes that are not left out to save time."""
        return [each for each in among if each in self.tried_dtypes or each not in self.dtypes]

    def widens(self) -> bool:
        return not self.rounds and self.compare not in (same_bits, same_values)

    def expected(
        self, arguments: Arguments, dtype: DType, compute: Callable[..., Any] | None = None
    ) -> list[Expected] | Error:
        """Each result of a call in `dtype`, or its error. `compute` replaces the reference."""
        compute = compute or self.reference
        if self.widens():
            arguments = map_tensors(widened, arguments)
        try:
            with np.errstate(all="ignore"):
                results = as_results(compute(**arguments))
                terms: Sequence[Array | None] = [None] * len(results)
                if self.compare is by_terms and is_float(results[0].dtype):
                    terms = as_results(compute(**map_tensors(_absolute, arguments)))
        except Error as error:
            return error
        return [
            Expected(self._result_dtype(each, arguments, dtype), each, its_terms)
            for each, its_terms in zip(results, terms, strict=True)
        ]

    def _result_dtype(self, result: Array, arguments: Arguments, dtype: DType) -> DType:
        if not self.widens() or not is_float(result.dtype):
            return result.dtype
        if "dtype" in arguments:
            return parse_dtype(arguments["dtype"])
        return dtype if is_float(dtype) else dtypes.float32

    def problem(self, run: Callable[[], Any], expected: list[Expected] | Error) -> str | None:
        """What is wrong with the results of `run`, or with its error. None if all is right."""
        try:
            results = as_results(run())
        except Error as error:
            is_due = isinstance(error, type(expected)) and str(expected) in str(error)
            return None if is_due else str(error)
        if isinstance(expected, Error):
            return f"it did not raise {expected!r}"
        if len(results) != len(expected):
            return f"there are {len(results)} results, and should be {len(expected)}"
        for got, due in zip(results, expected, strict=True):
            if (got.dtype, got.shape) != (due.dtype, due.values.shape):
                return (
                    f"the result is {NAMES[got.dtype]} {list(got.shape)}, "
                    f"and should be {NAMES[due.dtype]} {list(due.values.shape)}"
                )
            if problem := (self.compare if is_float(got.dtype) else same_values)(got, due):
                return problem
        return None


def drawn(form: Callable[[Draw], Arguments], draw: Draw) -> Arguments:
    """The arguments of one call, without those that are left out."""
    return {name: value for name, value in form(draw).items() if value is not None}


def as_results(returned: Any) -> list[Array]:
    several = returned if isinstance(returned, tuple | list) else [returned]
    return [np.asarray(each) for each in several]


def map_tensors(
    function: Callable[[Any], Any], arguments: Arguments, tensor_type: type = np.ndarray
) -> Arguments:
    """The arguments, with `function` applied to each tensor, also within lists."""

    def mapped(value: Any) -> Any:
        if isinstance(value, tensor_type):
            return function(value)
        return [*map(mapped, value)] if isinstance(value, list) else value

    return {name: mapped(value) for name, value in arguments.items()}


def described(arguments: Arguments) -> str:
    """The arguments in a line, with each tensor's dtype and shape in place of its elements."""
    brief = map_tensors(lambda each: f"{NAMES[each.dtype]}{list(each.shape)}", arguments)
    return " ".join(f"{name}={value}" for name, value in brief.items())


def _absolute(array: Array) -> Array:
    return np.asarray(np.abs(array)) if is_float(array.dtype) else array
