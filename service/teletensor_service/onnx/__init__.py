"""ONNX models: from a pushed file to graphs of our ops. Nothing here touches a device.

file -> convert/ -> Model -> program.py -> Program -> tracing.py -> a Graph for each segment
        at the push  stored    at the load            for each new set of input shapes
"""
