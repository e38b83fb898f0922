"""A released import path."""

from wavefold.pipeline.verify import verify

__all__ = ["verify"]
