"""Calling a stored model: its inputs are checked, and its segments planned, cached and run."""
