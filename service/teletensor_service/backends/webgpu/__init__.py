"""The WebGPU backend. wgpu runs its WGSL shaders on Metal or Vulkan."""

from .backend import WebGpuBackend, open_webgpu

__all__ = ["WebGpuBackend", "open_webgpu"]
