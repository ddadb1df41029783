"""Every op in every dtype, on random views, as its entry in the samples describes it.

The other files here hold what an entry cannot say: edge values, messages and very large sizes.
"""

from functools import partial

import numpy as np
import pytest

import teletensor as tt
from support.draws import calls_on_views, check_call
from support.generate import logical
from support.reference import DTYPES, FLOATS
from support.subsets import is_chosen
from teletensor.spec.ops import OPS
from teletensor_service.selftest.samples import SAMPLES, compare
from teletensor_service.selftest.samples.entry import Samples, as_results, described

PYTORCH_REFUSALS = RuntimeError, IndexError


def each_op_and_dtype(dtypes_of, *, whole_on):
    """On other devices, a usual run takes each op in float32, and a fifth of the other pairs."""

    def case(op, dtype):
        is_usual = dtype == tt.float32 or is_chosen(op, dtype, whole_on, one_in=5)
        return pytest.param(op, dtype, marks=() if is_usual else pytest.mark.only_on(*whole_on))

    pairs = [(op, dtype) for op, each in SAMPLES.items() for dtype in each.tried(dtypes_of(each))]
    return pytest.mark.parametrize(("op", "dtype"), [case(*pair) for pair in pairs], ids=str)


def test_every_op_has_an_entry():
    assert OPS.keys() - SAMPLES.keys() == set(), "add these to selftest/samples/<family>.py"
    assert SAMPLES.keys() - OPS.keys() == set()


@pytest.mark.parametrize("op", SAMPLES)
def test_each_listed_dtype_is_one_that_the_samples_run(op):
    with_a_float_dtype_argument = op in ("mean", "softmax", "log_softmax", "softmin")
    with_bool_beside_a_number = op in ("sub", "remainder", "pow")
    if not with_a_float_dtype_argument:
        untried = {*OPS[op].dtypes} - {*SAMPLES[op].dtypes}
        assert untried == ({tt.bool} if with_bool_beside_a_number else set())


# On the emulator, the self-test has every op in every dtype.
@each_op_and_dtype(lambda samples: samples.dtypes, whole_on=("cpu", "cuda"))
def test_the_reference_agrees(run, scaled, op, dtype):
    samples = SAMPLES[op]
    count = (dtype == tt.float32 and samples.float32_count) or samples.count
    for arguments in calls_on_views(op, dtype, scaled, count):
        check_call(run, op, arguments, samples.expected(logical(arguments), dtype))


@pytest.mark.parametrize("op", [op for op in SAMPLES if len(SAMPLES[op].dtypes) < len(DTYPES)])
def test_other_dtypes_are_refused(run, scaled, op):
    for dtype in (each for each in DTYPES if each not in SAMPLES[op].dtypes):
        with pytest.raises(tt.DTypeError):
            run(op, **next(calls_on_views(op, dtype, scaled, 1)))


# A GPU that agrees with the reference, as the CPU does, agrees with PyTorch too.
@pytest.mark.peers
@pytest.mark.only_on("cpu")
@each_op_and_dtype(lambda samples: samples.pytorch_dtypes, whole_on=())
def test_pytorch_agrees(run, pytorch, scaled, op, dtype):
    samples, theirs = SAMPLES[op], partial(pytorch.call, op)
    for number, arguments in enumerate(calls_on_views(op, dtype, scaled, samples.count)):
        arrays = logical(arguments)
        try:
            expected = samples.expected(arrays, dtype, theirs)
        except PYTORCH_REFUSALS:
            is_supported = dtype in samples.dtypes
            expected = samples.expected(arrays, dtype) if is_supported else tt.DTypeError("")
            assert isinstance(expected, tt.Error), f"only PyTorch refuses {described(arrays)}"
        else:
            if number == 0 and dtype in FLOATS:
                # The values came from a call in float64, which says nothing of the dtypes.
                dtypes = [each.dtype for each in as_results(theirs(**arrays))]
                assert [each.dtype for each in expected] == dtypes
        check_call(run, op, arguments, expected)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("how", ["same_bits", "same_values", "by_element", "by_terms", "by_norm"])
def test_each_comparison_notices_a_wrong_result(how, dtype):
    samples = Samples(lambda input: input, [], getattr(compare, how))
    right = np.array([1, -2, np.inf, np.nan], dtype)
    expected = samples.expected({"input": right}, dtype)
    assert samples.problem(right.copy, expected) is None
    slightly_more = 1 + {2: 2**-5, 4: 1e-4, 8: 1e-12}[dtype.itemsize]
    for place, value in [(0, slightly_more), (1, np.nan), (2, -np.inf), (3, 0)]:
        wrong = right.copy()
        wrong[place] = value
        assert samples.problem(wrong.copy, expected)
    other_dtype = tt.float32 if dtype == tt.float64 else tt.float64
    assert "should be" in samples.problem(lambda: right.astype(other_dtype), expected)
    assert "should be" in samples.problem(lambda: right[None], expected)
    assert "2 results" in samples.problem(lambda: (right, right), expected)
    assert "did not raise" in samples.problem(right.copy, tt.ShapeError("empty"))
