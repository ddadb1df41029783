"""Reductions. Importing each module registers its kernels."""

from . import extremes, products, sums  # noqa: F401
