"""Graphs with a few fields changed at random. `tests/fuzz/test_parsers.py` changes their bytes."""

import random

from support.fuzzing import SCALE
from support.model_files import SEED_MODELS, convert_or_refuse, mutated


def test_a_changed_graph_gives_a_model_or_a_coded_error():
    rng = random.Random(0)
    protos = [mutated(seed, rng) for seed in SEED_MODELS for _ in range(150 * SCALE)]
    assert {convert_or_refuse(proto) is None for proto in protos} == {False, True}
