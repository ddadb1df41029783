"""The kernels of quantized models. They are compiled when a model first needs them."""

from . import dynamic, matmul  # noqa: F401
