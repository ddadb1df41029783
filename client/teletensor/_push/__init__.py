"""What a push sends, and how.

`sources` finds the files, on disk or through `hub`. `onnx_files`, `torch_export` and
`weight_files` turn them into a `Payload`, which `upload` sends unless the server has it.
"""
