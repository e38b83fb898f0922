"""Makes 1-D convolution networks fast on Qualcomm's HTP."""

import importlib
from typing import TYPE_CHECKING

from wavefold import torch
from wavefold.records.verdicts import Verification
from wavefold.report import Explanation, Summary
from wavefold.report.package_text import PackageSummary
from wavefold.support.errors import InputError, MismatchError

if TYPE_CHECKING:
    from wavefold.commands.explain import explain
    from wavefold.commands.optimize import optimize
    from wavefold.commands.package import package
    from wavefold.commands.stream import stream
    from wavefold.commands.verify import verify
    from wavefold.running.engine import why_no_npu
    from wavefold.running.package import Package
    from wavefold.running.stream import Stream
    from wavefold.running.windowed import WindowedModel

__version__ = "0.2.0"
__all__ = [
    "Explanation",
    "InputError",
    "MismatchError",
    "Package",
    "PackageSummary",
    "Stream",
    "Summary",
    "Verification",
    "WindowedModel",
    "explain",
    "optimize",
    "package",
    "stream",
    "torch",
    "verify",
    "why_no_npu",
]

# These names load ONNX or ONNX Runtime, which is slow, so they are imported on first use.
_LAZY = {
    "explain": "commands.explain",
    "optimize": "commands.optimize",
    "package": "commands.package",
    "stream": "commands.stream",
    "verify": "commands.verify",
    "Package": "running.package",
    "Stream": "running.stream",
    "WindowedModel": "running.windowed",
    "why_no_npu": "running.engine",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module 'wavefold' has no attribute '{name}'")
        return getattr(importlib.import_module(f"wavefold.{_LAZY[name]}"), name)

    def __dir__():
        return sorted({*globals(), *_LAZY})
