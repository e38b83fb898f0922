"""The typed results and their JSON."""
