"""Qualcomm's compiler and emulator, which run only in child processes."""

import importlib.util
from pathlib import Path

from wavefold.support.errors import InputError


def library_folder() -> Path | None:
    """Where Qualcomm's wheel is installed. It does not exist for every system."""
    spec = importlib.util.find_spec("onnxruntime_qnn")
    return Path(spec.origin).parent if spec and spec.origin else None


def is_installed() -> bool:
    return library_folder() is not None


def require_installed(purpose: str, remedy: str) -> None:
    if not is_installed():
        raise InputError(f"{purpose} needs onnxruntime-qnn, which is not installed; {remedy}")
