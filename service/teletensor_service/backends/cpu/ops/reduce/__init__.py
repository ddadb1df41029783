"""Reductions. Importing each module registers its kernels."""

from . import extremes, sums  # noqa: F401
