"""The CPU backend. Its kernels are Python functions that Numba compiles, and loops in LLVM IR."""

from .backend import CpuBackend

__all__ = ["CpuBackend"]
