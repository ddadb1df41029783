"""The WebGPU kernels, which each family's module adds to."""

from ... import ops
from ...builder import Kernels
from ..elements import VALUE_TYPES

KERNELS = Kernels(ops.KERNELS)
KERNELS.partial_device, KERNELS.dtypes = "webgpu", VALUE_TYPES.keys()
