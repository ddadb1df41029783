"""The GPU's kernels, which each family's module adds to, and what they are built on."""

from collections.abc import Callable

from teletensor.spec.dtypes import Array, DType
from teletensor.spec.layout import Layout, Shape, View

from .. import Kernel, Registry
from .faults import Faults
from .gpu import DeviceArray, DeviceView, Gpu


class Context:
    """What the kernels of one GPU share."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu, self.faults = gpu, Faults(gpu)

    def empty(self, dtype: DType, shape: Shape) -> DeviceView:
        layout = Layout.row_major(shape)
        return View(dtype, layout, self.gpu.allocate(dtype, layout.numel()))

    def allocate(self, dtype: DType, count: int) -> DeviceArray:
        return self.gpu.allocate(dtype, count)

    def upload(self, elements: Array) -> DeviceArray:
        storage = self.gpu.allocate(elements.dtype, elements.size)
        self.gpu.write(storage, elements)
        return storage


KERNELS: Registry[Callable[[Context, DType], Kernel]] = Registry()
