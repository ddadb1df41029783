"""Lazy execution: each op is queued as a step, and steps travel to the server in batches.

`state` holds what a client and its tensors share. `steps` and `step_queue` are the bookkeeping,
with no I/O. `session` speaks the protocol, as `tasks` that the `drivers` run, blocking or async.
"""
