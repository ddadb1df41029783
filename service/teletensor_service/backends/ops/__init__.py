"""Kernels that every device gets by calling its own. Importing a family registers its kernels."""

from . import assemble, clamp, conv, conv2d, copy, elementwise, sequences  # noqa: F401
from .registry import KERNELS

__all__ = ["KERNELS"]
