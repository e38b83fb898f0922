"""Compares arrays. Knows no framework."""
