"""A released import path."""

from wavefold.pipeline.windowed import WindowedModel

__all__ = ["WindowedModel"]
