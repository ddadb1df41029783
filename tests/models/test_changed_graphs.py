"""Graphs with a few fields changed at random. `tests/fuzz/test_parsers.py` changes their bytes."""

import math
import random

import numpy as np

from support.engines import make_engine
from support.fuzzing import SCALE
from support.model_files import SEED_MODELS, convert_or_refuse, mutated
from support.models import run_onnx
from teletensor.spec.errors import Error
from teletensor_service.engine import Limits

_MOST_INPUT_ELEMENTS = 10_000


def changed_graphs(count):
    rng = random.Random(0)
    return [mutated(seed, rng) for seed in SEED_MODELS for _ in range(count * SCALE)]


def test_a_changed_graph_gives_a_model_or_a_coded_error():
    assert {convert_or_refuse(proto) is None for proto in changed_graphs(150)} == {False, True}


def test_a_changed_graph_that_converts_gives_a_result_or_a_coded_error():
    limits = Limits(max_tensor_bytes=2**22, max_work=10**7, max_weights_bytes=2**24)
    engine, outcomes = make_engine("cpu", limits=limits), set()
    for proto in changed_graphs(50):
        if (model := convert_or_refuse(proto)) is None:
            continue
        shapes = [[n if isinstance(n, int) else 2 for n in t.shape or ()] for t in model.inputs]
        if any(math.prod(filter(None, shape)) > _MOST_INPUT_ELEMENTS for shape in shapes):
            continue
        inputs = {t.name: np.ones(s, t.dtype) for t, s in zip(model.inputs, shapes, strict=True)}
        try:
            run_onnx(engine, proto, inputs)
            outcomes.add("result")
        except Error as error:
            outcomes.add(error.code)
    assert "result" in outcomes
    assert "internal" not in outcomes
