"""Errors, files, memory and text: what every other folder uses."""
