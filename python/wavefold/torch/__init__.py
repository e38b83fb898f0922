"""wavefold for PyTorch models on their way to ExecuTorch. PyTorch is imported on first use."""

from wavefold.pipeline.modules import explain, optimize, stream
from wavefold.support.extras import require

__all__ = ["explain", "optimize", "require", "stream"]
