"""The passes. Each is a pure function from a graph to one that gives the same results.

A pass may give a node operands of other layouts than its rule saw, since every kernel takes any
view. An `Assembly` is the exception: its pieces hold its operands' strides.
"""
