"""Runs checked calls on devices. It knows nothing of HTTP."""

from .engine import Engine, Job
from .limits import Limits

__all__ = ["Engine", "Job", "Limits"]
