"""From an op's arguments to its result: check everything, then allocate, then run."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from teletensor.spec.dtypes import Array, float32
from teletensor.spec.errors import Error
from teletensor.spec.layout import HostView, Layout, View
from teletensor.spec.ops import Call, Op
from teletensor.spec.ops.copy import copy
from teletensor.spec.ops.declare import from_wire
from teletensor.spec.ops.kinds import Kind
from teletensor.spec.placement import device_mismatch, read_only_weight

from ..backends import Backend, Verdict
from .devices import Devices
from .dispatcher import Dispatcher, Key
from .failures import Failure
from .limits import Limits
from .storage import Operand, Resident, Storage, Weight, stored_bytes


class Job:
    """A call that is within the limits and has a device."""

    __slots__ = ("backend", "keys", "op", "operands", "out", "plan")

    def __init__(
        self, call: Call, operands: list[Operand | None], backend: Backend, out: Resident
    ) -> None:
        self.op, _, self.plan = call
        # One for each parameter that takes a tensor; None where it got none.
        self.operands = operands
        self.backend = backend
        # What the job makes, or writes to.
        self.out = out
        # The kernels that it may need, its own first.
        dtype = self.plan.result.kernel_dtype or self.plan.result.dtype
        self.keys: tuple[Key, ...] = ((self.op.name, backend.device, dtype),)
        if self.op.in_place:
            self.keys += ((copy.name, backend.device, out.dtype),)

    def storages(self) -> list[Storage]:
        """Those of the session that it reads."""
        return [each.storage for each in self.operands if each and type(each.storage) is Storage]

    def is_prompt(self) -> bool:
        """False if it may wait behind a device's queue, however small it is."""
        return self.backend.is_host and self.out.storage.backend.is_host

    def scratch_bytes(self) -> int:
        """Of the host's memory."""
        return self.plan.scratch_bytes if self.backend.is_host else 0

    def read_bytes(self) -> int:
        """The host memory that `Engine.read` allocates."""
        is_lent = not self.keys and self.backend.is_host and not _is_sliver(self.operands[0])
        return 0 if is_lent else stored_bytes(self.out)


