import numpy as np
import pytest

import teletensor as tt
from support import generate
from support.reference import assert_same

pytestmark = pytest.mark.peers


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_amounts_near_and_past_the_size_pad_or_fail_as_in_pytorch(run, pytorch, mode):
    agreed = 0
    for seed in range(200):
        rng = np.random.default_rng(seed)
        padded = int(rng.integers(1, 4))
        shape = rng.integers(1, 8, padded + rng.integers(1, 3))
        input = generate.view(rng, tt.float32, shape, special=True)
        least = 0 if seed % 2 else -3
        arguments = {
            "input": input,
            "pad": rng.integers(least, 5, 2 * padded).tolist(),
            "mode": mode,
        }
        if mode == "constant" and seed % 3:
            arguments["value"] = -np.inf
        print(seed, shape, arguments["pad"])
        try:
            want = pytorch.call("pad", **arguments)
        except RuntimeError:
            if least == 0:
                with pytest.raises(tt.ShapeError):
                    run("pad", **arguments)
            continue
        pairs = [*zip(shape[::-1], *[iter(arguments["pad"])] * 2, strict=False)]
        kept = [(n + min(a, 0) + min(b, 0), max(a, b)) for n, a, b in pairs]
        if mode == "circular" and any(amount > n for n, amount in kept):
            # PyTorch copies between overlapping parts of its result, and notices only at times.
            with pytest.raises(tt.ShapeError):
                run("pad", **arguments)
        elif mode == "constant" or all(n > 0 for n, _ in kept):
            assert_same(run("pad", **arguments), want)
            agreed += 1
    assert agreed > 30
