"""Checks of every kernel against plain NumPy, and timings beside PyTorch."""
