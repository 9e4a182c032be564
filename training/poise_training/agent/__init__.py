"""The network, how it learns, and how it becomes an ONNX graph."""
