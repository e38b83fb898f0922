"""What a PyTorch model does with the length of its signal."""
