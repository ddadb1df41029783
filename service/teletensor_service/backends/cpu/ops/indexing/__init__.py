"""Lookups and scatters.

A launch of its own checks the indices first. The run stops there if one is bad, so the launches
that use them can trust them.
"""

from ....ops.indexing import Indexing, register_indexing
from ..registry import KERNELS
from .gather import gather
from .scatter import scatter

register_indexing(KERNELS, Indexing(gather, scatter))
