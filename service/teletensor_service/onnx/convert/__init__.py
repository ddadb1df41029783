"""From an uploaded file to a `Model`. Only this package imports `onnx`, in a child process.

upload.py finds the ONNX file and its external data, and graph.py makes the `Model` of them.
"""
