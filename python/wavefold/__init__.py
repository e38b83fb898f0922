"""Makes 1-D convolution networks fast on Qualcomm's HTP."""

import importlib
from typing import TYPE_CHECKING

from wavefold import torch
from wavefold.check.verdicts import Verification
from wavefold.errors import InputError, MismatchError
from wavefold.report import Explanation
from wavefold.summary import Summary

if TYPE_CHECKING:
    from wavefold.optimizer import optimize
    from wavefold.report.from_onnx import explain
    from wavefold.verifier import verify
    from wavefold.windowed import WindowedModel

__version__ = "0.1.0"
__all__ = [
    "Explanation",
    "InputError",
    "MismatchError",
    "Summary",
    "Verification",
    "WindowedModel",
    "explain",
    "optimize",
    "torch",
    "verify",
]

# These load ONNX, which takes a second, so they are imported on first use.
_LAZY = {
    "explain": "report.from_onnx",
    "optimize": "optimizer",
    "verify": "verifier",
    "WindowedModel": "windowed",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module 'wavefold' has no attribute '{name}'")
        return getattr(importlib.import_module(f"wavefold.{_LAZY[name]}"), name)

    def __dir__():
        return sorted({*globals(), *_LAZY})
