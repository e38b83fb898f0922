"""What depends on ExecuTorch: its SDK, its child process, and the graph that it builds."""
