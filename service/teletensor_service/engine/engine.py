"""From a request's arguments to a result: check everything, then allocate, then run."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from teletensor.spec.dtypes import DType, float32
from teletensor.spec.errors import Error
from teletensor.spec.layout import HostView, Layout, Shape, View
from teletensor.spec.ops import Call, Op

from ..backends import Backend
from .devices import Devices
from .dispatcher import Dispatcher, Key
from .limits import Limits


class Job(NamedTuple):
    """A call that is within the limits and has a device."""

    call: Call
    backend: Backend
    key: Key


class Engine:
    def __init__(self, devices: Devices, limits: Limits) -> None:
        self.devices, self.limits = devices, limits
        self.dispatcher = Dispatcher(devices.backends.values())

    def warm_up(self) -> None:
        """Build every float32 kernel, so that no float32 request waits for a compiler."""
        for key in self.float32_keys():
            self.dispatcher.kernel(key)

    def float32_keys(self) -> list[Key]:
        return [key for key in self.dispatcher.registered() if key[2] == float32]

    def prepare(self, op: Op, request: Mapping[str, Any]) -> Job:
        """Check a request: the op's arguments, and perhaps `device`."""
        arguments = dict(request)
        backend = self.devices.find(arguments.pop("device", None))
        call = op.bind(arguments)
        for name, value in call.arguments.items():
            if type(value) is View:
                # A kernel may have to lay a broadcast operand out in full.
                self._check_size(op, name, value.dtype, value.shape)
        self._check_size(op, "the result", call.result.dtype, call.result.shape)
        return Job(call, backend, (op.name, backend.device, call.result.dtype))

    def run(self, job: Job) -> HostView:
        """The result on the host. That of an in-place op is its first operand, storage and all."""
        (op, _, inline, result), backend, key = job
        try:
            kernel = self.dispatcher.kernel(key)
            operands = [v and View(v.dtype, v.layout, backend.upload(v.storage)) for v in inline]
            if check := getattr(kernel, "check", None):
                check(*operands)
            if op.in_place:
                out = operands[0]
                assert out is not None
            else:
                storage = backend.allocate(result.dtype, math.prod(result.shape))
                out = View(result.dtype, Layout.row_major(result.shape), storage)
            kernel(out, *operands, result.params)
        except Error as error:
            error.prefix(op.name)
            raise
        return View(out.dtype, out.layout, backend.download(out.storage))

    def _check_size(self, op: Op, name: str, dtype: DType, shape: Shape) -> None:
        size = math.prod(shape) * dtype.itemsize
        if size > self.limits.max_tensor_bytes:
            self.limits.check(
                "max_tensor_bytes", size, f"{op.name}: {name}, of shape {list(shape)},"
            )
