"""Runs packages and streams, by connecting the C++ runtime to NumPy and ONNX Runtime."""
