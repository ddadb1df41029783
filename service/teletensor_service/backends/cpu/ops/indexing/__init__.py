"""Lookups and scatters.

A launch of its own checks the indices first. The run stops there if one is bad, so the launches
that use them can trust them.
"""

from ....ops.advanced_indexing import register_advanced_indexing
from ....ops.indexing import Indexing, register_indexing
from ..registry import KERNELS
from . import nonzero  # noqa: F401
from .checks import offsets
from .gather import gather
from .scatter import scatter

_DEVICE = Indexing(gather, scatter, offsets)
register_indexing(KERNELS, _DEVICE)
register_advanced_indexing(KERNELS, _DEVICE)
