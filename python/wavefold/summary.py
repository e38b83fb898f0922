"""A released import path."""

from wavefold.records.summary import (
    Candidate,
    Comparison,
    Estimate,
    MovedAxes,
    Refusal,
    Region,
    Window,
)
from wavefold.report import Summary

__all__ = [
    "Candidate",
    "Comparison",
    "Estimate",
    "MovedAxes",
    "Refusal",
    "Region",
    "Summary",
    "Window",
]
