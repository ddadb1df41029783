"""Calling ops on one device, in process, with operands that are already there."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from teletensor.spec.dtypes import Array, DType
from teletensor.spec.errors import Error
from teletensor.spec.layout import Layout, View, as_array
from teletensor.spec.ops import OPS

from ..backends.cuda.fast_paths.choice import Choice
from ..backends.protocol import Backend
from ..engine import Engine
from ..engine.memory.storage import Resident, Storage
from ..planner.plan import plan_node
from ..planner.support import missing_kernels


class Runner:
    def __init__(self, engine: Engine, backend: Backend) -> None:
        self.engine, self.backend = engine, backend

    def launcher(self, op: str, **arguments: Any) -> Callable[[], None]:
        """Uploads the arrays. The result checks a call on them, and queues it on the device."""
        resident = self._on_device(arguments)
        return lambda: self.engine.launch(self.engine.check(OPS[op], resident, self.backend.device))

    def run(self, op: str, **arguments: Any) -> Any:
        """Each array is a view of a row-major one. An op with several results gives a tuple."""
        resident = self._on_device(arguments)
        results = tuple(map(as_array, self.engine.call(OPS[op], resident, self.backend.device)))
        return results if len(results) > 1 else results[0]

    def lacks(self, op: str, **arguments: Any) -> bool:
        """Whether the call is valid, and needs an op or a dtype that the device does not have."""
        try:
            resident = {name: self._uploaded(value) for name, value in arguments.items()}
            node = self.engine.check(OPS[op], resident, self.backend.device)
        except Error:
            return False
        return bool(missing_kernels([node], self.backend.target.kernels))

    def algorithms(self, op: str, dtype: DType) -> tuple[str, ...]:
        """The algorithms that a kernel lets us choose from."""
        kernel = self.backend.target.kernels.get(op)
        return () if kernel is None else kernel.algorithms(dtype)

    @contextlib.contextmanager
    def preferring(self, algorithm: str) -> Iterator[None]:
        usual = self.backend.target
        self.backend.target = dataclasses.replace(usual, algorithm=algorithm)
        try:
            yield
        finally:
            self.backend.target = usual

    @contextlib.contextmanager
    def at_precision(self, precision: str) -> Iterator[None]:
        usual, self.engine.default_precision = self.engine.default_precision, precision
        try:
            yield
        finally:
            self.engine.default_precision = usual

    def fast_path(self, op: str, **arguments: Any) -> str | None:
        """The name of the fast path that serves this call on a GPU, if one does."""
        node = self.engine.check(OPS[op], self._on_device(arguments), self.backend.device)
        plan = plan_node(node, self.backend.target.at(self.engine.default_precision))
        choices = [each.function for each in plan.launches if type(each.function) is Choice]
        if choices:
            self.backend.link(plan)
        served = (each.chosen for each in choices if each.chosen is not each.plain)
        return next((path.name for path in served if path), None)

    def _on_device(self, arguments: dict[str, Any]) -> dict[str, object]:
        return {name: self._uploaded(value) for name, value in arguments.items()}

    def _uploaded(self, value: object) -> object:
        if isinstance(value, list):
            return [self._uploaded(each) for each in value]
        return self._resident(value) if isinstance(value, np.ndarray) else value

    def _resident(self, array: Array) -> Resident:
        whole = array.base if isinstance(array.base, np.ndarray) else array
        offset = (array.ctypes.data - whole.ctypes.data) // array.itemsize
        layout = Layout(
            array.shape, tuple(step // array.itemsize for step in array.strides), offset
        )
        storage = Storage(self.backend, whole.size, self.backend.upload(whole.flatten()))
        return View(array.dtype, layout, storage)
