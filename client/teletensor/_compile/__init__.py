"""`tt.compile`: run a function once to record it, and replay the record at every call.

`function` finds the trace that fits a call. `tracer` makes one, by running the function on
placeholders under three recorders: `steps`, `tape` and `cells`. A `trace` then queues its `graph`
as one step, and `results` makes the Python objects that the function would have made.
"""
