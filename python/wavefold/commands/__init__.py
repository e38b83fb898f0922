"""One file for each command. Each handles ONNX and PyTorch alike, through `Source`."""
