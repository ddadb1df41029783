"""The engine in process."""

import dataclasses
import os
from pathlib import Path
from unittest import mock

from teletensor.spec.layout import Layout, View, as_array
from teletensor.spec.ops import OPS
from teletensor_service.backends.cuda import probe
from teletensor_service.engine import Engine, Limits
from teletensor_service.engine.devices import Devices

from .generate import Strided


def make_engine(device, cuda=None, *, cache=None, limits=None, **options):
    """`cuda` stands in for CuPy's."""
    cache = cache or Path(os.environ["TELETENSOR_CACHE_DIR"])
    with mock.patch.object(probe, "_import_cuda", (lambda: cuda) if cuda else probe._import_cuda):
        return Engine(Devices(device, cache, **options), limits or Limits())


def prefer(engine, algorithm):
    """Within this context, the default device's kernels use the algorithm wherever they can."""
    backend = engine.devices.default
    target = dataclasses.replace(backend.target, algorithm=algorithm)
    return mock.patch.object(backend, "target", target)


def call(engine, op, **arguments):
    """On every device, an in-place op changes the buffer that it is given."""
    arguments = as_views(arguments)
    result, *others = engine.call(OPS[op], arguments)
    if others:
        return tuple(map(as_array, (result, *others)))
    if op.endswith("_") and not engine.devices.default.is_host and type(arguments["input"]) is View:
        arguments["input"].storage[:] = result.storage
    return as_array(result)


def as_views(arguments):
    return {name: _as_views(value) for name, value in arguments.items()}


def _as_views(value):
    if isinstance(value, Strided):
        return View(value.buffer.dtype, Layout(*value[1:]), value.buffer)
    return [*map(_as_views, value)] if isinstance(value, list) else value
