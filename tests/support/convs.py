"""Seeded random convolutions."""

from teletensor.spec.ops.conv import ConvGeometry

from . import generate
from .generate import logical as logical
from .generate import size


def family(rng, name):
    """(groups, channels in, channels out, taps, stride, dilation), channels counted in a group."""
    pick = lambda *choices: int(rng.choice(choices))  # noqa: E731
    wide = lambda: int(rng.integers(40, 150))  # noqa: E731
    if name == "dense":
        return pick(1, 1, 2), wide(), wide(), size(rng, 12) + 1, pick(1, 1, 2, 3), pick(1, 2, 3, 17)
    if name == "deep":
        return 1, 4 * wide(), 15 + size(rng, 30), 15 + size(rng, 20), pick(1, 2), 1
    if name == "pointwise":
        return pick(1, 3), size(rng, 700), size(rng, 90), 1, pick(1, 1, 2), 1
    if name == "few inputs":
        return 1, pick(1, 2, 3), wide(), size(rng, 700), size(rng, 200), 1
    if name == "depthwise":
        return size(rng, 90), 1, pick(1, 1, 2), size(rng, 40), pick(1, 1, 2), pick(1, 1, 4)
    if name == "long filter":
        return pick(1, 2), pick(1, 1, 2), pick(1, 2), 30 + size(rng, 1500), pick(1, 1, 1, 3), 1
    return tuple(size(rng, most) for most in (5, 30, 30, 20, 7, 400))


FAMILIES = ["dense", "pointwise", "few inputs", "depthwise", "long filter", "anything"]


def random_case(rng, name, dtype, products):
    """Tensors, scalars and their geometry, with up to about `products` multiplications."""
    groups, c_in, c_out, taps, stride, dilation = family(rng, name)
    batch = int(rng.choice([1, 1, 2, 3, size(rng, 40)]))
    most = min(products // (groups * c_in * c_out * taps), 200_000 // (groups * c_in * stride))
    most = max(min(most, 500_000 // (groups * c_out)) // batch, 1)
    out_length = size(rng, most) if rng.random() < 0.4 else int(rng.integers(most // 2, most)) + 1
    window = dilation * (taps - 1) + 1
    padded = (out_length - 1) * stride + window + int(rng.integers(stride))
    left = min(int(rng.choice([0, window // 2, size(rng, 2 * window)])), padded)
    right = min(int(rng.choice([0, window // 2, size(rng, 2 * window)])), padded - left)
    length = padded - left - right
    lead = () if batch == 1 and rng.random() < 0.3 else (batch,)
    tensors = {
        "input": generate.view(rng, dtype, (*lead, groups * c_in, length)),
        "kernel": generate.view(rng, dtype, (groups * c_out, c_in, taps)),
    }
    if rng.random() < 0.6:
        tensors["bias"] = generate.view(rng, dtype, (groups * c_out,))
    scalars = {"stride": stride, "padding": [left, right], "dilation": dilation, "groups": groups}
    sizes = batch, groups, c_in, c_out, length, out_length, taps, stride, dilation, left
    return tensors, scalars, ConvGeometry(*sizes)
