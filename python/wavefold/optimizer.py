"""A released import path."""

from wavefold.pipeline.optimize import optimize

__all__ = ["optimize"]
