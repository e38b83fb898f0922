"""A released import path."""

from wavefold.pipeline.explain import explain

__all__ = ["explain"]
