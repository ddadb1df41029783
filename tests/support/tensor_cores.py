"""Calls that take a tensor-core path, and what they should give."""

import dataclasses

import numpy as np

from teletensor.spec.composite import composite
from teletensor.spec.ops import OPS
from teletensor.spec.value import Value
from teletensor_service.backends.cuda.fast_paths.choice import Choice
from teletensor_service.planner.plan import plan_node

from .engines import as_views, call, prefer
from .generate import row_major

ATTENTION = "scaled_dot_product_attention"


class PathRefused(AssertionError):
    """The plain kernel has served in a fast path's place."""


def fast_launches(engine, op, precision="highest", path=None, **arguments):
    """Each tensor-core path that is offered, with its launches."""
    target = dataclasses.replace(engine.devices.default.target, algorithm=path).at(precision)
    (launch, *_) = plan_node(engine.check(OPS[op], as_views(arguments)), target).launches
    paths = launch.function.fast if type(launch.function) is Choice else ()
    return {each.name: each.launches for each in paths if each.name.startswith("mma")}


def call_on(engine, path, op, precision="highest", **arguments):
    """The op's result from that path."""
    assert path in fast_launches(engine, op, precision, path, **arguments)
    backend, engine.default_precision = engine.devices.default, precision
    with prefer(engine, path):
        result = call(engine, op, **arguments)
    if problem := backend.describe()["fast_paths"][path]["problem"]:
        raise PathRefused(problem)
    return result


def error_by_norm(got, exact):
    assert got.shape == exact.shape
    return np.linalg.norm(got.astype(float) - exact) / max(np.linalg.norm(exact), 1e-30)


def exact_conv2d(
    input, weight, bias=None, stride=(1, 1), padding=(0, 0), dilation=(1, 1), groups=1
):
    x = np.pad(input.astype(float), [(0, 0), (0, 0), *((each, each) for each in padding)])
    window = [(taps - 1) * step + 1 for taps, step in zip(weight.shape[2:], dilation, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, window, (2, 3))
    windows = windows[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    windows = windows.reshape(len(x), groups, -1, *windows.shape[2:])
    taps = weight.astype(float).reshape(groups, -1, *weight.shape[1:])
    sums = np.einsum("ngchwij,gocij->ngohw", windows, taps)
    sums = sums.reshape(len(x), -1, *sums.shape[3:])
    return sums if bias is None else sums + bias.astype(float)[:, None, None]


def exact_attention(query, key, value, attn_mask=None, is_causal=False, enable_gqa=False):
    query, key, value = (each.astype(float) for each in (query, key, value))
    if enable_gqa:
        key, value = (each.repeat(query.shape[-3] // each.shape[-3], -3) for each in (key, value))
    scores = query @ key.swapaxes(-1, -2) / query.shape[-1] ** 0.5
    if is_causal:
        attn_mask = np.tri(*scores.shape[-2:], dtype=bool)
    if attn_mask is not None:
        is_bool = attn_mask.dtype == bool
        scores = (
            np.where(attn_mask, scores, -np.inf) if is_bool else scores + attn_mask.astype(float)
        )
    weights = np.exp(scores - scores.max(-1, keepdims=True).clip(-1e300))
    return weights / weights.sum(-1, keepdims=True).clip(1e-300) @ value


def with_epilogue(monkeypatch, op, names, **scalars):
    """Declare the op `fused`, until the test ends: `(op(a, b, c) * gain + residual).clamp(0)`."""

    def fused(a: Value, b: Value, c: Value, gain: Value, residual: Value):
        result = getattr(a, op)(**dict(zip(names, (b, c), strict=True)), **scalars)
        return (result * gain + residual).clamp(0)

    monkeypatch.setitem(OPS, "fused", None)
    return composite(example={})(fused)


def sample_call(path, dtype):
    """An op that the path serves, its arguments, and its exact result. Each block loops often."""
    rng = np.random.default_rng(0)
    if "attention" in path:
        op, exact, shapes = ATTENTION, exact_attention, {"query": (4, 70, 32), "key": (200, 32)}
        shapes["value"] = shapes["key"]
    else:
        op, exact = "conv2d", exact_conv2d
        # With so many channels, the last copy goes where the sums then pass through.
        shapes = {"input": (2, 56, 12, 12), "weight": (70, 56, 3, 3)}
    arrays = {name: rng.standard_normal(shape).astype(dtype) for name, shape in shapes.items()}
    return op, {name: row_major(each) for name, each in arrays.items()}, exact(**arrays)
