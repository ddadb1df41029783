"""Runs graphs on devices, for many owners at once. It knows nothing of HTTP."""

from .engine import Engine
from .job import Job
from .limits import Limits

__all__ = ["Engine", "Job", "Limits"]
