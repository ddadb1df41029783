"""The parts of `torch.nn` that are functions. There are no modules."""

from . import functional

__all__ = ["functional"]
