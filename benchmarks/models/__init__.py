"""ONNX models on a server: their speed beside the peers', and what lengths and loading cost."""
