"""The PyTorch adapter: captured modules to the core's Graph, and back."""
