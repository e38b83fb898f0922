"""Puts a command's results on the disk."""
