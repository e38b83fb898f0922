"""A released import path."""

from wavefold.pipeline.options import DEFAULT_SOC, Effort, Precision, Progress, make_options

__all__ = ["DEFAULT_SOC", "Effort", "Precision", "Progress", "make_options"]
