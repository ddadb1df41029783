"""Random programs give the same results and writes compiled as they do eagerly."""

import contextlib

import numpy as np
import pytest

import teletensor as tt
from support.programs import factors, random_view

PROGRAMS = 12
DTYPES = [tt.float32] * 5 + [tt.float64, tt.float16, tt.bfloat16, tt.int32, tt.int64, tt.uint8]
SHAPES = [(4, 6), (4, 6), (6,), (6, 6), (4, 1), (2, 4, 6), (), (0, 6), (3, 40)]
# With small whole numbers these are exact, so the order of a sum cannot show.
UNARY = ["neg", "abs", "relu", "sign", "floor", "clone", "contiguous", "logical_not", "float"]
BINARY = ["add", "sub", "mul", "maximum", "minimum", "lt", "eq", "matmul", "linear"]
REDUCTIONS = ["sum", "amax", "argmax", "cumsum"]


def values(rng, shape, dtype):
    array = rng.integers(0 if dtype == tt.uint8 else -3, 4, shape).astype(dtype)
    if np.dtype(dtype).kind not in "iu" and array.size and rng.random() < 0.15:
        array.flat[rng.integers(array.size)] = np.nan
    return array


def view_of(rng, tensor):
    return random_view(rng, tensor, np.empty(tensor.shape))[0]


def random_step(rng, pool, indices):
    """Calls one op on the pool's tensors, of which the latest are likeliest."""
    x, y, z = (pool[-min(int(rng.geometric(p)), len(pool))] for p in (0.5, 0.15, 0.15))
    dim = int(rng.integers(max(x.ndim, 1)))
    match rng.choice(["view", "unary", "binary", "write", "other"], p=[0.17, 0.13, 0.3, 0.2, 0.2]):
        case "view":
            return view_of(rng, x) if rng.random() < 0.7 else x.reshape(factors(rng, x.numel()))
        case "unary":
            return getattr(x, rng.choice(UNARY))()
        case "binary":
            other = int(rng.integers(3)) if rng.random() < 0.2 else y
            return getattr(x, rng.choice(BINARY))(other).clamp(-5, 5)
        case "write":
            target = view_of(rng, y) if rng.random() < 0.5 else y
            if rng.random() < 0.2:
                return y.index_copy_(
                    0, indices[:1], y[-1:].flip(0) if rng.random() < 0.5 else x[:1]
                )
            source = x if rng.random() < 0.6 else target.T if rng.random() < 0.5 else target[::-1]
            return target.copy_(source) if rng.random() < 0.6 else target.sub_(source).clamp_(-5, 5)
    others = [
        lambda: getattr(x, rng.choice(REDUCTIONS))(dim).clamp(-5, 5),
        lambda: (x.abs() * y.to(x.dtype)).sum(-1).clamp(-5, 5),
        lambda: x.abs().to(DTYPES[rng.integers(len(DTYPES))]) if x.dtype.kind != "f" else x.half(),
        lambda: (x > 0).where_cond(y, z),
        lambda: x.index_select(dim, indices),
        lambda: x.narrow(dim, indices[0], 1),
        lambda: tt.cat([x, y], dim),
        lambda: (x.linear(y) + x.linear(z) + x @ y.T).clamp(-5, 5),
    ]
    return others[rng.integers(len(others))]()


def program(seed, captured):
    def run(arguments, indices):
        rng, pool = np.random.default_rng(seed), [*captured, *arguments]
        made = len(pool)
        for _ in range(rng.integers(5, 60)):
            # What the client refuses, it refuses alike in both runs.
            with contextlib.suppress(tt.Error, AttributeError):
                pool.append(random_step(rng, pool, indices))
        return [each for each in pool[made:] if rng.random() < 0.3] + pool[-2:]

    return run


def outcome(tensor):
    try:
        return tensor.numpy()
    except tt.IndexOutOfRangeError:
        return None


class Side:
    """The tensors of one of the two runs. The same seed gives both the same."""

    def __init__(self, client, seed, wrap):
        self.client, self.seed, rng = client, seed, np.random.default_rng([seed, 1])
        self.kinds = [(SHAPES[rng.integers(9)], DTYPES[rng.integers(11)]) for _ in range(5)]
        self.captured = [client.zeros(*kind) for kind in self.kinds[:2]]
        self.function = wrap(program(seed, self.captured))

    def call(self, replay, has_bad_index):
        """The results, and then all that the function could have written."""
        client, rng = self.client, np.random.default_rng([self.seed, 2, replay])
        for tensor, kind in zip(self.captured, self.kinds, strict=False):
            tensor.copy_(values(rng, *kind))
        # Each is a part of a larger tensor, so that its offset changes between calls.
        wholes = [client.tensor(values(rng, (3, *at), dtype)) for at, dtype in self.kinds[2:]]
        arguments = [each[int(rng.integers(3))] for each in wholes]
        layouts = np.random.default_rng([self.seed, 3])
        arguments.append(view_of(layouts, wholes[0][int(rng.integers(3))]))
        arguments.append(view_of(layouts, self.captured[0]))
        indices = client.tensor([50 if has_bad_index else int(rng.integers(2)), 0])
        tensors = *self.function(arguments, indices), *wholes, *self.captured
        return [(each.shape, each.dtype, outcome(each)) for each in tensors]


def check_program(client, seed):
    eager, compiled = Side(client, seed, lambda f: f), Side(client, seed, tt.compile)
    for replay in range(4):
        expected, got = (side.call(replay, replay == 3) for side in (eager, compiled))
        has_failed = any(array is None for *_, array in got)
        for (*kind, wanted), (*own_kind, array) in zip(expected, got, strict=True):
            assert own_kind == kind, (seed, replay)
            if array is None:
                continue
            # A failure spoils all the call's results, where eagerly it spoils only some.
            assert wanted is not None or not has_failed, (seed, replay)
            if wanted is not None:
                np.testing.assert_array_equal(
                    array.astype(float), wanted.astype(float), f"seed {seed}, call {replay}"
                )
        if has_failed or any(array is None for *_, array in expected):
            assert drain(client), (seed, replay)
            return


def drain(client):
    """Take the failures that no read has raised."""
    for _ in range(200):
        with contextlib.suppress(tt.IndexOutOfRangeError):
            client.sync()
            return True
    return False


@pytest.mark.parametrize("first", range(0, 4 * PROGRAMS, PROGRAMS))
def test_compiled_agrees_with_eager(client, first):
    for seed in range(first, first + PROGRAMS):
        check_program(client, seed)
        drain(client)
