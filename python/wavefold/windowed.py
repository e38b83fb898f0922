"""A released import path."""

from wavefold.running.windowed import WindowedModel

__all__ = ["WindowedModel"]
