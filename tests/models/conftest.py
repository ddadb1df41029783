import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from support.engines import make_engine
from support.models import load_onnx, run_loaded


@pytest.fixture(scope="session")
def engine(device, cuda):
    return make_engine("cpu") if device == "cpu" else make_engine("cuda", cuda)


@pytest.fixture(scope="session")
def check(engine):
    """`check(model, *calls)` compares each call with ONNX's reference, and gives the model."""

    def compared(model, *calls):
        loaded, reference = load_onnx(engine, model), ReferenceEvaluator(model)
        for inputs in calls:
            with np.errstate(all="ignore"):
                expected = reference.run(None, inputs)
            for got, due in zip(run_loaded(engine, loaded, inputs).values(), expected, strict=True):
                np.testing.assert_allclose(got, due, rtol=1e-4, atol=1e-5, strict=True)
        # A call that keeps coming back gets one plan, and must give the same bits.
        first, *_, last = (run_loaded(engine, loaded, calls[0]) for _ in range(6))
        for name, each in last.items():
            np.testing.assert_array_equal(each, first[name], strict=True)
        return loaded

    return compared
