"""Gradients. The tape is on the client, and the backward pass is ordinary queued ops.

Each op's gradient rule is beside its declaration, in `spec/ops`.
"""
