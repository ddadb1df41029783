"""Graphs that a session keeps, and that a step calls: what `tt.compile` sends."""
