"""The ATen ops that wavefold knows, each translated into ops with ONNX's semantics."""

from wavefold.formats.torch.aten import elementwise, frames, movement, norms, windows
from wavefold.formats.torch.aten.table import TRANSLATORS, UnknownFormError

__all__ = [
    "TRANSLATORS",
    "UnknownFormError",
    "elementwise",
    "frames",
    "movement",
    "norms",
    "windows",
]
