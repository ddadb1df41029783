"""PyTorch, behind the same interface as `reference`."""

import numpy as np
import torch

from teletensor.spec.ops import OPS
from teletensor_service.selftest.samples import SAMPLES
from teletensor_service.selftest.samples.entry import map_tensors

from .generate import logical
from .reference import BFLOAT16, FLOATS


def tensor(array):
    array = np.array(array)
    if array.dtype == BFLOAT16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def array(result):
    if result.dtype == torch.bfloat16:
        return result.view(torch.int16).numpy().view(BFLOAT16)
    return result.numpy()


def on_tensors(op, **arguments):
    """The op on PyTorch's tensors, called as its entry in the samples says."""
    if "dtype" in arguments:
        arguments["dtype"] = getattr(torch, arguments["dtype"])
    if SAMPLES[op].pytorch:
        return SAMPLES[op].pytorch(torch, **arguments)
    function = getattr(torch.nn.functional, op, None) or getattr(torch, op)
    # Some functions call their first parameter `self`, so it is passed by position.
    first = next(name for name in OPS[op].parameters if name in arguments)
    return function(arguments.pop(first), **arguments)


def call(op, **arguments):
    """The op on arrays or strided views, computed in their own dtypes."""
    returned = on_tensors(op, **map_tensors(tensor, logical(arguments)))
    return tuple(map(array, returned)) if isinstance(returned, tuple) else array(returned)


def conv1d(input, kernel, bias=None, **options):
    """The result is not rounded, but left in float64 or int64."""
    wide = np.float64 if input.dtype in FLOATS else np.int64
    tensors = {"input": input, "kernel": kernel, "bias": bias}
    return call("conv1d", **map_tensors(lambda each: each.astype(wide), tensors), **options)
