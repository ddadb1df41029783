"""The CPU's kernels, which each family's module adds to."""

from .. import Registry

KERNELS = Registry()
