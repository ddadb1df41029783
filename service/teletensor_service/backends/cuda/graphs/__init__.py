"""CUDA graphs: many launches, captured once, and then queued by one call."""

from .check import check_graphs
from .parts import LEAST_LAUNCHES, replayable_parts
from .replay import GRAPHS, Graphs

__all__ = ["GRAPHS", "LEAST_LAUNCHES", "Graphs", "check_graphs", "replayable_parts"]
