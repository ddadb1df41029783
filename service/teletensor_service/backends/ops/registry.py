"""The kernels that each device starts with."""

from ..builder import Kernels

KERNELS = Kernels()
