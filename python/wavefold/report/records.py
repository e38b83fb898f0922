"""A released import path."""

from wavefold.report import (
    CpuOp,
    Cut,
    Difference,
    Explanation,
    Finding,
    Layer,
    ModelReport,
    Pieces,
    Stage,
    Timing,
)

__all__ = [
    "CpuOp",
    "Cut",
    "Difference",
    "Explanation",
    "Finding",
    "Layer",
    "ModelReport",
    "Pieces",
    "Stage",
    "Timing",
]
