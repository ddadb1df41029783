"""The parts of `torch.nn` that are functions. There are no modules."""

from . import functional, utils

__all__ = ["functional", "utils"]
