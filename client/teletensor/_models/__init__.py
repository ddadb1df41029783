"""`client.models`: ONNX models that the server stores by name, and calls of them.

`store` pushes and opens them. `model` is what a user calls: with arrays in one request, or with
Tensors as a `step` of the session. The package `teletensor.models` is another thing: Whisper.
"""
