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
                # ONNX's own runner allows bfloat16 two units in the last place.
                rtol = max(case.rtol, 2**-6) if due.dtype == bfloat16 else case.rtol
                np.testing.assert_allclose(got.astype(float), due.astype(float), rtol, case.atol)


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
            f"{len(wrong)} wrong"
        )
    assert not wrong, "\n".join(f"{name}: {each}" for name, each in wrong.items())
    assert counts["passed"] >= LEAST_PASSED
