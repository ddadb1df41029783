"""The GPU's kernels, which each family's module adds to."""

from ... import ops
from ...builder import Kernels

KERNELS = Kernels(ops.KERNELS)
