import numpy as np
import pytest

import teletensor as tt
from support import generate
from support.generate import Strided
from support.reference import DTYPES, FLOATS, assert_same, assert_same_bits
from teletensor.spec.layout import Layout


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
@pytest.mark.parametrize(
    ("sizes", "order"),
    [
        ((-1, 1024), (1, 0)),
        ((-1, 1001), (1, 0)),
        ((-1, 9), (1, 0)),
        ((9, -1), (1, 0)),
        ((-1, 2), (1, 0)),
        ((3, -1), (1, 0)),
        ((-1, 500, 6, 64), (0, 2, 1, 3)),
        ((-1, 6, 500, 301), (0, 2, 1, 3)),
        ((-1,), (0,)),
    ],
)
def test_permutations_large_enough_to_stream(run, scaled, dtype, sizes, order):
    dtype, known = np.dtype(dtype), -np.prod(sizes)
    count = (scaled(2**24) // dtype.itemsize // known + 1) * known
    buffer = np.frombuffer(np.random.default_rng(0).bytes(count * dtype.itemsize), dtype)
    want = buffer.reshape(sizes).transpose(order)
    strides = tuple(step // dtype.itemsize for step in want.strides)
    assert_same_bits(run("copy", input=Strided(buffer, want.shape, strides, 0)), want)


def test_overlap_in_a_huge_interleaved_view_is_found_without_memory():
    # i * (n + 1) + j * n repeats only once i reaches n, and j reaches n + 1.
    n = 2**25
    assert not Layout((n, n + 2), (n + 1, n)).overlaps_itself()
    assert Layout((n + 1, n + 2, 2), (n + 1, n, 2**52)).overlaps_itself()


def test_a_write_is_refused_exactly_when_elements_overlap(run):
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(600):
        rank = rng.integers(1, 4)
        shape, strides = rng.integers(1, 5, rank).tolist(), rng.integers(-7, 8, rank).tolist()
        input = Strided(np.zeros(200, np.int32), tuple(shape), tuple(strides), 100)
        overlaps = np.unique(input.indices()).size < input.indices().size
        outcomes.add(overlaps)
        if overlaps:
            with pytest.raises(tt.LayoutError, match="overlap"):
                run("copy_", input=input, src=[1])
        else:
            run("copy_", input=input, src=[1])
        assert input.buffer.sum() == (0 if overlaps else input.indices().size)
    assert outcomes == {True, False}


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
@pytest.mark.parametrize("source", ["float32", "float64"])
def test_to_dtype_rounds_ties_and_extremes(run, oracle, source, dtype):
    with np.errstate(all="ignore"):
        every = np.arange(2**16, dtype=np.uint16).view(dtype).astype(np.float64)
        ties = (every[1:] + every[:-1]) / 2
        near = [ties * factor for factor in (1 - 1e-6, 1 - 1e-12, 1, 1 + 1e-12, 1 + 1e-6)]
        values = np.concatenate([every, *near, [65519, 65520, 1e300, 1e-300]]).astype(source)
    got = run("to_dtype", input=generate.row_major(values), dtype=dtype.name)
    assert_same(got, oracle.call("to_dtype", input=values, dtype=dtype.name))


@pytest.mark.peers
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_views_mean_what_they_mean_in_pytorch(run, dtype):
    from support import pytorch

    for seed in range(40):
        rng = np.random.default_rng(seed)
        input = generate.view(rng, dtype, generate.shape(rng, 50_000), writable=True)
        if min(input.strides, default=0) < 0:
            continue
        src = generate.view(rng, dtype, generate.broadcastable(rng, input.shape))
        storage = pytorch.tensor(input.buffer)
        theirs = storage.as_strided(*input[1:])
        assert_same_bits(run("copy", input=input), pytorch.array(theirs.contiguous()))
        theirs.copy_(pytorch.tensor(src.logical()))
        run("copy_", input=input, src=src)
        assert_same_bits(input.buffer, pytorch.array(storage))
