"""The layers under the names of `torch.nn.functional`."""

from .._functions import batch_norm

__all__ = ["batch_norm"]
