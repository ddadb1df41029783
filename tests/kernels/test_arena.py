"""Where the temporaries of a plan lie."""

import itertools
import random

import pytest

from teletensor.spec.dtypes import uint8
from teletensor_service.backends.builder import Builder, Kernels, Target
from teletensor_service.planner.arena import place_temporaries

ALIGNMENT = 64


def builder():
    return Builder(Target(Kernels(), 1, ALIGNMENT))


@pytest.mark.parametrize("seed", range(20))
def test_temporaries_that_are_alive_together_never_overlap(seed):
    rng, b = random.Random(seed), builder()
    tensors = [b.temporary(uint8, (rng.randrange(1, 1000),)) for _ in range(30)]
    uses = {}
    for number in range(40):
        start = rng.randrange(number * 2 // 3 + 1) if rng.random() < 0.2 else number * 2 // 3
        used = rng.sample(tensors[start : start + 4], 2)
        b.launch(None, 1, used)
        for each in used:
            uses.setdefault(each.storage, []).append(number)
    arena_bytes = place_temporaries(b.launches, ALIGNMENT)
    assert arena_bytes == max(each.offset + each.bytes for each in uses)
    assert all(each.offset % ALIGNMENT == 0 for each in uses)
    for x, y in itertools.combinations(uses, 2):
        if uses[x][0] <= uses[y][-1] and uses[y][0] <= uses[x][-1]:
            assert x.offset + x.bytes <= y.offset or y.offset + y.bytes <= x.offset


def test_a_chain_needs_room_for_only_two_of_its_links():
    b = builder()
    for pair in itertools.pairwise([b.temporary(uint8, (640,)) for _ in range(10)]):
        b.launch(None, 1, pair)
    assert place_temporaries(b.launches, ALIGNMENT) == 2 * 640
