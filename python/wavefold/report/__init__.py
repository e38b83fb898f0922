"""What `wavefold.explain` returns: why a model is slow, and why two forms of it differ."""

from wavefold.report.records import (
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
