"""The CUDA backend. Its kernels are the `.cu` files, which NVRTC compiles for the GPU at hand."""

from .backend import CudaBackend, find_gpus

__all__ = ["CudaBackend", "find_gpus"]
