"""Runs packages and streams: the crossing from the C++ runtime to NumPy and ONNX Runtime."""
