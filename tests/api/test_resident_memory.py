"""Whatever the order of sizes, the process grows by little more than --max-memory-bytes."""

import random
import sys

import pytest

from support.servers import Server
from support.wire import assert_error, spread

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

KIB, MIB = 2**10, 2**20
LIMIT = 64 * MIB


class User:
    """Keeps tensors of ones in the default session."""

    def __init__(self, http):
        self.http, self.sizes, self._count = http, {}, 0

    def keep(self, sizes, free=()):
        """Returns their ids, or none if the server refuses for want of memory."""
        sized = {f"t{self._count + n}": size for n, size in enumerate(sizes)}
        self._count += len(sized)
        steps = [
            {"op": "copy", "args": {"input": spread(size // 4)}, "store": id}
            for id, size in sized.items()
        ]
        reply = self.http.post("/run", json={"steps": steps, "free": list(free)})
        if reply.status_code != 200:
            assert reply.status_code in (413, 507), reply.text
            self.refusal = reply
            return []
        assert reply.json()["errors"] == []
        for id in free:
            del self.sizes[id]
        self.sizes |= sized
        return list(sized)

    def fill(self, size):
        ids, count = [], max(min(LIMIT // 16 // size, 500), 1)
        while more := self.keep([size] * count):
            ids += more
        return ids

    def drop(self, ids):
        self.keep([], ids)


def all_but_each(nth, ids):
    return [id for number, id in enumerate(ids) if number % nth]


def few_small_ones_stay(user):
    user.drop(all_but_each(100, user.fill(32_000)))
    assert len(user.fill(LIMIT // 8 + KIB)) == 7


def small_and_large_swap_in_one_batch(user):
    assert user.keep([LIMIT // 9] * 8, free=all_but_each(100, user.fill(32_000)))


def large_then_small(user):
    user.drop(user.fill(LIMIT // 8))
    assert user.keep([60_000] * (LIMIT // 64_000))


def large_and_small_swap_in_one_batch(user):
    assert user.keep([60_000] * (LIMIT // 68_000), free=user.fill(LIMIT // 8))


def ever_larger_ones(user):
    for size in (100 * KIB, 700 * KIB, 3 * MIB, 10 * MIB, 30 * MIB):
        user.drop(user.fill(size)[1:])


def gaps_smaller_than_a_page(user):
    """No allocator can give these back, so they have to count."""
    user.drop(user.fill(6000)[::2])
    user.fill(LIMIT // 32)
    assert_error(user.refusal, 507, "out_of_memory", "overhead", "--max-memory-bytes")


def random_sizes(user):
    rng = random.Random(0)
    for _ in range(4):
        least = rng.uniform(13, 22)
        while user.keep(
            [int(2 ** rng.uniform(least, least + 2)) for _ in range(int(2 ** (22 - least)))]
        ):
            pass
        user.drop(rng.sample(list(user.sizes), int(len(user.sizes) * rng.uniform(0.5, 1))))


@pytest.fixture(scope="module")
def bounded():
    """The server, and its memory once it has loaded the code that these tests use."""
    with Server(f"--max-memory-bytes={LIMIT}") as server, server.http() as http:
        (user := User(http)).drop(user.keep([4, MIB]))
        yield server, server.memory("VmRSS")


@pytest.mark.parametrize(
    "pattern",
    [
        few_small_ones_stay,
        small_and_large_swap_in_one_batch,
        large_then_small,
        large_and_small_swap_in_one_batch,
        ever_larger_ones,
        gaps_smaller_than_a_page,
        random_sizes,
    ],
)
def test_resident_memory_stays_near_the_limit_and_all_of_it_comes_back(bounded, pattern):
    server, before = bounded
    server.reset_peak_memory()
    with server.http() as http:
        pattern(user := User(http))
        user.drop(list(user.sizes))
        user.drop(whole := user.keep([LIMIT]))
    assert server.memory("VmHWM") - before <= 1.2 * LIMIT
    assert whole
