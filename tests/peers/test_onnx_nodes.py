"""ONNX's own tests of single operators: each is answered rightly, or else refused."""

import collections
import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

from support.engines import make_engine
from support.models import load_onnx, run_loaded
from teletensor.spec.dtypes import bfloat16
from teletensor.spec.errors import Error

pytestmark = pytest.mark.peers

LEAST_PASSED = 1200
# These cases expect the rounding errors of ONNX's reference, so they get a wider (rtol, atol).
WIDENED = {
    # Ten results are exactly 0, and are expected to be within 1e-7 of 1.9e-7.
    "test_dft_inverse": (1e-3, 1e-6),
    "test_dft_inverse_opset19": (1e-3, 1e-6),
    # The reference rounds each step of a softmax to float16, and ends up two units from us.
    "test_attention_4d_causal_fp16_expanded": (2**-9, 1e-7),
}


def load_cases():
    with warnings.catch_warnings():
        # The cases overflow and divide by zero on purpose.
        warnings.simplefilter("ignore")
        return load_model_tests(kind="node")


def as_array(tensor):
    is_proto = isinstance(tensor, onnx.TensorProto)
    return numpy_helper.to_array(tensor) if is_proto else np.asarray(tensor)


def is_random(case, inputs):
    """Then the case's elements come from NumPy's generator, and only types are determined."""
    nodes = case.model.graph.node
    if any(node.op_type == "Bernoulli" or node.op_type.startswith("Random") for node in nodes):
        return True
    dropouts = [node.input for node in nodes if node.op_type == "Dropout" and len(node.input) == 3]
    return any(inputs[ratio] and inputs[is_training] for _, ratio, is_training in dropouts)


def check(engine, case):
    loaded, graph = load_onnx(engine, case.model), case.model.graph
    for given, expected in case.data_sets:
        inputs = {info.name: as_array(each) for info, each in zip(graph.input, given, strict=True)}
        outputs = run_loaded(engine, loaded, inputs)
        for info, each in zip(graph.output, expected, strict=True):
            got, due = outputs[info.name], as_array(each)
            assert (got.dtype, got.shape) == (due.dtype, due.shape)
            if is_random(case, inputs):
                continue
            if due.dtype.kind in "biu":
                np.testing.assert_array_equal(got, due)
            else:
                rtol, atol = WIDENED.get(case.name, (case.rtol, case.atol))
                # ONNX's own runner allows bfloat16 two units in the last place.
                rtol = max(rtol, 2**-6) if due.dtype == bfloat16 else rtol
                np.testing.assert_allclose(got.astype(float), due.astype(float), rtol, atol)


def outcome(engine, case):
    """It is "passed", "refused", or what went wrong."""
    try:
        check(engine, case)
    except Error as error:
        return "refused" if error.code == "unsupported_model" else f"{error.code}: {error}"
    except AssertionError as error:
        return " ".join(str(error).split())
    return "passed"


def test_most_node_tests_pass_and_all_others_are_refused(capsys):
    engine = make_engine("cpu")
    outcomes = {case.name: outcome(engine, case) for case in load_cases()}
    wrong = {name: each for name, each in outcomes.items() if each not in ("passed", "refused")}
    counts = collections.Counter(outcomes.values())
    with capsys.disabled():
        print(
            f"\nONNX's node tests: {counts['passed']} passed, {counts['refused']} refused, "
            f"{len(wrong)} wrong; {len(WIDENED)} have wider tolerances than their own"
        )
    assert not wrong, "\n".join(f"{name}: {each}" for name, each in wrong.items())
    assert counts["passed"] >= LEAST_PASSED