class Engine:
    def __init__(self, devices: Devices, limits: Limits) -> None:
        self.devices, self.limits = devices, limits
        self.dispatcher = Dispatcher(devices.backends.values())

    def warm_up(self) -> None:
        """Build every float32 kernel, so that no float32 request waits for a compiler."""
        for key in self.float32_keys():
            self.dispatcher.kernel(key)

    def float32_keys(self) -> list[Key]:
        """Those of the default device and the CPU. A further GPU is left alone until it is used."""
        warm = self.devices.default.device, "cpu"
        return [key for key in self.dispatcher.registered() if key[2] == float32 and key[1] in warm]

    def prepare(
        self,
        op: Op,
        arguments: Mapping[str, Any],
        device: object = None,
        convert: Callable[[Kind, Any], Any] = from_wire,
    ) -> Job:
        """Check a call. `convert` is `Op.bind`'s, and finds the tensors that references name."""
        named = None if device is None else self.devices.find(device)
        _, parsed, plan = call = op.bind(arguments, convert)
        limits = self.limits
        if (
            plan.largest_bytes > limits.max_tensor_bytes
            or plan.work > limits.max_work
            or plan.largest_rank > limits.max_rank
        ):
            self._check_limits(call)
        operands: list[Operand | None] = []
        home = None
        for name in op.operand_names(parsed):
            operand = parsed.get(name)
            if type(operand) is not View:
                operands.append(None)
                continue
            operands.append(operand)
            if type(operand.storage) is Storage:
                if home is not None and home is not operand.storage.backend:
                    raise device_mismatch(
                        op.name, name, operand.storage.backend.device, home.device
                    )
                home = operand.storage.backend
        backend = home or named or self.devices.default
        if named is not None and named is not backend and op is not copy:
            raise device_mismatch(op.name, "device", named.device, backend.device)
        if op.in_place:
            out = _target(op, parsed[op.data_names[0]], backend)
        else:
            out = View(plan.result.dtype, plan.layout, Storage(named or backend, plan.size))
        return Job(call, operands, backend, out)

    def execute(self, job: Job) -> None:
        """Fill `job.out`, and wait for that."""
        verdict = self.launch(job)
        job.out.storage.backend.synchronize()
        if verdict is not None and verdict.error is not None:
            raise Failure.in_op(job.op.name, verdict.error).error()

    def launch(self, job: Job) -> Verdict | None:
        """Have the device fill `job.out`. A spoiled operand raises its first cause."""
        backend, out, plan = job.backend, job.out, job.plan
        operands: list[View[Any] | None] = []
        for each in job.operands:
            if each is None:
                operands.append(None)
            elif isinstance(each.storage, np.ndarray):
                operands.append(View(each.dtype, each.layout, backend.upload(each.storage)))
            else:
                operands.append(View(each.dtype, each.layout, each.storage.on(backend)))
        try:
            kernel = self.dispatcher.kernel(job.keys[0])
            if check := getattr(kernel, "check", None):
                check(*operands, plan.result.params)
            if job.op.in_place:
                written = self._clear_to_write(job, operands)
            else:
                written = View(out.dtype, out.layout, backend.allocate(out.dtype, plan.size))
            verdict = kernel(written, *operands, plan.result.params)
        except Error as error:
            error.prefix(job.op.name)
            raise
        storage = out.storage
        if storage.backend is backend:
            storage.data = written.storage
        else:
            storage.data = storage.backend.upload(backend.download(written.storage, 0, plan.size))
        return verdict

    def run(self, job: Job) -> HostView:
        """The result on the host. That of an in-place op is its first operand, storage and all."""
        self.execute(job)
        out = job.out
        return View(out.dtype, out.layout, out.storage.download(0, out.storage.size))

    def prepare_read(self, tensor: object, convert: Callable[[Kind, Any], Any]) -> Job:
        """Check a tensor for `read`."""
        job = self.prepare(copy, {"input": tensor}, None, convert)
        if _lies_packed(job):
            job.keys = ()
        return job

    def read(self, job: Job) -> HostView:
        """The logical elements, row-major, which no later write changes."""
        (view,) = job.operands
        if view is None or job.keys:
            return self.run(job)
        storage, (low, high) = view.storage, view.layout.span()
        elements: Array
        if isinstance(storage, Storage):
            elements = storage.download(low, high)
            if job.backend.is_host:
                elements = elements.copy() if _is_sliver(view) else storage.lend(elements)
        elif isinstance(storage, Weight):
            elements = storage.elements[low:high]
        else:
            elements = storage[low:high].copy() if _is_sliver(view) else storage[low:high]
        return View(view.dtype, job.plan.layout, elements)

    def _clear_to_write(self, job: Job, operands: list[View[Any] | None]) -> View[Any]:
        """The first operand, once neither a reply nor another operand would see it change."""
        target, storage = operands[0], job.out.storage
        assert target is not None
        if storage.is_lent():
            whole = View(target.dtype, Layout.row_major((storage.size,)), storage.data)
            target.storage = self._copied(job, whole).storage
            storage.replace(target.storage)
        for index, other in enumerate(operands[1:], 1):
            if other is not None and other.storage is target.storage:
                (low, high), (other_low, other_high) = target.layout.span(), other.layout.span()
                if low < other_high and other_low < high:
                    operands[index] = self._copied(job, other)
        return target

    def _copied(self, job: Job, view: View[Any]) -> View[Any]:
        storage = job.backend.allocate(view.dtype, view.layout.numel())
        copied = View(view.dtype, Layout.row_major(view.shape), storage)
        self.dispatcher.kernel(job.keys[1])(copied, view, None)
        return copied

    def _check_limits(self, call: Call) -> None:
        # A kernel may have to lay a broadcast operand out in full. Weights have their own limit.
        sized = {
            name: each
            for name, each in call.arguments.items()
            if type(each) is View
            and not (type(each.storage) is Weight and each.layout.numel() <= each.storage.size)
        }
        for name, each in (sized | {"the result": call.plan.result}).items():
            what = f"{call.op.name}: {name}, of shape {list(each.shape)},"
            self.limits.check("max_tensor_bytes", math.prod(each.shape) * each.dtype.itemsize, what)
        name, plan = call.op.name, call.plan
        interim_bytes = plan.result.interim * plan.result.dtype.itemsize
        self.limits.check("max_tensor_bytes", interim_bytes, f"{name}: the padded tensor")
        self.limits.check("max_rank", plan.largest_rank, f"{name}: a tensor")
        self.limits.check("max_work", plan.work, f"{name}: this call")


def _lies_packed(job: Job) -> bool:
    (view,) = job.operands
    return view is not None and view.layout.is_row_major()


def _is_sliver(view: Operand | None) -> bool:
    """A reply that borrowed it would keep its whole storage alive, and count only its own size."""
    if view is None or type(view.storage) is Weight:
        return False
    return 2 * view.layout.numel() < view.storage.size


def _target(op: Op, first: View[Any], backend: Backend) -> Resident:
    if type(first.storage) is Storage:
        return first
    if type(first.storage) is Weight:
        raise read_only_weight(op.name)
    return View(first.dtype, first.layout, Storage(backend, first.storage.size))
