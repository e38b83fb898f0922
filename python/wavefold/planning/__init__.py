"""Drives the core, with the compiler and the checks as its callbacks. Writes nothing."""
